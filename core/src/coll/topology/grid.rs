//! Cartesian grids. Ranks run through them in row-major order.

use crate::{Result, fail};

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of ranks along it.
    pub length: usize,
    /// Whether its ends meet.
    pub is_periodic: bool,
}

impl Axis {
    /// The place on the axis that a coordinate names, if any.
    #[inline]
    fn place(self, coordinate: i64) -> Option<usize> {
        let length = self.length as i64;
        match coordinate {
            0.. if coordinate < length => Some(coordinate as usize),
            _ if !self.is_periodic => None,
            // A neighbour across the edge needs no division.
            -1 => Some(self.length - 1),
            _ if coordinate == length => Some(0),
            _ => Some(coordinate.rem_euclid(length) as usize),
        }
    }
}

/// A grid of ranks. With no axes it holds one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    axes: Vec<Axis>,
}

impl Grid {
    /// A grid that must fit in a communicator of `ranks`.
    pub fn new(axes: Vec<Axis>, ranks: usize) -> Result<Self> {
        if let Some(axis) = axes.iter().position(|axis| axis.length == 0) {
            fail!(Dims, "dimension {axis} of the grid is 0, but must be 1 or more");
        }
        if axes.iter().fold(1, |size, axis| axis.length.saturating_mul(size)) > ranks {
            let lengths: Vec<_> = axes.iter().map(|axis| axis.length).collect();
            fail!(Arg, "a grid of {lengths:?} needs more than the communicator's {ranks} ranks");
        }
        Ok(Self { axes })
    }

    /// The dimensions.
    #[inline]
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.stride(0)
    }

    /// The number of ranks that the axes from `first` on span.
    #[inline]
    fn stride(&self, first: usize) -> usize {
        self.axes[first..].iter().map(|axis| axis.length).product()
    }

    /// Where a rank of the grid is.
    pub fn coordinates(&self, rank: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.axes.len()];
        self.coordinates_from_last(rank).for_each(|(axis, place)| coordinates[axis] = place);
        coordinates
    }

    /// The same for each axis, from the last to the first.
    #[inline]
    pub fn coordinates_from_last(&self, mut rank: usize) -> impl Iterator<Item = (usize, usize)> {
        self.axes.iter().enumerate().rev().map(move |(index, axis)| {
            let place = rank % axis.length;
            rank /= axis.length;
            (index, place)
        })
    }

    /// The rank at some coordinates, one for each axis. They wrap round periodic axes.
    #[inline]
    pub fn rank(&self, coordinates: &[i64]) -> Result<usize> {
        if coordinates.len() != self.axes.len() {
            fail!(Dims, "there are {} coordinates for {} dimensions", coordinates.len(), self.axes.len());
        }
        self.axes.iter().zip(coordinates).enumerate().try_fold(0, |rank, (index, (axis, &coordinate))| {
            let Some(place) = axis.place(coordinate) else {
                let last = axis.length - 1;
                fail!(
                    Arg,
                    "coordinate {index} is {coordinate}, but must be 0 to {last} as it is not periodic"
                );
            };
            Ok(rank * axis.length + place)
        })
    }

    /// The ranks `distance` behind and ahead of `rank` along an axis, where there are any.
    #[inline]
    pub fn shift(&self, rank: usize, axis: usize, distance: i32) -> Result<[Option<usize>; 2]> {
        if self.axes.is_empty() {
            fail!(Topology, "the grid has no dimension to shift along");
        }
        if axis >= self.axes.len() {
            fail!(Arg, "the direction is {axis}, but must be 0 to {}", self.axes.len() - 1);
        }
        Ok(self.around(rank, axis, distance.into()))
    }

    #[inline]
    fn around(&self, rank: usize, index: usize, distance: i64) -> [Option<usize>; 2] {
        let (axis, stride) = (self.axes[index], self.stride(index + 1));
        let here = rank / stride % axis.length;
        [-distance, distance]
            .map(|step| Some(rank - here * stride + axis.place(here as i64 + step)? * stride))
    }

    /// For each axis, the rank below and the rank above.
    pub(super) fn neighbours(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.axes.len()).flat_map(|axis| self.around(rank, axis, 1)).collect()
    }

    /// The grid of the axes that `keep` marks, and the number of the copy of it in which `rank` lies.
    pub fn section(&self, keep: &[bool], rank: usize) -> Result<(Self, usize)> {
        if keep.len() != self.axes.len() {
            fail!(Dims, "there are {} flags for {} dimensions", keep.len(), self.axes.len());
        }
        let (mut axes, mut copy) = (Vec::new(), 0);
        for ((&axis, &keep), coordinate) in self.axes.iter().zip(keep).zip(self.coordinates(rank)) {
            if keep {
                axes.push(axis);
            } else {
                copy = copy * axis.length + coordinate;
            }
        }
        Ok((Self { axes }, copy))
    }
}
