//! The matrices of `nalgebra`, which travel column by column. Those of a fixed size are elements, and the others data.

use nalgebra::{
    ArrayStorage, Dim, Matrix, Point, Quaternion, RawStorage, RawStorageMut, SMatrix, Scalar, VecStorage,
    ViewStorage, ViewStorageMut,
};

use super::like_array;
use crate::data::element::{Reducible, Wire};
use crate::data::{Axis, Element, Span, data, data_mut};

// SAFETY: each is a `repr(C)` wrapper of its array.
like_array!(
    unsafe [T: Wire + Scalar, const R: usize, const C: usize] SMatrix<T, R, C> as [[T; R]; C],
    |it: &Self| it.data.0,
    |columns| Self::from_data(ArrayStorage(columns))
);
like_array!(
    unsafe [T: Wire + Scalar, const D: usize] Point<T, D> as [T; D],
    |it: &Self| it.coords.data.0[0],
    Self::from
);
like_array!(
    unsafe [T: Wire + Scalar] Quaternion<T> as [T; 4],
    |it: &Self| it.coords.data.0[0],
    |all| Self { coords: SMatrix::from_data(ArrayStorage([all])) }
);

fn axes<T, R: Dim, C: Dim>(matrix: &Matrix<T, R, C, impl RawStorage<T, R, C>>) -> [Axis; 2] {
    let ((rows, columns), (down, across)) = (matrix.shape(), matrix.strides());
    [
        Axis { length: columns, stride: across.cast_signed() },
        Axis { length: rows, stride: down.cast_signed() },
    ]
}

fn span<T: Element, R: Dim, C: Dim>(matrix: &Matrix<T, R, C, impl RawStorage<T, R, C>>) -> Span<T> {
    Span::scattered(matrix.as_ptr().cast_mut(), axes(matrix))
}

fn span_mut<T: Element, R: Dim, C: Dim>(
    matrix: &mut Matrix<T, R, C, impl RawStorageMut<T, R, C>>,
) -> Span<T> {
    let axes = axes(matrix);
    Span::scattered(matrix.as_mut_ptr(), axes)
}

// nalgebra's own storages are named, since a matrix whose storage is an array is an element.
data!([T: Element, R: Dim, C: Dim] Matrix<T, R, C, VecStorage<T, R, C>> => Vec<T>, |it| Span::of(it.data.as_slice()));
data_mut!([T: Element, R: Dim, C: Dim] Matrix<T, R, C, VecStorage<T, R, C>>, |it| Span::of_mut(it.data.as_mut_slice()));
data!(
    [T: Element, R: Dim, C: Dim, D: Dim, A: Dim] Matrix<T, R, C, ViewStorage<'_, T, R, C, D, A>> => Vec<T>,
    |it| span(it)
);
data!(
    [T: Element, R: Dim, C: Dim, D: Dim, A: Dim] Matrix<T, R, C, ViewStorageMut<'_, T, R, C, D, A>> => Vec<T>,
    |it| span(it)
);
data_mut!(
    [T: Element, R: Dim, C: Dim, D: Dim, A: Dim] Matrix<T, R, C, ViewStorageMut<'_, T, R, C, D, A>>,
    |it| span_mut(it)
);
