//! The types of `nalgebra` and `glam`. Those crates take long to build, so only the slow tier turns their features on.

use glam::{Affine2, Affine3A, DAffine3, DQuat, IVec3, Mat2, Mat3, Mat3A, Mat4, Quat, Vec3, Vec3A, Vec4};
use lull_mpi::op::{Max, Sum};
use lull_mpi::{Element, Result, World};
use nalgebra::{DMatrix, DVector, Matrix2x3, Point3, Quaternion, Vector3};

/// Checks that a value travels as these numbers, in both directions.
fn travels_as<T: Element + PartialEq + std::fmt::Debug, N: Element + PartialEq + std::fmt::Debug>(
    world: &World,
    value: T,
    numbers: &[N],
) -> Result<()> {
    world.send(&[value; 2], 0, 0)?;
    let (received, _) = world.receive::<Vec<N>>(0, 0)?;
    assert_eq!(received, [numbers, numbers].concat());
    world.send(&received, 0, 0)?;
    assert_eq!(world.receive::<Vec<T>>(0, 0)?.0, [value; 2]);
    Ok(())
}

#[lull_mpi::test(ranks = 1)]
fn each_type_travels_as_its_numbers_column_by_column(world: &World) -> Result<()> {
    let singles: Vec<f32> = (1..=16_u8).map(f32::from).collect();
    let doubles: Vec<f64> = (1..=16_u8).map(f64::from).collect();
    travels_as(world, Vec3::from_slice(&singles), &singles[..3])?;
    travels_as(world, Vec3A::from_slice(&singles), &singles[..3])?;
    travels_as(world, Vec4::from_slice(&singles), &singles[..4])?;
    travels_as(world, Quat::from_slice(&singles), &singles[..4])?;
    travels_as(world, Mat2::from_cols_slice(&singles), &singles[..4])?;
    travels_as(world, Mat3::from_cols_slice(&singles), &singles[..9])?;
    travels_as(world, Mat3A::from_cols_slice(&singles), &singles[..9])?;
    travels_as(world, Mat4::from_cols_slice(&singles), &singles)?;
    travels_as(world, Affine2::from_cols_slice(&singles), &singles[..6])?;
    travels_as(world, Affine3A::from_cols_slice(&singles), &singles[..12])?;
    travels_as(world, DQuat::from_slice(&doubles), &doubles[..4])?;
    travels_as(world, DAffine3::from_cols_slice(&doubles), &doubles[..12])?;
    travels_as(world, IVec3::new(1, 2, 3), &[1, 2, 3])?;
    travels_as(world, Matrix2x3::new(1.0, 3.0, 5.0, 2.0, 4.0, 6.0), &doubles[..6])?;
    travels_as(world, Point3::new(1.0, 2.0, 3.0), &doubles[..3])?;
    travels_as(world, Quaternion::new(4.0, 1.0, 2.0, 3.0), &doubles[..4])
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Totals {
    momentum: Vector3<f64>,
    corner: Vec3A,
    count: u32,
}

#[lull_mpi::test(ranks = 3)]
fn they_are_reduced_alone_and_as_fields(world: &World) -> Result<()> {
    let rank = world.rank() as f32;
    let own = Totals {
        momentum: Vector3::new(1.0, rank.into(), 0.5),
        corner: Vec3A::new(rank, -rank, 1.0),
        count: 2,
    };
    let total =
        Totals { momentum: Vector3::new(3.0, 3.0, 1.5), corner: Vec3A::new(3.0, -3.0, 3.0), count: 6 };
    assert_eq!(world.all_reduce(&own, Sum)?, total);
    assert_eq!(world.all_reduce(&own.momentum, Sum)?, total.momentum);
    assert_eq!(world.all_reduce(&own.corner, Max)?, Vec3A::new(2.0, 0.0, 1.0));
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn dynamic_matrices_and_views_are_data(world: &World) -> Result<()> {
    let mut matrix = DMatrix::from_fn(3, 4, |row, column| 10 * row + column);
    assert_eq!(world.all_reduce(&matrix.row(1), Sum)?, [20, 22, 24, 26]);
    world.all_reduce_in_place(&mut matrix.view_mut((1, 1), (2, 2)), Sum)?;
    assert_eq!(matrix, DMatrix::from_row_slice(3, 4, &[0, 1, 2, 3, 10, 22, 24, 13, 20, 42, 44, 23]));
    let mut vector = DVector::zeros(4);
    world.send(&matrix.view((0, 2), (2, 2)), world.rank(), 0)?;
    world.receive_into(&mut vector, world.rank(), 0)?;
    assert_eq!(vector, DVector::<usize>::from_vec(vec![2, 24, 3, 13]));
    Ok(())
}
