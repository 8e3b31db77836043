//! The blocking collectives. All that they hand on is borrowed, or owned, until they return.

use super::movement::{self, SendBlocks};
use super::parts::{Parted, Parts, PartsMut};
use super::reduction::{self, ReduceKind, ScatterValues};
use super::route::Route;
use super::runner::at_once;
use crate::Result;
use crate::comm::{Comm, named};
use crate::data::{Data, DataMut, Element, Payload, Value};
use crate::op::Operator;
use lull_core::TypeTag;
use lull_core::coll::CollArgs;

/// # Collective calls
///
/// All ranks must make the same collective calls in the same order, with the same root, and in the same form: these,
/// [`immediate`](Self::immediate) or [`persistent`](Self::persistent). If they disagree about the call, its root,
/// operation, type or length, no rank gets wrong data, and an error names both calls. A rank that receives nothing may
/// get it only from its next collective, or as the job ends.
///
/// The calls that return their result work out lengths by themselves, so slices, `Vec`s and text may differ in length
/// from rank to rank. The `_into` calls save that step and the allocation, and are what C ranks can take part in.
impl Comm {
    /// Waits until all ranks have called it.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: it has no buffers.
        named("barrier", || unsafe { self.untyped().run_typed(&CollArgs::Barrier, TypeTag::NONE) })
    }

    /// Gives every rank the root's value. The others' values are ignored.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let primes = world.broadcast(if world.rank() == 0 { vec![2, 3, 5] } else { Vec::new() }, 0)?;
    /// assert_eq!(primes, [2, 3, 5]);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn broadcast<V: Value>(&self, value: V, root: usize) -> Result<V> {
        named("broadcast", || at_once(movement::broadcast(self.untyped(), value, root)))
    }

    /// Overwrites `data` with the root's, which has the same length.
    pub fn broadcast_into<D: DataMut + ?Sized>(&self, data: &mut D, root: usize) -> Result<()> {
        named("broadcast_into", || {
            // SAFETY: see the top of this file.
            at_once(unsafe { movement::broadcast_into(self.untyped(), data.span_mut(), root) })
        })
    }

    /// Gives the root each rank's data, in the order of the ranks.
    pub fn gather<P: Payload<Owned: Value> + ?Sized>(
        &self,
        data: &P,
        root: usize,
    ) -> Result<Option<Vec<P::Owned>>> {
        named(
            "gather",
            || Ok(Some(self.deal_one(Route::Gather(root), data)?).filter(|_| root == self.rank())),
        )
    }

    /// Puts each rank's data into its part of the root's `into`. The others' `into` is not used, but is of the
    /// same kind: even or [`Uneven`](crate::Uneven).
    pub fn gather_into<D: Data + ?Sized>(
        &self,
        data: &D,
        mut into: impl PartsMut<D::Element>,
        root: usize,
    ) -> Result<()> {
        named("gather_into", || self.deal_into(Route::Gather(root), data.span().into(), into.parted()))
    }

    /// Gives every rank each rank's data, in the order of the ranks.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let ranks: Vec<usize> = world.all_gather(&world.rank())?;
    /// let lists: Vec<Vec<u8>> = world.all_gather(&vec![1_u8; world.rank()])?;
    /// assert_eq!(ranks, lists.iter().map(Vec::len).collect::<Vec<_>>());
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn all_gather<P: Payload<Owned: Value> + ?Sized>(&self, data: &P) -> Result<Vec<P::Owned>> {
        named("all_gather", || self.deal_one(Route::AllGather, data))
    }

    /// Puts each rank's data into its part of every rank's `into`.
    pub fn all_gather_into<D: Data + ?Sized>(
        &self,
        data: &D,
        mut into: impl PartsMut<D::Element>,
    ) -> Result<()> {
        named("all_gather_into", || self.deal_into(Route::AllGather, data.span().into(), into.parted()))
    }

    /// Gives each rank its one of the root's values. The others' values are ignored, and may be none.
    pub fn scatter<V: Value>(&self, values: &[V], root: usize) -> Result<V> {
        named("scatter", || {
            let send_blocks = SendBlocks::each(self.untyped(), Route::Scatter(root), values)?;
            // SAFETY: see the top of this file.
            at_once(unsafe { movement::scatter(self.untyped(), root, send_blocks) })
        })
    }

    /// Puts each rank's part of the root's `data` into that rank's `into`. The others' `data` is not used, but is
    /// of the same kind: even or [`Uneven`](crate::Uneven).
    pub fn scatter_into<D: DataMut + ?Sized>(
        &self,
        mut data: impl Parts<D::Element>,
        into: &mut D,
        root: usize,
    ) -> Result<()> {
        named("scatter_into", || self.deal_into(Route::Scatter(root), data.parted(), into.span_mut().into()))
    }

    /// Sends one of the values to each rank, and gives the one from each rank.
    pub fn all_to_all<V: Value>(&self, values: &[V]) -> Result<Vec<V>> {
        named("all_to_all", || self.deal_each(Route::AllToAll, values))
    }

    /// Sends each rank its part of `data`, and puts what each rank sends into its part of `into`. Either both
    /// are [`Uneven`](crate::Uneven), or neither:
    ///
    /// ```compile_fail,E0080
    /// # let world = lull_mpi::init().unwrap();
    /// world.all_to_all_into(&[1], lull_mpi::Uneven(&mut [0], &[1]));
    /// ```
    pub fn all_to_all_into<T: Element, P: Parts<T>, R: PartsMut<T>>(
        &self,
        mut data: P,
        mut into: R,
    ) -> Result<()> {
        const {
            assert!(P::IS_UNEVEN == R::IS_UNEVEN, "either both sides of an all-to-all are uneven, or neither")
        };
        named("all_to_all_into", || self.deal_into(Route::AllToAll, data.parted(), into.parted()))
    }

    /// Sends the data to each of the [`destinations`](Self::destinations), and gives that of each of the
    /// [`sources`](Self::sources).
    pub fn neighbour_all_gather<P: Payload<Owned: Value> + ?Sized>(&self, data: &P) -> Result<Vec<P::Owned>> {
        named("neighbour_all_gather", || self.deal_one(Route::NeighbourAllGather, data))
    }

    /// Like [`neighbour_all_gather`](Self::neighbour_all_gather), with a part of `into` for each source.
    pub fn neighbour_all_gather_into<D: Data + ?Sized>(
        &self,
        data: &D,
        mut into: impl PartsMut<D::Element>,
    ) -> Result<()> {
        named("neighbour_all_gather_into", || {
            self.deal_into(Route::NeighbourAllGather, data.span().into(), into.parted())
        })
    }

    /// Sends one of the values to each of the [`destinations`](Self::destinations), and gives the one from each of the
    /// [`sources`](Self::sources).
    pub fn neighbour_all_to_all<V: Value>(&self, values: &[V]) -> Result<Vec<V>> {
        named("neighbour_all_to_all", || self.deal_each(Route::NeighbourAllToAll, values))
    }

    /// Like [`neighbour_all_to_all`](Self::neighbour_all_to_all), with a part for each neighbour.
    pub fn neighbour_all_to_all_into<T: Element>(
        &self,
        mut data: impl Parts<T>,
        mut into: impl PartsMut<T>,
    ) -> Result<()> {
        named("neighbour_all_to_all_into", || {
            self.deal_into(Route::NeighbourAllToAll, data.parted(), into.parted())
        })
    }

    fn deal_one<P: Payload<Owned: Value> + ?Sized>(&self, route: Route, data: &P) -> Result<Vec<P::Owned>> {
        // SAFETY: see the top of this file.
        at_once(unsafe { movement::deal(self.untyped(), route, SendBlocks::one(data)?) })
    }

    fn deal_each<V: Value>(&self, route: Route, values: &[V]) -> Result<Vec<V>> {
        // SAFETY: see the top of this file.
        at_once(unsafe {
            movement::deal(self.untyped(), route, SendBlocks::each(self.untyped(), route, values)?)
        })
    }

    #[inline(always)]
    fn deal_into<T: Element>(&self, route: Route, data: Parted<'_, T>, into: Parted<'_, T>) -> Result<()> {
        // SAFETY: see the top of this file.
        at_once(unsafe { movement::deal_into(self.untyped(), route, data, into) })
    }
}

/// # Reductions
///
/// These are collective calls that combine the ranks' data place by place, so it has the same length on all of them.
/// The operation is one of [`op`](crate::op), or a closure.
///
/// The order of combining never depends on timing. So the same job, with the same ranks on the same hosts, gives the
/// same bits on every run. For bits that do not depend on those either, see [`ExactSum`](crate::ExactSum).
impl Comm {
    /// Combines all ranks' data, and gives the result to the root.
    pub fn reduce<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Operator<D::Element>,
        root: usize,
    ) -> Result<Option<D::Owned>> {
        named("reduce", || self.combined(ReduceKind::Root(root), data, op))
    }

    /// Like [`reduce`](Self::reduce). Only the root's `into` is used.
    pub fn reduce_into<D: Data + ?Sized, R: DataMut<Element = D::Element> + ?Sized>(
        &self,
        data: &D,
        into: &mut R,
        op: impl Operator<D::Element>,
        root: usize,
    ) -> Result<()> {
        named("reduce_into", || self.combine_into(ReduceKind::Root(root), data, into, op))
    }

    /// Combines all ranks' data. Every rank gets the same bits.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// use lull_mpi::op::{Max, Sum};
    ///
    /// assert_eq!(world.all_reduce(&1_usize, Sum)?, world.size());
    /// assert_eq!(world.all_reduce(&[0.5, world.rank() as f64], Max)?, [0.5, (world.size() - 1) as f64]);
    /// assert_eq!(world.all_reduce(&1_u128, u128::saturating_mul)?, 1);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    #[inline]
    pub fn all_reduce<D: Data + ?Sized>(&self, data: &D, op: impl Operator<D::Element>) -> Result<D::Owned> {
        named("all_reduce", || {
            Ok(self.combined(ReduceKind::All, data, op)?.expect("every rank has a result"))
        })
    }

    /// Like [`all_reduce`](Self::all_reduce).
    #[inline]
    pub fn all_reduce_into<D: Data + ?Sized, R: DataMut<Element = D::Element> + ?Sized>(
        &self,
        data: &D,
        into: &mut R,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        named("all_reduce_into", || self.combine_into(ReduceKind::All, data, into, op))
    }

    /// Like [`all_reduce`](Self::all_reduce), and the result replaces the data.
    #[inline]
    pub fn all_reduce_in_place<D: DataMut + ?Sized>(
        &self,
        data: &mut D,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        named("all_reduce_in_place", || {
            // SAFETY: see the top of this file.
            at_once(unsafe {
                reduction::combine_in_place(self.untyped(), ReduceKind::All, data.span_mut(), op.bind()?)
            })
            .map(drop)
        })
    }

    /// Combines the data of the ranks up to and including this one.
    pub fn scan<D: Data + ?Sized>(&self, data: &D, op: impl Operator<D::Element>) -> Result<D::Owned> {
        named("scan", || {
            Ok(self.combined(ReduceKind::Inclusive, data, op)?.expect("every rank has a result"))
        })
    }

    /// Like [`scan`](Self::scan).
    pub fn scan_into<D: Data + ?Sized, R: DataMut<Element = D::Element> + ?Sized>(
        &self,
        data: &D,
        into: &mut R,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        named("scan_into", || self.combine_into(ReduceKind::Inclusive, data, into, op))
    }

    /// Combines the data of the ranks before this one. For rank 0 there are none.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let own = vec![0.5; 10];
    /// let offset = world.exclusive_scan(&own.len(), lull_mpi::op::Sum)?.unwrap_or(0);
    /// assert_eq!(offset, 10 * world.rank());
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn exclusive_scan<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Operator<D::Element>,
    ) -> Result<Option<D::Owned>> {
        named("exclusive_scan", || self.combined(ReduceKind::Exclusive, data, op))
    }

    /// Like [`exclusive_scan`](Self::exclusive_scan). Rank 0's `into` stays as it is.
    pub fn exclusive_scan_into<D: Data + ?Sized, R: DataMut<Element = D::Element> + ?Sized>(
        &self,
        data: &D,
        into: &mut R,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        named("exclusive_scan_into", || self.combine_into(ReduceKind::Exclusive, data, into, op))
    }

    /// Takes a value for each rank, and gives the combination of all ranks' values for this one.
    pub fn reduce_scatter<V: Value + Data>(&self, values: &[V], op: impl Operator<V::Element>) -> Result<V> {
        named("reduce_scatter", || {
            let shares = ScatterValues::new(self.untyped(), values)?;
            // SAFETY: see the top of this file.
            at_once(unsafe { reduction::scattered::<V, V::Element>(self.untyped(), shares, op.bind()?) })
        })
    }

    /// Like [`reduce_scatter`](Self::reduce_scatter), with a part of `data` for each rank.
    pub fn reduce_scatter_into<D: DataMut + ?Sized>(
        &self,
        mut data: impl Parts<D::Element>,
        into: &mut D,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        named("reduce_scatter_into", || {
            // SAFETY: see the top of this file.
            at_once(unsafe {
                reduction::scatter_into(self.untyped(), data.parted(), into.span_mut(), op.bind()?)
            })
        })
    }

    #[inline(always)]
    fn combined<D: Data + ?Sized>(
        &self,
        kind: ReduceKind,
        data: &D,
        op: impl Operator<D::Element>,
    ) -> Result<Option<D::Owned>> {
        // SAFETY: see the top of this file.
        at_once(unsafe { reduction::combined(self.untyped(), kind, data.span(), op.bind()?) })
    }

    #[inline(always)]
    fn combine_into<D: Data + ?Sized, R: DataMut<Element = D::Element> + ?Sized>(
        &self,
        kind: ReduceKind,
        data: &D,
        into: &mut R,
        op: impl Operator<D::Element>,
    ) -> Result<()> {
        // SAFETY: see the top of this file.
        at_once(unsafe {
            reduction::combine_into(self.untyped(), kind, data.span(), into.span_mut(), op.bind()?)
        })
    }
}
