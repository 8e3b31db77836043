//! The collectives that combine data.

#![forbid(unsafe_code)]

use lull_core::coll::{BufPtr, CollArgs, OwnedReduction};

use super::arguments::{Role, aliased, in_place};
use crate::prelude::*;

pub fn MPI_Reduce(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    root: In<Rank>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let Role { root, is_root, is_partner } = Role::of(root, comm)?;
    let job = if is_root || is_partner {
        let count = count.get()?;
        let is_in_place = is_root && is_partner && sendbuf.is_in_place();
        let (read, written) = (if is_partner { count } else { 0 }, if is_root { count } else { 0 });
        Some(Operands { sendbuf, recvbuf, datatype, op }.job(count, read, written, is_in_place)?)
    } else {
        None
    };
    form.issue(comm, CollArgs::Reduce { job, root })
}

pub fn MPI_Allreduce(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let (is_in_place, count) = (in_place(sendbuf, comm.get()?)?, count.get()?);
    let job = Operands { sendbuf, recvbuf, datatype, op }.job(count, count, count, is_in_place)?;
    form.issue(comm, CollArgs::Allreduce(job))
}

pub fn MPI_Reduce_scatter_block(
    sendbuf: Buf,
    recvbuf: BufMut,
    recvcount: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let (is_in_place, count) = (in_place(sendbuf, comm.get()?)?, recvcount.get()?);
    let total = count.saturating_mul(comm.get()?.size());
    let job = Operands { sendbuf, recvbuf, datatype, op }.job(count, total, count, is_in_place)?;
    form.issue(comm, CollArgs::ReduceScatter { job, counts: None })
}

pub fn MPI_Reduce_scatter(
    sendbuf: Buf,
    recvbuf: BufMut,
    recvcounts: Array<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let (is_in_place, counts) = (in_place(sendbuf, comm.get()?)?, recvcounts.to_vec(comm.get()?.size())?);
    let (total, own) = (counts.iter().copied().fold(0, usize::saturating_add), counts[comm.get()?.rank()]);
    let job = Operands { sendbuf, recvbuf, datatype, op }.job(own, total, own, is_in_place)?;
    form.issue(comm, CollArgs::ReduceScatter { job, counts: Some(counts) })
}

pub fn MPI_Scan(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    comm.intra()?;
    let count = count.get()?;
    let job = Operands { sendbuf, recvbuf, datatype, op }.job(count, count, count, sendbuf.is_in_place())?;
    form.issue(comm, CollArgs::Scan(job))
}

pub fn MPI_Exscan(
    sendbuf: Buf,
    recvbuf: BufMut,
    count: In<Count>,
    datatype: In<Datatype>,
    op: In<Op>,
    comm: In<Comm>,
    form: Form,
) -> Result<()> {
    let (rank, count) = (comm.intra()?.rank(), count.get()?);
    // Rank 0 gets no result, so it needs no buffer for one.
    let written = if rank == 0 && recvbuf.address().is_null() { 0 } else { count };
    let job =
        Operands { sendbuf, recvbuf, datatype, op }.job(count, count, written, sendbuf.is_in_place())?;
    form.issue(comm, CollArgs::Exscan(job))
}

struct Operands {
    sendbuf: Buf,
    recvbuf: BufMut,
    datatype: In<Datatype>,
    op: In<Op>,
}

impl Operands {
    /// A reduction of `count` items, in which this rank gives `read` items and gets `written`.
    #[inline(always)]
    fn job(self, count: usize, read: usize, written: usize, is_in_place: bool) -> Result<OwnedReduction> {
        let datatype = self.datatype.committed()?;
        let input = if is_in_place { *self.recvbuf } else { self.sendbuf }.checked(read, datatype)?;
        let output = self.recvbuf.checked(written, datatype)?;
        if input == output && !is_in_place && read.min(written) * datatype.size() > 0 {
            return Err(aliased());
        }
        // Last, so that it is made in its place.
        let op = self.op.bind(self.datatype)?;
        Ok(OwnedReduction { input: BufPtr(input), output: BufPtr(output), count, op })
    }
}
