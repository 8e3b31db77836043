//! Collective calls.
//!
//! Each buffer handed to the core here is borrowed, or owned, until the blocking call returns, and those that are
//! written hold elements for which any bytes are valid.

use super::comm::{Comm, named};
use super::data::sealed::{Data as _, Value as _};
use super::data::{Data, Element, Value, readable, writable, zeroes};
use super::op::{Operator, reducer};
use super::parts::{Cut, Parts, PartsMut};
use crate::raw::Label;
use crate::raw::coll::{self, Reduction};
use crate::raw::{self, Buffer, Call};
use crate::{Result, fail};

type ScalarOf<D> = <<D as Data>::Element as Element>::Scalar;

/// Which ranks' inputs a reduction combines, and for whom.
#[derive(Clone, Copy)]
enum Reach {
    Root(usize),
    All,
    Inclusive,
    Exclusive,
}

/// # Collective calls
///
/// All ranks must make the same collective calls in the same order, with the same root.
///
/// The calls that return their result work out lengths by themselves, so slices and `Vec`s may differ in length
/// from rank to rank, except in reductions. The `_into` calls allocate nothing and trust the lengths given.
impl Comm {
    /// Waits until all ranks have called it.
    pub fn barrier(&self) -> Result<()> {
        named("barrier", || {
            let call = self.call();
            // SAFETY: it has no arrays.
            if unsafe { call.try_huddle(None, Label::NONE) }? {
                Ok(())
            } else {
                self.run(coll::barrier(&call))
            }
        })
    }

    /// Gives every rank the root's value. The others' values are ignored.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// let primes = world.broadcast(if world.rank() == 0 { vec![2, 3, 5] } else { Vec::new() }, 0)?;
    /// assert_eq!(primes, [2, 3, 5]);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    pub fn broadcast<V: Value>(&self, mut value: V, root: usize) -> Result<V> {
        named("broadcast", || {
            if V::LENGTH.is_none() {
                let length = self.broadcast(value.elements().len(), root)?;
                if length != value.elements().len() {
                    value = zeroes(length)?;
                }
            }
            self.broadcast_into(&mut value, root).map(|()| value)
        })
    }

    /// Overwrites `data` with the root's, which has the same length.
    pub fn broadcast_into<D: Data + ?Sized>(&self, data: &mut D, root: usize) -> Result<()> {
        named("broadcast_into", || {
            self.is_root(root)?;
            // SAFETY: see the top of this file.
            unsafe { self.run(coll::broadcast(&self.call(), &writable(data), root)) }
        })
    }

    /// Combines all ranks' data, number by number, and gives the result to the root.
    pub fn reduce<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Operator<ScalarOf<D>>,
        root: usize,
    ) -> Result<Option<D::Owned>> {
        named("reduce", || {
            if self.is_root(root)? {
                self.combined(data, op, Reach::Root(root)).map(Some)
            } else {
                self.combine(Some(data.elements()), &mut [], op, Reach::Root(root)).map(|()| None)
            }
        })
    }

    /// Like [`reduce`](Self::reduce). Only the root's `into` is used.
    pub fn reduce_into<D, R>(
        &self,
        data: &D,
        into: &mut R,
        op: impl Operator<ScalarOf<D>>,
        root: usize,
    ) -> Result<()>
    where
        D: Data + ?Sized,
        R: Data<Element = D::Element> + ?Sized,
    {
        named("reduce_into", || {
            self.combine(Some(data.elements()), into.elements_mut(), op, Reach::Root(root))
        })
    }

    /// Combines all ranks' data, number by number. Every rank gets the same bits.
    ///
    /// ```
    /// # let world = lull_mpi::init()?;
    /// use lull_mpi::op::{Max, Sum};
    ///
    /// assert_eq!(world.all_reduce(&1_usize, Sum)?, world.size());
    /// assert_eq!(world.all_reduce(&[0.5, world.rank() as f64], Max)?, [0.5, (world.size() - 1) as f64]);
    /// # Ok::<(), lull_mpi::Error>(())
    /// ```
    #[inline]
    pub fn all_reduce<D: Data + ?Sized>(&self, data: &D, op: impl Operator<ScalarOf<D>>) -> Result<D::Owned> {
        named("all_reduce", || self.combined(data, op, Reach::All))
    }

    /// Like [`all_reduce`](Self::all_reduce).
    pub fn all_reduce_into<D, R>(&self, data: &D, into: &mut R, op: impl Operator<ScalarOf<D>>) -> Result<()>
    where
        D: Data + ?Sized,
        R: Data<Element = D::Element> + ?Sized,
    {
        named("all_reduce_into", || self.combine(Some(data.elements()), into.elements_mut(), op, Reach::All))
    }

    /// Like [`all_reduce`](Self::all_reduce), and the result replaces the data.
    pub fn all_reduce_in_place<D: Data + ?Sized>(
        &self,
        data: &mut D,
        op: impl Operator<ScalarOf<D>>,
    ) -> Result<()> {
        named("all_reduce_in_place", || self.combine(None, data.elements_mut(), op, Reach::All))
    }

    /// Combines the data of the ranks up to and including this one.
    pub fn scan<D: Data + ?Sized>(&self, data: &D, op: impl Operator<ScalarOf<D>>) -> Result<D::Owned> {
        named("scan", || self.combined(data, op, Reach::Inclusive))
    }

    /// Combines the data of the ranks before this one. For rank 0 there are none.
    pub fn exclusive_scan<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Operator<ScalarOf<D>>,
    ) -> Result<Option<D::Owned>> {
        named("exclusive_scan", || {
            Ok(Some(self.combined(data, op, Reach::Exclusive)?).filter(|_| self.rank() > 0))
        })
    }

    /// Gives the root each rank's data, in the order of the ranks.
    pub fn gather<D: Data + ?Sized>(&self, data: &D, root: usize) -> Result<Option<Vec<D::Owned>>> {
        named("gather", || {
            let (is_root, varies) = (self.is_root(root)?, D::Owned::LENGTH.is_none());
            let lengths = if varies { self.gather(&data.elements().len(), root)? } else { None };
            let mut all = is_root.then(|| self.room_for::<D::Owned>(lengths)).transpose()?;
            let into = all.as_deref_mut().map(Cut::of_values_mut);
            self.gather_parts(&readable(data), into, varies, root).map(|()| all)
        })
    }

    /// Puts each rank's data into its part of the root's `into`. The others' `into` is not used, but is of the
    /// same kind: even or [`Uneven`](crate::Uneven).
    pub fn gather_into<D: Data + ?Sized, P: PartsMut<D::Element>>(
        &self,
        data: &D,
        into: P,
        root: usize,
    ) -> Result<()> {
        named("gather_into", || {
            let into = self.is_root(root)?.then(|| self.cut_around(into, &readable(data))).transpose()?;
            self.gather_parts(&readable(data), into, P::IS_UNEVEN, root)
        })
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
    pub fn all_gather<D: Data + ?Sized>(&self, data: &D) -> Result<Vec<D::Owned>> {
        named("all_gather", || {
            let lengths =
                D::Owned::LENGTH.is_none().then(|| self.all_gather(&data.elements().len())).transpose()?;
            let mut all = self.room_for::<D::Owned>(lengths)?;
            self.all_gather_parts(&readable(data), &Cut::of_values_mut(&mut all)).map(|()| all)
        })
    }

    /// Puts each rank's data into its part of every rank's `into`.
    pub fn all_gather_into<D: Data + ?Sized>(&self, data: &D, into: impl PartsMut<D::Element>) -> Result<()> {
        named("all_gather_into", || {
            self.all_gather_parts(&readable(data), &self.cut_around(into, &readable(data))?)
        })
    }

    /// Gives each rank its one of the root's values. The others' values are ignored, and may be none.
    pub fn scatter<V: Value>(&self, values: &[V], root: usize) -> Result<V> {
        named("scatter", || {
            let parts = self.is_root(root)?.then(|| self.one_each(values)).transpose()?;
            let length = V::LENGTH.map_or_else(|| self.scatter(&lengths_of(values), root), Ok)?;
            let mut own = zeroes::<V>(length)?;
            self.scatter_parts(parts, &writable(&mut own), V::LENGTH.is_none(), root).map(|()| own)
        })
    }

    /// Puts each rank's part of the root's `data` into that rank's `into`. The others' `data` is not used, but is
    /// of the same kind: even or [`Uneven`](crate::Uneven).
    pub fn scatter_into<D: Data + ?Sized, P: Parts<D::Element>>(
        &self,
        data: P,
        into: &mut D,
        root: usize,
    ) -> Result<()> {
        named("scatter_into", || {
            let into = writable(into);
            let parts = self.is_root(root)?.then(|| self.cut_around(data, &into)).transpose()?;
            self.scatter_parts(parts, &into, P::IS_UNEVEN, root)
        })
    }

    /// Sends one of the values to each rank, and gives the one from each rank.
    pub fn all_to_all<V: Value>(&self, values: &[V]) -> Result<Vec<V>> {
        named("all_to_all", || {
            let parts = self.one_each(values)?;
            let lengths = V::LENGTH.is_none().then(|| self.all_to_all(&lengths_of(values))).transpose()?;
            let mut all = self.room_for::<V>(lengths)?;
            self.all_to_all_parts(&parts, &Cut::of_values_mut(&mut all)).map(|()| all)
        })
    }

    /// Sends each rank its part of `data`, and puts what each rank sends into its part of `into`.
    pub fn all_to_all_into<T, P: Parts<T>, R: PartsMut<T>>(&self, data: P, into: R) -> Result<()> {
        const {
            assert!(P::IS_UNEVEN == R::IS_UNEVEN, "either both sides of an all-to-all are uneven, or neither")
        };
        named("all_to_all_into", || {
            let (data, into) = (data.cut(self.size())?, into.cut(self.size())?);
            check_fit(data.size_of(self.rank()), into.size_of(self.rank()))?;
            self.all_to_all_parts(&data, &into)
        })
    }
}

impl Comm {
    #[inline]
    fn call(&self) -> Call<&raw::Comm> {
        self.raw().call()
    }

    #[inline]
    fn run(&self, call: impl Future<Output = Result<()>>) -> Result<()> {
        self.raw().runtime().block_on(call)
    }

    #[inline]
    fn is_root(&self, root: usize) -> Result<bool> {
        if root >= self.size() {
            fail!(Root, "root {root} does not exist; the ranks are 0 to {}", self.size() - 1);
        }
        Ok(root == self.rank())
    }

    #[inline]
    fn combined<D: Data + ?Sized>(
        &self,
        data: &D,
        op: impl Operator<ScalarOf<D>>,
        reach: Reach,
    ) -> Result<D::Owned> {
        let mut result = zeroes::<D::Owned>(data.elements().len())?;
        self.combine(Some(data.elements()), result.elements_mut(), op, reach).map(|()| result)
    }

    /// Without an `input` it works in place.
    #[inline]
    fn combine<T: Element>(
        &self,
        input: Option<&[T]>,
        output: &mut [T],
        op: impl Operator<T::Scalar>,
        reach: Reach,
    ) -> Result<()> {
        let length = input.map_or(output.len(), <[T]>::len);
        let has_output = if let Reach::Root(root) = reach { self.is_root(root)? } else { true };
        if has_output && output.len() != length {
            fail!(Count, "the data has {length} elements, but the buffer for the result {}", output.len());
        }
        let output = if has_output { output.as_mut_ptr().cast() } else { std::ptr::null_mut::<u8>() };
        let input = input.map_or(output.cast_const(), |input| input.as_ptr().cast());
        let (reducer, call) = (reducer(op)?, self.call());
        let job = Reduction::new(input, output, length * (size_of::<T>() / size_of::<T::Scalar>()), &reducer);
        // SAFETY: see the top of this file. The output has the input's length wherever it is used.
        unsafe {
            match reach {
                Reach::Root(root) => self.run(coll::reduce(&call, job, root)),
                Reach::All if call.try_huddle(Some(job), Label::NONE)? => Ok(()),
                Reach::All => self.run(coll::allreduce(&call, job)),
                Reach::Inclusive => self.run(coll::scan(&call, job)),
                Reach::Exclusive => self.run(coll::exscan(&call, job)),
            }
        }
    }

    /// A value for each rank, with these lengths if they vary.
    fn room_for<V: Value>(&self, lengths: Option<Vec<usize>>) -> Result<Vec<V>> {
        (0..self.size()).map(|rank| zeroes(lengths.as_ref().map_or(0, |lengths| lengths[rank]))).collect()
    }

    fn one_each<V: Value>(&self, values: &[V]) -> Result<Cut> {
        if values.len() != self.size() {
            fail!(Count, "there are {} values for {} ranks", values.len(), self.size());
        }
        Ok(Cut::of_values(values))
    }

    /// The parts, of which the caller's must be as large as `own`.
    fn cut_around(&self, parts: impl super::parts::sealed::Parts, own: &Buffer) -> Result<Cut> {
        let cut = parts.cut(self.size())?;
        check_fit(own.size(), cut.size_of(self.rank())).map(|()| cut)
    }

    fn gather_parts(&self, data: &Buffer, into: Option<Cut>, is_uneven: bool, root: usize) -> Result<()> {
        let (call, into) = (self.call(), into.as_ref().map(Cut::blocks));
        // SAFETY: see the top of this file.
        unsafe {
            if is_uneven {
                self.run(coll::gatherv(&call, Some(data), into, root))
            } else {
                self.run(coll::gather(&call, Some(data), into, root))
            }
        }
    }

    fn scatter_parts(&self, data: Option<Cut>, into: &Buffer, is_uneven: bool, root: usize) -> Result<()> {
        let (call, data) = (self.call(), data.as_ref().map(Cut::blocks));
        // SAFETY: see the top of this file.
        unsafe {
            if is_uneven {
                self.run(coll::scatterv(&call, data, Some(into), root))
            } else {
                self.run(coll::scatter(&call, data, Some(into), root))
            }
        }
    }

    fn all_gather_parts(&self, data: &Buffer, into: &Cut) -> Result<()> {
        // SAFETY: see the top of this file.
        unsafe { self.run(coll::allgather(&self.call(), Some(data), into.blocks())) }
    }

    fn all_to_all_parts(&self, data: &Cut, into: &Cut) -> Result<()> {
        // SAFETY: see the top of this file.
        unsafe { self.run(coll::alltoall(&self.call(), Some(data.blocks()), into.blocks())) }
    }
}

fn lengths_of<V: Value>(values: &[V]) -> Vec<usize> {
    values.iter().map(|value| value.elements().len()).collect()
}

fn check_fit(own: usize, part: usize) -> Result<()> {
    if own != part {
        fail!(Count, "this rank's own share has {own} bytes on one side of the call and {part} on the other");
    }
    Ok(())
}
