//! Windows.

use lull_core::rma::{CompletesBy, LockKind, Memory, Region, TargetBuf};
use lull_core::{Buffer, Builtin, Datatype, Info, Result};

use super::comm::Comm;
use super::request::Request;
use crate::{calls, carry_as, proxies};

proxies! {
    pub struct Window(lull_core::rma::Window);
}

/// A [`TargetBuf`] that owns its datatype.
pub struct Target(usize, isize, usize, Datatype);

carry_as! {
    impl for &TargetBuf<'_> as (usize, isize, usize, Datatype) => Target {
        |it| (it.rank, it.displacement, it.count, it.datatype.clone()),
        |(rank, displacement, count, datatype)| Target(rank, displacement, count, datatype),
    }
}

impl Target {
    fn view(&self) -> TargetBuf<'_> {
        TargetBuf { rank: self.0, displacement: self.1, count: self.2, datatype: &self.3 }
    }
}

impl Window {
    pub unsafe fn new(comm: &Comm, memory: Memory, hints: &Info) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { comm.new_window(memory, hints) }
    }

    pub fn free(self) -> Result<()> {
        // SAFETY: it asks nothing of its caller.
        unsafe { self.free_in_host() }
    }
}

calls! {
    impl Window {
        unsafe fn free_in_host(self: Self) -> Result<()> = |window| window.into_real().free();
        pub fn ranks(self: &Self) -> usize = |window| window.ranks();
        pub fn comm(self: &Self) -> Comm = |window| Comm::of(window.comm().clone());
        pub fn mapped(self: &Self, rank: Option<usize>) -> Result<Region> = |window| window.mapped(rank);
        pub fn own(self: &Self) -> Region = |window| window.own();
        pub fn region(self: &Self, rank: usize) -> Result<Region> = |window| window.region(rank);

        pub unsafe fn accumulate(
            self: &Self, op: Builtin, operand: &Buffer, old: Option<&Buffer>, target: &TargetBuf<'_>, by: CompletesBy,
        ) -> Result<Option<Request>> =
            |window| Ok(window.accumulate(op, &operand, old.as_ref(), &target.view(), by)?.map(Request::from));
        pub unsafe fn compare_and_swap(
            self: &Self, items: [*mut u8; 3], target: &TargetBuf<'_>, by: CompletesBy,
        ) -> Result<Option<Request>> =
            |window| Ok(window.compare_and_swap(items, &target.view(), by)?.map(Request::from));

        pub fn tick(self: &Self) = |window| window.tick();
        pub fn settle(self: &Self) -> Result<()> = |window| window.settle();
        pub fn flush(self: &Self, rank: usize) -> Result<()> = |window| window.flush(rank);
        pub fn flush_all(self: &Self, is_local: bool) -> Result<()> = |window| window.flush_all(is_local);
        pub fn lock_all(self: &Self, is_nocheck: bool) -> Result<()> = |window| window.lock_all(is_nocheck);
        pub fn acquire(self: &Self, rank: usize, kind: LockKind) -> Result<()> = |window| window.acquire(rank, kind);
        pub fn release(self: &Self, rank: usize, kind: LockKind) -> Result<()> = |window| window.release(rank, kind);
    }
}
