//! Blocking collective calls.

use std::pin::pin;

use super::coll_area::{Lane, LaneUser};
use super::{CollContext, Comm, Transfer};
use crate::Result;
use crate::coll::{Attempt, Begun, CollArgs};
use crate::p2p::TypeTag;
use crate::p2p::calls::CallSignature;

impl Comm {
    /// Runs a collective to its end.
    ///
    /// # Safety
    /// Its buffers are valid, and its counts and ranks have been checked.
    #[inline(always)]
    pub unsafe fn run(&self, collective: &CollArgs) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.run_typed(collective, TypeTag::NONE) }
    }

    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        // SAFETY: a barrier has no buffers.
        unsafe { self.run(&CollArgs::Barrier) }
    }

    /// The same as [`Self::run`], for data of one type.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    pub unsafe fn run_typed(&self, collective: &CollArgs, type_tag: TypeTag) -> Result<()> {
        let [shape, length] = bytemuck::cast(self.signature_of(collective));
        // SAFETY: the caller's promise.
        unsafe { self.run_signed(collective, (shape, length), type_tag) }
    }

    /// The signature comes in registers. In memory, its bytes would be stored one by one and loaded together, which stalls.
    unsafe fn run_signed(
        &self,
        collective: &CollArgs,
        (shape, length): (u64, u64),
        type_tag: TypeTag,
    ) -> Result<()> {
        let signature: CallSignature = bytemuck::cast([shape, length]);
        let mut guard = self.0.lanes.blocking()?;
        let (lane, call) = (&mut *guard, self.next_call().enter(0, (collective, signature), type_tag));
        call.check_agreement()?;
        if signature.is_empty() {
            self.progress().tick();
            return if type_tag.signature == 0 { Ok(()) } else { self.confirm_empty(&call) };
        }
        if !lane.is_ready() {
            self.prepare_lane(&call, lane, collective)?;
        }
        if signature.length().is_lopsided() {
            return Err(collective.refuse_sides());
        }
        // SAFETY: the caller's promise, and the lane is this call's until it returns.
        unsafe {
            let call = call.in_area(lane.area_state());
            match collective.try_in_area(&call) {
                Attempt::Done(result) => {
                    self.progress().end_quick_call();
                    result
                }
                Attempt::Begun(begun) => self.finish(&call, collective, begun),
                Attempt::Unfit => self.run_algorithm(&call, collective),
            }
        }
    }

    #[inline(never)]
    fn confirm_empty(&self, call: &CollContext<&Self>) -> Result<()> {
        self.progress().block_on(call.meet_neighbours())
    }

    #[cold]
    fn prepare_lane(&self, call: &CollContext<&Self>, lane: &mut Lane, collective: &CollArgs) -> Result<()> {
        if !collective.suits_area() {
            return Ok(());
        }
        self.progress().block_on(lane.prepare(call, collective.makes_all_wait(), LaneUser::Blocking))
    }

    #[inline(never)]
    unsafe fn finish(
        &self,
        call: &CollContext<&Self>,
        collective: &CollArgs,
        begun: Begun<Transfer>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `block_on` polls to the end.
        unsafe {
            let result = self.progress().block_on(pin!(collective.finish_in_area(call, begun)));
            result.unwrap_or_else(|| self.run_algorithm(call, collective))
        }
    }

    #[inline(never)]
    unsafe fn run_algorithm(&self, call: &CollContext<&Self>, collective: &CollArgs) -> Result<()> {
        // Pinned here, a future is built where it runs. Passed by value, its kilobytes would be copied.
        // SAFETY: the caller's promise, and `block_on` polls to the end.
        unsafe {
            match call.remote() {
                None => self.progress().block_on(pin!(collective.within(call))),
                Some(remote) => self.progress().block_on(pin!(collective.between(call, &remote))),
            }
        }
    }
}
