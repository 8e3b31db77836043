//! Blocking barriers and small allreduces among the ranks of one host, which need no messages.
//!
//! It takes one round in which each rank writes once and reads p - 1 times. So ranks that share a core each run
//! only once.

use std::mem::MaybeUninit;

use lull_shm_transport::{COLL_BUFFER_SIZE, CollData, CollSlotId, SharesMemory, ShmColl};
use parking_lot::{Mutex, MutexGuard};

use super::{CollContext, Comm};
use crate::Result;
use crate::coll::{self, Blocks, BufPtr, CollTransport, Reduction};
use crate::datatype::{Buffer, Predefined};
use crate::op::BoundOp;
use crate::p2p::{TypeTag, shm_coll_share};
use crate::progress::is_in_strategy;

/// Beyond this, log p rounds of messages are cheaper.
const MOST_MEMBERS: usize = 32;

/// Where a communicator's ranks keep their shared-memory collective, and what a round adds to this rank's traffic
/// counts. They decide at the first call that could use it.
#[derive(Default)]
pub(super) struct ShmCollState(Mutex<Option<Option<(ShmColl, u64)>>>);

impl ShmCollState {
    #[cold]
    fn await_turn(&self) -> MutexGuard<'_, Option<Option<(ShmColl, u64)>>> {
        assert!(
            !is_in_strategy(),
            "a wait strategy made a collective call inside another on the same communicator"
        );
        self.0.lock()
    }
}

impl CollContext<&Comm> {
    /// Does a blocking barrier or, with a `job`, an allreduce, if the ranks can do it in shared memory. Otherwise,
    /// and if their calls differ, it says no on all ranks.
    ///
    /// # Safety
    /// The job's arrays are valid.
    #[inline(always)]
    pub unsafe fn try_shm_coll(&self, job: Option<Reduction<'_>>, type_tag: TypeTag) -> Result<bool> {
        let Some(size) =
            job.map_or(Some(0), |job| job.plain_size().filter(|size| (1..=COLL_BUFFER_SIZE).contains(size)))
        else {
            return Ok(false);
        };
        let own = &self.comm().0.shm_coll;
        let mut state = own.0.try_lock().unwrap_or_else(|| own.await_turn());
        if state.is_none() {
            let share = shm_coll_share(self.comm().0.context, self.rank(), self.size());
            *state = Some(self.open_shm_coll()?.map(|shm_coll| (shm_coll, share)));
        }
        let Some(Some((shm_coll, share))) = &mut *state else { return Ok(false) };
        const { assert!(COLL_BUFFER_SIZE < 1 << 8) };
        let heading = size as u64 | type_tag.signature << 8;
        shm_coll.begin(heading, |data| {
            if let Some(job) = job {
                // SAFETY: the caller's promise.
                unsafe { Buffer::bytes(job.arrays().0, size).pack(0, &mut data.0[..size]) };
            }
        });
        self.comm()
            .progress()
            .await_round(shm_coll, *share, |member| (self.comm().group().peer(member), self.envelope(0)));
        if !shm_coll.agrees_on(heading) {
            return Ok(false);
        }
        if let Some(job) = job {
            let (members, (_, output, count, op)) = (self.size(), job.arrays());
            let leaves = 1 << members.ilog2();
            // SAFETY: all wrote `count` elements, and the caller vouches for the output.
            unsafe { ReduceTree { shm_coll, op, count, pairs: members - leaves }.over(0, leaves, output) };
        }
        Ok(true)
    }

    #[cold]
    fn open_shm_coll(&self) -> Result<Option<ShmColl>> {
        let comm = self.comm();
        let may = (2..=MOST_MEMBERS).contains(&comm.size())
            && comm.remote_group().is_none()
            && self.node_map().allows_shm_coll();
        let coll_slots = comm.progress().with(|p2p| p2p.transport.coll_slots(comm.group().peers()));
        let Some(coll_slots) = coll_slots.filter(|_| may) else { return Ok(None) };
        let shm_coll = coll_slots.open();
        let mut ids = vec![CollSlotId::NONE; comm.size()];
        ids[comm.rank()] = shm_coll.as_ref().map_or(CollSlotId::NONE, ShmColl::id);
        let (call, byte) = (self.borrowed(), Predefined::Byte.into());
        let blocks = Blocks::Even(BufPtr(ids.as_mut_ptr().cast()), size_of::<CollSlotId>(), &byte);
        // SAFETY: `ids` has a block for each rank, any bytes are a valid id, and `block_on` polls to the end.
        comm.progress().block_on(unsafe { coll::allgather(&call, None, blocks) })?;
        let mut shm_coll = shm_coll.filter(|_| !ids.contains(&CollSlotId::NONE));
        // SAFETY: all members share this rank's segment, and have gathered the same list.
        shm_coll.iter_mut().for_each(|shm_coll| unsafe { shm_coll.gather(&ids) });
        Ok(shm_coll)
    }
}

/// Combines the members' arrays in the order of `coll::order`, and so gives the bits that messages would.
struct ReduceTree<'a> {
    shm_coll: &'a ShmColl,
    op: &'a BoundOp,
    count: usize,
    /// This many of the first leaves hold two members each.
    pairs: usize,
}

impl ReduceTree<'_> {
    /// Combines a power of two of leaves, at least two, into `out`.
    unsafe fn over(&self, first: usize, leaves: usize, out: *mut u8) {
        let mut spare = MaybeUninit::<CollData>::uninit();
        // SAFETY: the spare is as large as a member's data, and `out` is the left operand or overlaps neither.
        unsafe {
            let left = self.operand(first, leaves / 2, out);
            let right = self.operand(first + leaves / 2, leaves / 2, spare.as_mut_ptr().cast());
            self.op.combine(left, right, out, self.count);
        }
    }

    /// Where the combination of these leaves is: in `spare`, unless that is one member's data.
    #[inline(always)]
    unsafe fn operand(&self, first: usize, leaves: usize, spare: *mut u8) -> *const u8 {
        let data = |member| self.shm_coll.data(member).0.as_ptr();
        // SAFETY: `spare` has room for the result, and overlaps no member's data.
        unsafe {
            match leaves {
                1 if first >= self.pairs => return data(first + self.pairs),
                1 => self.op.combine(data(2 * first), data(2 * first + 1), spare, self.count),
                _ => self.over(first, leaves, spare),
            }
        }
        spare
    }
}
