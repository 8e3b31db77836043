//! What the collectives' arguments mean together, and the three ways to run the result.

use lull_core::coll::{BufPtr, CollArgs, OwnedBlocks, Root};

use crate::prelude::*;

impl Form {
    /// Runs, starts or prepares the call.
    #[inline]
    pub(super) fn issue(self, handle: In<Comm>, collective: CollArgs) -> Result<()> {
        let comm = handle.get()?;
        // SAFETY: the exported function's caller vouches for the buffers, and the rest has been checked.
        unsafe {
            match self {
                Self::Blocking => comm.run(&collective),
                Self::Immediate(request) => request.start(handle, comm.start(collective, handle.affinity()?)),
                Self::Persistent(info, request) => {
                    info.hints()?;
                    let mut start = comm.prepare(collective, handle.affinity()?);
                    request.persistent(handle, move || Ok(start()))
                }
            }
        }
    }
}

/// The caller's part in a collective that has a root.
#[derive(Clone, Copy)]
pub struct Role {
    pub root: Root,
    pub is_root: bool,
    /// Whether it has data for the root, or gets data from it. In an intra-communicator the root does too.
    pub is_partner: bool,
}

impl Role {
    #[inline(always)]
    pub fn of(root: In<Rank>, comm: In<Comm>) -> Result<Self> {
        let comm = comm.get()?;
        let (size, is_inter) = (comm.target_group().size(), comm.remote_group().is_some());
        match root.get()? {
            rank if is_inter && rank == MPI_ROOT => {
                Ok(Self { root: Root::This, is_root: true, is_partner: false })
            }
            rank if is_inter && rank == MPI_PROC_NULL => {
                Ok(Self { root: Root::Sibling, is_root: false, is_partner: false })
            }
            rank if (rank as usize) < size => {
                let rank = rank as usize;
                Ok(Self {
                    root: Root::Rank(rank),
                    is_root: !is_inter && rank == comm.rank(),
                    is_partner: true,
                })
            }
            rank => {
                let others = if is_inter { ", MPI_ROOT or MPI_PROC_NULL" } else { "" };
                Err(refuse(ErrorKind::Root, root.name(), rank, format_args!("0 to {}{others}", size - 1)))
            }
        }
    }
}

/// Whether the argument is `MPI_IN_PLACE`, which only an intra-communicator allows.
#[inline]
pub fn in_place(buffer: Buf, comm: &Comm) -> Result<bool> {
    if buffer.is_in_place() && comm.remote_group().is_some() {
        return Err(refuse(
            ErrorKind::Buffer,
            buffer.name(),
            "MPI_IN_PLACE",
            "an address on an inter-communicator",
        ));
    }
    Ok(buffer.is_in_place())
}

#[cold]
pub fn aliased() -> Error {
    Error::new(ErrorKind::Buffer, "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE for one of them")
}

/// Refuses a call in which a rank's block for itself is both sent and received at one address.
#[inline(always)]
pub fn keep_apart(sent: &Buffer, received: &Buffer) -> Result<()> {
    let start = |block: &Buffer| block.contiguous().filter(|_| block.size() > 0);
    if start(sent).is_some() && start(sent) == start(received) { Err(aliased()) } else { Ok(()) }
}

/// The three arguments that give one block.
#[derive(Clone, Copy)]
pub struct Single(pub Buf, pub In<Count>, pub In<Datatype>);

impl Single {
    #[inline(always)]
    pub fn get(self) -> Result<Buffer> {
        self.0.of(self.1, self.2)
    }
}

/// The arguments that give a block for each rank or neighbour.
#[derive(Clone, Copy)]
pub enum Several {
    Even(Buf, In<Count>, In<Datatype>),
    /// Displacements count items.
    Varied(Buf, Array<Count>, Array<Displacement>, In<Datatype>),
    /// Displacements count bytes.
    Typed(Buf, Array<Count>, Array<Displacement>, Array<Datatype>),
    /// The same, with displacements that are wide in both forms of the function.
    TypedWide(Buf, Array<Count>, Array<Aint>, Array<Datatype>),
}

impl Several {
    #[inline]
    pub fn buffer(self) -> Buf {
        let (Self::Even(buffer, ..)
        | Self::Varied(buffer, ..)
        | Self::Typed(buffer, ..)
        | Self::TypedWide(buffer, ..)) = self;
        buffer
    }

    #[inline]
    pub fn is_even(self) -> bool {
        matches!(self, Self::Even(..))
    }

    #[inline(always)]
    pub fn get(self, blocks: usize) -> Result<OwnedBlocks> {
        let Self::Even(buffer, count, datatype) = self else {
            return self.listed(blocks).map(OwnedBlocks::Listed);
        };
        let (count, datatype) = (count.get()?, datatype.committed()?);
        let base = buffer.checked(count.saturating_mul(blocks), datatype)?;
        Ok(OwnedBlocks::Even(BufPtr(base), count, datatype.clone()))
    }

    #[inline(never)]
    fn listed(self, blocks: usize) -> Result<Vec<Buffer>> {
        match self {
            Self::Even(..) => unreachable!("even blocks need no list"),
            Self::Varied(buffer, counts, displacements, datatype) => {
                let datatype = datatype.committed()?;
                list(buffer, blocks, counts, |index| {
                    let items = displacements.get(index)?;
                    let name = displacements.element_name(index);
                    let too_far = || refuse(ErrorKind::Arg, name, items, "within the address space");
                    Ok((items.checked_mul(datatype.extent()).ok_or_else(too_far)?, datatype))
                })
            }
            Self::Typed(buffer, counts, displacements, types) => list(buffer, blocks, counts, |index| {
                Ok((displacements.get(index)?, committed(types, index)?))
            }),
            Self::TypedWide(buffer, counts, displacements, types) => list(buffer, blocks, counts, |index| {
                Ok((displacements.get(index)?, committed(types, index)?))
            }),
        }
    }
}

fn committed(types: Array<Datatype>, index: usize) -> Result<&'static Datatype> {
    types.get(index)?;
    types.at(index)?.input().committed()
}

/// `locate` gives a block's offset in bytes and its datatype. An empty block needs neither.
fn list(
    buffer: Buf,
    blocks: usize,
    counts: Array<Count>,
    locate: impl Fn(usize) -> Result<(isize, &'static Datatype)>,
) -> Result<Vec<Buffer>> {
    let mut listed = vec![Buffer::EMPTY; blocks];
    for (index, block) in listed.iter_mut().enumerate() {
        let count = counts.get(index)?;
        if count > 0 {
            let (offset, datatype) = locate(index)?;
            // From MPI_BOTTOM, the displacement itself may be the address.
            let is_absolute = buffer.address().is_null() && offset != 0 && datatype.size_of(count).is_ok();
            let base = if is_absolute { buffer.address() } else { buffer.checked(count, datatype)? };
            let start =
                std::ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(offset));
            *block = Buffer::new(start, count, datatype);
        }
    }
    Ok(listed)
}
