//! Cartesian grids of ranks, and the exchange of halos on them.

use std::ops::Deref;

use super::comm::{Comm, named};
use super::data::{DataMut, Element, Span, type_tag_of};
use super::shared::{Shared, share};
use crate::Result;
use lull_core::coll::CollTransport;
use lull_core::coll::topology::{self, Axis, Shape, fill_dims};
use lull_core::fail;
use lull_core::{Buffer, Transfer, TypeTag};

/// A [`Comm`] whose ranks fill a grid of `N` dimensions, with the last coordinate varying fastest.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let grid = world.grid([0, 0], [true, true])?;
///
/// // Each rank has 4 × 6 points, and a halo one point wide around them.
/// let mut tile = [[0.0; 8]; 6];
/// tile[1..5].iter_mut().for_each(|row| row[1..7].fill(1.0));
/// grid.exchange_halos(tile.as_flattened_mut(), [6, 8], 1)?;
/// assert_eq!(tile, [[1.0; 8]; 6]);
/// # Ok::<(), lull_mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Grid<const N: usize>(Comm);

impl Comm {
    /// Arranges all ranks, in their order, in a [`Grid`] with so many along each axis. A length of 0 is chosen so that
    /// the grid is as even as it can be. Along a periodic axis, the ends are neighbours. All ranks must call it.
    pub fn grid<const N: usize>(&self, lengths: [usize; N], is_periodic: [bool; N]) -> Result<Grid<N>> {
        const { assert!(N > 0, "a grid has at least one dimension") };
        named("grid", || {
            let mut filled = lengths.map(|length| length.try_into().unwrap_or(u32::MAX));
            if fill_dims(self.size() as u32, &mut filled).is_err() {
                fail!(
                    Dims,
                    "{} ranks fill no grid of {lengths:?}, where 0 stands for any length",
                    self.size()
                );
            }
            let axes =
                (0..N).map(|axis| Axis { length: filled[axis] as usize, is_periodic: is_periodic[axis] });
            let shape = Shape::Grid(topology::Grid::new(axes.collect(), self.size())?);
            self.joining(self.untyped().with_shape(shape)).map(Grid)
        })
    }
}

impl<const N: usize> Deref for Grid<N> {
    type Target = Comm;

    #[inline]
    fn deref(&self) -> &Comm {
        &self.0
    }
}

impl<const N: usize> Grid<N> {
    fn shape(&self) -> &topology::Grid {
        self.untyped().grid().expect("it was made with one")
    }

    /// The same grid, for any thread.
    pub fn shared(&self) -> Shared<Self> {
        // SAFETY: it is a communicator.
        unsafe { share(self, self.clone()) }
    }

    /// The number of ranks along each axis.
    pub fn lengths(&self) -> [usize; N] {
        std::array::from_fn(|axis| self.shape().axes()[axis].length)
    }

    /// Whether the ends of each axis are neighbours.
    pub fn is_periodic(&self) -> [bool; N] {
        std::array::from_fn(|axis| self.shape().axes()[axis].is_periodic)
    }

    /// Where this rank is.
    pub fn coordinates(&self) -> [usize; N] {
        self.coordinates_of(self.rank()).expect("the caller is in its grid")
    }

    /// Where a rank is, if there is such a rank.
    pub fn coordinates_of(&self, rank: usize) -> Option<[usize; N]> {
        (rank < self.size()).then(|| self.shape().coordinates(rank).try_into().ok())?
    }

    /// The rank at some coordinates, unless they are outside. They wrap round periodic axes.
    pub fn rank_at(&self, coordinates: [isize; N]) -> Option<usize> {
        self.shape().rank(&coordinates.map(|coordinate| coordinate as i64)).ok()
    }

    /// The ranks that are `distance` behind this one along an axis, and as far ahead, unless they are outside.
    pub fn shift(&self, axis: usize, distance: i32) -> Result<(Option<usize>, Option<usize>)> {
        self.shape().shift(self.rank(), axis, distance).map(Into::into).map_err(|error| error.during("shift"))
    }

    /// Cuts the grid into smaller ones that have only these axes, which must ascend, and gives the caller's. So
    /// `section([1])` of a plane is the caller's row. All ranks must call it.
    pub fn section<const K: usize>(&self, axes: [usize; K]) -> Result<Grid<K>> {
        const { assert!(K > 0, "a grid has at least one dimension") };
        named("section", || {
            if !axes.is_sorted_by(|a, b| a < b) || axes[K - 1] >= N {
                fail!(Dims, "the axes are {axes:?}, but must ascend and be 0 to {}", N - 1);
            }
            let keep: [bool; N] = std::array::from_fn(|axis| axes.contains(&axis));
            self.joining(self.untyped().section(&keep)).map(Grid)
        })
    }

    /// Fills the halo of each rank's tile from its neighbours' edges, corners included. All ranks must call it.
    ///
    /// The tile is an array of the given `shape` whose last index varies fastest. Its outermost `width` elements on
    /// each side are the halo. Where there is no neighbour, the halo beside the rank's own points stays as it is.
    /// [`halos`](Self::halos) does the same while the rank computes.
    pub fn exchange_halos<D: DataMut + ?Sized>(
        &self,
        tile: &mut D,
        shape: [usize; N],
        width: usize,
    ) -> Result<()> {
        named("exchange_halos", || {
            let tile = tile.span_mut();
            check_shape(&tile, &shape)?;
            check_width(&shape, width)?;
            // Each axis passes on the halos that the earlier ones have filled, which fills the corners.
            // SAFETY: the tile is borrowed until the call returns.
            (0..N).try_for_each(|axis| unsafe { self.exchange_along(axis, &tile, &shape, width) })
        })
    }

    /// # Safety
    /// The tile is valid for writing, has the shape, and is at least three times the width along the axis.
    unsafe fn exchange_along<T: Element>(
        &self,
        axis: usize,
        tile: &Span<T>,
        shape: &[usize; N],
        width: usize,
    ) -> Result<()> {
        let neighbours = self.shape().shift(self.rank(), axis, 1)?;
        let slab = |start| {
            tile.part(shape, |other| if other == axis { start..start + width } else { 0..shape[other] })
        };
        let (mut sides, end) = ([None, None], shape[axis]);
        // SAFETY: the caller's promise, by which the halos overlap neither each other nor the edges.
        unsafe {
            for (side, (edge, halo)) in [(width, 0), (end - 2 * width, end - width)].into_iter().enumerate() {
                if let Some(rank) = neighbours[side] {
                    sides[side] = Some((rank, slab(edge).outgoing()?, slab(halo).incoming()?));
                }
            }
            let buffers = sides.each_ref().map(|side| {
                side.as_ref().map(|(rank, edge, halo)| (*rank, edge.buffer.clone(), halo.buffer.clone()))
            });
            swap_sides(self.untyped(), buffers, width, type_tag_of::<T>())?;
            sides.into_iter().flatten().try_for_each(|(_, edge, halo)| halo.finish(edge.buffer.size()))
        }
    }
}

pub(super) fn check_shape<T: Element>(tile: &Span<T>, shape: &[usize]) -> Result<()> {
    if !tile.has_shape(shape) {
        fail!(Count, "the tile, of {} elements, is no array of the shape {shape:?}", tile.length());
    }
    Ok(())
}

pub(super) fn check_width(shape: &[usize], width: usize) -> Result<()> {
    if shape.iter().any(|&length| length / 3 < width) {
        fail!(Arg, "a tile of {shape:?} is too small for halos of {width} and as much between them");
    }
    Ok(())
}

/// Sends to and receives from the rank below and the rank above.
///
/// # Safety
/// The buffers are valid until it returns.
unsafe fn swap_sides(
    comm: &lull_core::Comm,
    sides: [Option<(usize, Buffer, Buffer)>; 2],
    width: usize,
    type_tag: TypeTag,
) -> Result<()> {
    let call = comm.call_for_halos(lull_core::Collective::Halo, width);
    let (call, [below, above]) = (call.with_type_tag(type_tag), &sides);
    // SAFETY: the caller's promise. Transfers that are dropped let go of their buffers.
    let (sends, receives) = unsafe {
        (
            [below, above].map(|side| side.as_ref().map(|(rank, edge, _)| call.send(*rank, edge.clone()))),
            // One rank may be on both sides. What it sends first goes downwards, and so arrives from above.
            [above, below].map(|side| side.as_ref().map(|(rank, _, halo)| call.receive(*rank, halo.clone()))),
        )
    };
    finish_all(comm, receives.into_iter().chain(sends).flatten())
}

/// Waits for all of them, and gives the first error.
pub(super) fn finish_all(comm: &lull_core::Comm, transfers: impl Iterator<Item = Transfer>) -> Result<()> {
    comm.progress().block_on(all_of(transfers))
}

/// The same as a future.
pub(super) async fn all_of(transfers: impl Iterator<Item = Transfer>) -> Result<()> {
    let mut result = Ok(());
    for transfer in transfers {
        result = result.and(transfer.await.map(drop));
    }
    result
}
