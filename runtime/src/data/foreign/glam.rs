//! The vectors, quaternions, matrices and affine transforms of `glam`. They travel as their numbers, column by column.

use glam::*;

use super::like_array;
use crate::data::element::{Reducible, Wire};

// SAFETY: glam lays each type out as its array, and makes it larger if it adds padding.
macro_rules! arrays {
    ($into:ident, $from:ident: $($foreign:ty = $twin:ty),*) => {$(
        like_array!(unsafe [] $foreign as $twin, <$foreign>::$into, <$foreign>::$from);
    )*};
}

macro_rules! columns {
    ($($foreign:ty = $twin:ty),*) => {$(
        like_array!(unsafe [] $foreign as $twin, <$foreign>::to_cols_array, |all| <$foreign>::from_cols_array(&all));
    )*};
}

arrays! {
    to_array, from_array:
    Vec2 = [f32; 2], Vec3 = [f32; 3], Vec3A = [f32; 3], Vec4 = [f32; 4], Quat = [f32; 4],
    DVec2 = [f64; 2], DVec3 = [f64; 3], DVec4 = [f64; 4], DQuat = [f64; 4],
    IVec2 = [i32; 2], IVec3 = [i32; 3], IVec4 = [i32; 4], UVec2 = [u32; 2], UVec3 = [u32; 3], UVec4 = [u32; 4],
    I64Vec2 = [i64; 2], I64Vec3 = [i64; 3], I64Vec4 = [i64; 4],
    U64Vec2 = [u64; 2], U64Vec3 = [u64; 3], U64Vec4 = [u64; 4]
}

columns! {
    Mat2 = [f32; 4], Mat3 = [f32; 9], Mat3A = [f32; 9], Mat4 = [f32; 16], Affine2 = [f32; 6], Affine3A = [f32; 12],
    DMat2 = [f64; 4], DMat3 = [f64; 9], DMat4 = [f64; 16], DAffine2 = [f64; 6], DAffine3 = [f64; 12]
}
