//! Put, get, accumulate and the atomic operations, with their request forms.

use lull_core::Builtin;
use lull_core::rma::{CompletesBy, TargetBuf, Window, WordOp};

use super::target;
use crate::abi::builtin_op;
use crate::prelude::*;

type Items = (Buf, In<Count>, In<Datatype>);

/// What the arguments say of the target, and where the request goes if there is to be one.
struct Access {
    win: In<Win>,
    target: (In<Rank>, In<Aint>, In<Count>, In<Datatype>),
    request: Option<Out<Request>>,
}

#[inline(always)]
fn buffer((address, count, datatype): Items) -> Result<Buffer> {
    address.of(count, datatype)
}

#[inline(always)]
fn one() -> In<Count> {
    In::new(1, c"count")
}

impl Access {
    #[inline(always)]
    fn run(
        self,
        start: impl FnOnce(&Window, &TargetBuf<'_>, CompletesBy) -> Result<Option<Request>>,
    ) -> Result<()> {
        let (window, (rank, displacement, count, datatype)) = (self.win.window()?, self.target);
        let (displacement, count, datatype) = (displacement.get()?, count.get()?, datatype.committed()?);
        let completes_by = if self.request.is_some() { CompletesBy::Request } else { CompletesBy::Epoch };
        let started = match target(rank, window)? {
            Some(rank) => start(window, &TargetBuf { rank, displacement, count, datatype }, completes_by)?,
            None => None,
        };
        self.request.map_or(Ok(()), |request| request.start(self.win, started.unwrap_or(window.finished())))
    }

    /// Does the commonest put or get, which is one copy: the same plain items at both ends, and a mapped target.
    /// Anything else, mistakes included, is left to the general way.
    #[inline(always)]
    fn copy_directly(&self, (own, own_count, own_type): Items, is_put: bool) -> Option<()> {
        let (rank, displacement, count, datatype) = self.target;
        let is_alike = own_count.raw() == count.raw() && own_type.raw() == datatype.raw();
        let item = predefined_datatype(datatype.raw() as MPI_Datatype)
            .filter(|item| is_alike && !item.has_padding() && !own.may_be_special())?;
        let size = (count.raw() as usize).checked_mul(item.size())?;
        let mapped = self.win.live()?.direct(rank.raw() as usize, displacement.raw() as usize, size)?;
        let (from, to) = if is_put { (own.address(), mapped) } else { (mapped, own.address()) };
        // SAFETY: the program vouches for its buffer, and the other bytes lie in the window. A word needs no call.
        unsafe {
            match size {
                8 => to.copy_from(from, 8),
                4 => to.copy_from(from, 4),
                _ => to.copy_from(from, size),
            }
        }
        Some(())
    }

    /// Does the commonest atomic operations, which are on one word of a mapped target. The rest is left likewise.
    #[inline(always)]
    fn change_word(&self, op: WordOp, result: Option<Buf>) -> Option<()> {
        let (rank, displacement, count, datatype) = self.target;
        let item = predefined_datatype(datatype.raw() as MPI_Datatype)
            .filter(|_| count.raw() == 1 && !result.is_some_and(Buf::may_be_special))?;
        let place = (rank.raw() as usize, displacement.raw() as usize);
        // SAFETY: the program vouches for its buffers.
        unsafe { self.win.live()?.change_word(place, item, op, result.map(Buf::address)) }
    }

    #[inline(always)]
    fn accumulate_directly(
        &self,
        (own, own_count, own_type): Items,
        result: Option<Buf>,
        op: In<Op>,
    ) -> Option<()> {
        let is_alike = own_count.raw() == 1 && own_type.raw() == self.target.3.raw();
        let op = builtin_op(op.raw() as MPI_Op)
            .filter(|&op| is_alike && (op == Builtin::NoOp || !own.may_be_special()))?;
        self.change_word(WordOp::Combine(op, own.address()), result)
    }

    #[inline(never)]
    fn put(self, origin: Items) -> Result<()> {
        // SAFETY: the program keeps the buffer valid until the access is complete.
        self.run(
            #[inline(always)]
            |window, place, completes_by| unsafe { window.put(&buffer(origin)?, place, completes_by) },
        )
    }

    #[inline(never)]
    fn get(self, origin: Items) -> Result<()> {
        // SAFETY: as for `put`.
        self.run(
            #[inline(always)]
            |window, place, completes_by| unsafe { window.get(&buffer(origin)?, place, completes_by) },
        )
    }

    #[inline(never)]
    fn accumulate(self, origin: Items, result: Option<Items>, op: In<Op>) -> Result<()> {
        let builtin = match op.get()? {
            OpObject::Builtin(Builtin::NoOp) if result.is_none() => {
                fail!(Op, "{} is MPI_NO_OP, which is allowed only in calls that fetch", op.name())
            }
            OpObject::Builtin(builtin) => builtin,
            OpObject::User(_) => {
                fail!(Op, "{} was made by the program, but must be one of MPI's own", op.name())
            }
        };
        self.run(
            #[inline(always)]
            |window, place, completes_by| {
                let operand = if builtin == Builtin::NoOp { Buffer::EMPTY } else { buffer(origin)? };
                let old = result.map(buffer).transpose()?;
                // SAFETY: as for `put`.
                unsafe { window.accumulate(builtin, &operand, old.as_ref(), place, completes_by) }
            },
        )
    }
}

#[inline(always)]
pub fn MPI_Put(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    win: In<Win>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (access, origin) =
        (Access { win, target, request: None }, (origin_addr, origin_count, origin_datatype));
    access.copy_directly(origin, true).map_or_else(|| access.put(origin), Ok)
}

pub fn MPI_Rput(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    win: In<Win>,
    request: Out<Request>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    Access { win, target, request: Some(request) }.put((origin_addr, origin_count, origin_datatype))
}

#[inline(always)]
pub fn MPI_Get(
    origin_addr: BufMut,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    win: In<Win>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (access, origin) =
        (Access { win, target, request: None }, (*origin_addr, origin_count, origin_datatype));
    access.copy_directly(origin, false).map_or_else(|| access.get(origin), Ok)
}

pub fn MPI_Rget(
    origin_addr: BufMut,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    win: In<Win>,
    request: Out<Request>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    Access { win, target, request: Some(request) }.get((*origin_addr, origin_count, origin_datatype))
}

pub fn MPI_Accumulate(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    op: In<Op>,
    win: In<Win>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    let (access, origin) =
        (Access { win, target, request: None }, (origin_addr, origin_count, origin_datatype));
    access.accumulate_directly(origin, None, op).map_or_else(|| access.accumulate(origin, None, op), Ok)
}

pub fn MPI_Raccumulate(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    op: In<Op>,
    win: In<Win>,
    request: Out<Request>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    Access { win, target, request: Some(request) }.accumulate(
        (origin_addr, origin_count, origin_datatype),
        None,
        op,
    )
}

pub fn MPI_Get_accumulate(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    result_addr: BufMut,
    result_count: In<Count>,
    result_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    op: In<Op>,
    win: In<Win>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    Access { win, target, request: None }.accumulate(
        (origin_addr, origin_count, origin_datatype),
        Some((*result_addr, result_count, result_datatype)),
        op,
    )
}

pub fn MPI_Rget_accumulate(
    origin_addr: Buf,
    origin_count: In<Count>,
    origin_datatype: In<Datatype>,
    result_addr: BufMut,
    result_count: In<Count>,
    result_datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    target_count: In<Count>,
    target_datatype: In<Datatype>,
    op: In<Op>,
    win: In<Win>,
    request: Out<Request>,
) -> Result<()> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    Access { win, target, request: Some(request) }.accumulate(
        (origin_addr, origin_count, origin_datatype),
        Some((*result_addr, result_count, result_datatype)),
        op,
    )
}

pub fn MPI_Fetch_and_op(
    origin_addr: Buf,
    result_addr: BufMut,
    datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    op: In<Op>,
    win: In<Win>,
) -> Result<()> {
    let access = Access { win, target: (target_rank, target_disp, one(), datatype), request: None };
    let (origin, result) = ((origin_addr, one(), datatype), (*result_addr, one(), datatype));
    (access.accumulate_directly(origin, Some(*result_addr), op))
        .map_or_else(|| access.accumulate(origin, Some(result), op), Ok)
}

pub fn MPI_Compare_and_swap(
    origin_addr: Buf,
    compare_addr: Buf,
    result_addr: BufMut,
    datatype: In<Datatype>,
    target_rank: In<Rank>,
    target_disp: In<Aint>,
    win: In<Win>,
) -> Result<()> {
    let access = Access { win, target: (target_rank, target_disp, one(), datatype), request: None };
    let swap = WordOp::SwapIfEqual { new: origin_addr.address(), expected: compare_addr.address() };
    let is_plain = !origin_addr.may_be_special() && !compare_addr.may_be_special();
    if is_plain && access.change_word(swap, Some(*result_addr)).is_some() {
        return Ok(());
    }
    access.run(|window, place, completes_by| {
        let [new, expected, old] =
            [origin_addr, compare_addr, *result_addr].map(|item| item.checked(1, place.datatype));
        // SAFETY: the program keeps the result valid until the access is complete.
        unsafe { window.compare_and_swap([new?, expected?, old?], place, completes_by) }
    })
}
