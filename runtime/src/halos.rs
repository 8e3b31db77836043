//! An exchange of halos that goes on while its rank computes.
//!
//! It has copies of the edges and of the halos, so the tile is not borrowed meanwhile. All neighbours, those across
//! corners included, are served in one round.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::comm::named;
use super::data::{Data, DataMut, Element, Slab, type_tag_of};
use super::grid::{Grid, all_of, check_shape, check_width, finish_all};
use crate::Result;
use lull_core::coll::CollTransport;
use lull_core::{CollContext, Collective, Completion, Transfer, fail};

/// Exchanges the halos of tiles of one shape, again and again, while the program works on them.
///
/// ```
/// # let world = lull_mpi::init()?;
/// let grid = world.grid([0, 0], [true, true])?;
/// let mut tile = vec![1.0; 6 * 8];
/// let mut halos = grid.halos([6, 8], 1)?;
/// for _ in 0..3 {
///     halos.start(&tile)?;
///     // Compute the points that need no halo. The tile may be read and changed.
///     halos.finish(&mut tile)?;
///     // Compute the rest.
/// }
/// # Ok::<(), lull_mpi::Error>(())
/// ```
///
/// All ranks start it equally often, but may start several in different orders. Dropping it never waits: the edges still
/// go out, and the halos are discarded.
#[must_use]
pub struct Halos<T: Element, const N: usize> {
    transfers: Vec<Transfer>,
    /// In an order of directions whose reverse is that of their opposites.
    sides: Vec<Side<T, N>>,
    /// The first error of the transfers that are over, if it is active.
    outcome: Option<Result<()>>,
    shape: [usize; N],
    call: CollContext,
    grid: Grid<N>,
}

/// What passes between a rank and its neighbour in one direction.
struct Side<T, const N: usize> {
    /// `None` if that is the rank itself. The edge is then the opposite one, and its bytes become the halo's.
    rank: Option<usize>,
    is_face: bool,
    edge: Slab<T, N>,
    halo: Slab<T, N>,
}

impl<const N: usize> Grid<N> {
    /// Sets up an [`exchange_halos`](Self::exchange_halos) that can overlap with work. All ranks must call it.
    pub fn halos<T: Element>(&self, shape: [usize; N], width: usize) -> Result<Halos<T, N>> {
        named("halos", || {
            let call = self.untyped().call_for_halos(Collective::OverlappedHalo, width);
            let call = call.with_type_tag(type_tag_of::<T>()).owned();
            check_width(&shape, width)?;
            let directions = (0..3_usize.pow(N as u32))
                .map(|code| std::array::from_fn(|axis| (code / 3_usize.pow(axis as u32) % 3) as isize - 1));
            let sides =
                directions.filter_map(|direction| self.side::<T>(direction, shape, width).transpose());
            Ok(Halos {
                transfers: Vec::new(),
                sides: sides.collect::<Result<_>>()?,
                outcome: None,
                shape,
                call,
                grid: self.clone(),
            })
        })
    }

    /// Sets up [`halos`](Self::halos) for one exchange, and starts that.
    pub fn start_halos<D: Data + ?Sized>(
        &self,
        tile: &D,
        shape: [usize; N],
        width: usize,
    ) -> Result<Halos<D::Element, N>> {
        let mut halos = self.halos(shape, width)?;
        halos.start(tile).map(|()| halos)
    }

    fn side<T: Element>(
        &self,
        direction: [isize; N],
        shape: [usize; N],
        width: usize,
    ) -> Result<Option<Side<T, N>>> {
        let own = self.coordinates().map(usize::cast_signed);
        let neighbour =
            |step: &dyn Fn(usize) -> isize| self.rank_at(std::array::from_fn(|axis| own[axis] + step(axis)));
        let Some(rank) = neighbour(&|axis| direction[axis]).filter(|_| direction != [0; N]) else {
            return Ok(None);
        };
        // A halo that no neighbour fills holds the program's boundary values, which travel with the edge.
        let margin =
            |axis, step| neighbour(&|other| if other == axis { step } else { 0 }).map_or(0, |_| width);
        let slab = |direction: [isize; N], depth: usize| {
            Slab::new(std::array::from_fn(|axis| match (direction[axis], shape[axis]) {
                (-1, _) => depth..depth + width,
                (1, end) => end - depth - width..end - depth,
                (_, end) => margin(axis, -1)..end - margin(axis, 1),
            }))
        };
        let is_face = direction.iter().filter(|&&step| step != 0).count() == 1;
        let rank = Some(rank).filter(|&rank| rank != self.rank());
        let edge = slab(if rank.is_some() { direction } else { direction.map(|step| -step) }, width)?;
        Ok(Some(Side { rank, is_face, edge, halo: slab(direction, 0)? }))
    }
}

impl<T: Element, const N: usize> Halos<T, N> {
    /// Leaves out the neighbours across corners, which a stencil along the axes does not need. All ranks must do the
    /// same, before the first start.
    ///
    /// # Panics
    /// If it is active.
    pub fn without_corners(mut self) -> Self {
        assert!(self.outcome.is_none(), "the exchange of halos has started already");
        self.sides.retain(|side| side.is_face);
        self
    }

    /// Sends the tile's edges as they are now. It must have been finished since its last start.
    pub fn start<D: Data<Element = T> + ?Sized>(&mut self, tile: &D) -> Result<()> {
        named("start_halos", || {
            if self.outcome.is_some() {
                fail!(Request, "it is still active; finish it before starting it again");
            }
            let tile = tile.span();
            check_shape(&tile, &self.shape)?;
            let _call = self.grid.untyped().progress().begin_call();
            self.outcome = Some(Ok(()));
            // SAFETY: the tile is borrowed, and the slabs are not touched again until their transfers are over.
            unsafe {
                // One rank may be on several sides. What it sends in one direction arrives from the opposite one.
                for Side { rank, halo, .. } in self.sides.iter_mut().rev() {
                    self.transfers.extend(rank.map(|rank| self.call.receive(rank, halo.buffer())));
                }
                for Side { rank, edge, .. } in &mut self.sides {
                    let Some(rank) = *rank else { continue };
                    edge.pack(&tile, &self.shape);
                    self.transfers.push(self.call.send(rank, edge.buffer()));
                }
                // Nobody waits for these, so they come last.
                for Side { edge, halo, .. } in self.sides.iter_mut().filter(|side| side.rank.is_none()) {
                    edge.pack(&tile, &self.shape);
                    std::mem::swap(&mut edge.bytes, &mut halo.bytes);
                }
            }
            Ok(())
        })
    }

    /// Makes progress, and says whether [`finish`](Self::finish) would return at once.
    pub fn is_done(&mut self) -> bool {
        let progress = self.grid.untyped().progress();
        progress.test(|_| self.transfers.is_empty().then_some(()));
        self.transfers.retain_mut(|transfer| {
            let Poll::Ready(result) = Pin::new(transfer).poll(&mut Context::from_waker(Waker::noop())) else {
                return true;
            };
            self.outcome = self.outcome.take().map(|so_far| so_far.and(result.map(drop)));
            false
        });
        self.transfers.is_empty()
    }

    /// Waits for the neighbours' edges, and makes them the halos of `tile`.
    pub fn finish<D: DataMut<Element = T> + ?Sized>(&mut self, tile: &mut D) -> Result<()> {
        named("finish_halos", || {
            let tile = tile.span_mut();
            check_shape(&tile, &self.shape)?;
            let Some(so_far) = self.outcome.take() else {
                fail!(Request, "it is not active; start it first")
            };
            so_far.and(finish_all(self.grid.untyped(), self.transfers.drain(..)))?;
            // SAFETY: the tile is borrowed.
            self.sides.iter_mut().try_for_each(|side| unsafe { side.halo.store(&tile, &self.shape) })
        })
    }
}

impl<T: Element, const N: usize> Drop for Halos<T, N> {
    /// A neighbour's long edge waits for its receive, so a task keeps the transfers and their memory.
    fn drop(&mut self) {
        if self.transfers.is_empty() {
            return;
        }
        let memory = Vec::from_iter(self.sides.drain(..).map(|side| [side.edge.bytes, side.halo.bytes]));
        let mut rest = (std::mem::take(&mut self.transfers), memory);
        drop(self.grid.untyped().progress().spawn(async move {
            let _nobody_wants_the_halos = all_of(rest.0.drain(..)).await;
            drop(rest);
            Completion::EMPTY
        }));
    }
}

impl<T: Element, const N: usize> fmt::Debug for Halos<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Halos")
            .field("shape", &self.shape)
            .field("is_active", &self.outcome.is_some())
            .finish_non_exhaustive()
    }
}
