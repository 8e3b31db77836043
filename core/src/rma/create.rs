//! Making a window: finding out who can map whose memory, and mapping it.
//!
//! The ranks of a host share one block of their shared heap, which holds their lock words and then the memory that
//! they allocate. Its first rank reserves the block, and each commits its own part, so that it lies near its owner.

use std::io;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use lull_shm_transport::{Location, ProcessName};
use lull_transport::valgrind;
use parking_lot::Mutex;

use super::alloc_mem::{Anchor, Lease, View};
use super::block::Block;
use super::cross_memory::CrossMemory;
use super::hints::{self, NO_LOCKS, NONCONTIGUOUS};
use super::lock_words::{Control, LockWords};
use super::{Flavour, Region, Target, WinShared, Window, am_handler, remote};
use crate::comm::Comm;
use crate::config::Info;
use crate::p2p::Collective;
use crate::{Error, ErrorKind, Result, fail};

/// No page is smaller.
const PAGE: usize = 4096;

/// What a rank brings to a new window.
#[derive(Clone, Copy)]
pub struct Memory {
    /// How the window gets its memory. All ranks must agree.
    pub flavour: Flavour,
    /// The address counts only if the flavour is `Created`.
    pub region: Region,
}

/// What each rank tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct WinInfo {
    flavour: usize,
    size: usize,
    unit: usize,
    /// What its part of the block must start at a multiple of, or 0 to follow the last without a gap.
    alignment: usize,
    /// The [`Location`] of created memory, or zeroes.
    key: u64,
    offset: usize,
    /// Its [`ProcessName`], or zeroes, and where it has created memory.
    process: [u64; 3],
    address: usize,
    /// Not 0 if its transport has remote reads and writes.
    has_fabric: usize,
}

impl WinInfo {
    fn new(Memory { flavour, region }: Memory, hints: &Info) -> Result<Self> {
        let mut alignment = 0;
        match flavour {
            Flavour::Shared if !hints::is_set(hints, NONCONTIGUOUS) => {}
            Flavour::Allocated | Flavour::Shared => alignment = hints.alignment()?.max(PAGE),
            Flavour::Created | Flavour::Dynamic => {}
        }
        Ok(Self {
            flavour: flavour as usize,
            size: region.size,
            unit: region.unit,
            alignment,
            key: 0,
            offset: 0,
            // Valgrind would not see what the kernel writes for another process.
            process: if valgrind::is_running() { [0; 3] } else { ProcessName::own().0 },
            address: region.address,
            has_fabric: 0,
        })
    }

    fn is_in_block(&self) -> bool {
        [Flavour::Allocated as usize, Flavour::Shared as usize].contains(&self.flavour)
    }

    /// Whether the other ranks of its host can reach its memory directly.
    fn is_mappable(&self) -> bool {
        self.flavour != Flavour::Dynamic as usize && (self.is_in_block() || self.key != 0 || self.size == 0)
    }
}

/// Where in a host's block the part of each of its ranks starts, and the block's size. A size that cannot be
/// addressed saturates.
fn lay_out(infos: &[WinInfo]) -> (Vec<usize>, usize) {
    let is_padded = infos.iter().all(|info| info.alignment > 0);
    let mut end = (infos.len() * size_of::<LockWords>()).next_multiple_of(PAGE);
    let append = |info: &WinInfo| {
        let start = end;
        if is_padded {
            // A mapping is aligned only to a page, so the owner finds a better start within the slack.
            end = end.saturating_add(info.size).saturating_add(info.alignment - 1) / PAGE * PAGE;
        } else if info.is_in_block() {
            end = end.saturating_add(info.size);
        }
        start
    };
    (infos.iter().map(append).collect(), end)
}

/// Gives every rank's number, unless some rank has failed.
fn agree(comm: &Comm, own: io::Result<u64>, size: usize) -> Result<Vec<u64>> {
    let all = comm
        .progress()
        .block_on(comm.call(Collective::Window).gather_all(*own.as_ref().unwrap_or(&u64::MAX)))?;
    let explain = |cause| format!("cannot set up {size} bytes for the window's ranks on this host: {cause}");
    own.map_err(|cause| Error::new(ErrorKind::NoMem, explain(cause)))?;
    if let Some(rank) = all.iter().position(|&number| number == u64::MAX) {
        fail!(
            NoMem,
            "rank {rank} could not set up the window's memory on its host; the window may be too large"
        );
    }
    Ok(all)
}

impl WinShared {
    /// Passive-target accesses must go on while this rank computes, if there can be any that need its help.
    pub(super) fn require_progress_thread(&self, has_distant_pairs: bool, hints: &Info) -> io::Result<()> {
        let mut progress_guard = self.progress_guard.lock();
        if progress_guard.is_none() && has_distant_pairs && !hints::is_set(hints, NO_LOCKS) {
            *progress_guard = Some(self.comm.progress().require_thread()?);
        }
        Ok(())
    }
}

impl Window {
    /// Makes a window, together with the other ranks of `comm`. Memory that it allocates holds zeroes.
    ///
    /// # Safety
    /// The memory of a `Created` window stays valid until the window is freed, or other ranks no longer access it.
    pub unsafe fn new(comm: &Comm, memory: Memory, hints: &Info) -> Result<Self> {
        let (process, flavour, rank) = (comm.process(), memory.flavour, comm.rank());
        let (mut info, hints) = (WinInfo::new(memory, hints)?, hints::merge(&Info::new(), hints)?);
        let comm = process.progress().block_on(comm.dup())?;
        let is_near = |peer| process.host_of(peer) == process.host_of(process.peer());
        let local_peers: Vec<_> = comm
            .group()
            .peers()
            .enumerate()
            .filter(|&(_, peer)| is_near(peer))
            .map(|(rank, _)| rank)
            .collect();
        let Region { address, size, .. } = memory.region;
        let (bytes, has_fabric) =
            (address..address.saturating_add(size), remote::shortest_access(&comm).is_some());
        // An adapter may be moving a message to or from the pages.
        let lease = (flavour == Flavour::Created && local_peers.len() > 1 && !has_fabric)
            .then(|| Lease::new(process.progress(), bytes.clone()))
            .flatten();
        let anchor = (flavour == Flavour::Created && lease.is_none() && size > 0).then(|| Anchor::new(bytes));
        if let Some(Lease { location, .. }) = lease {
            (info.key, info.offset) = (location.key, location.offset);
        }
        info.has_fabric = (local_peers.len() < comm.size() && has_fabric).into();
        let infos = process.progress().block_on(comm.call(Collective::Window).gather_all(info))?;
        if let Some(other) = infos.iter().position(|other| other.flavour != info.flavour) {
            fail!(NotSame, "rank {other} makes the window with another call than this rank");
        } else if flavour == Flavour::Shared && local_peers.len() < comm.size() {
            fail!(
                RmaShared,
                "the communicator's ranks share no memory; split it by MPI_COMM_TYPE_SHARED first"
            );
        }
        let local_rank = local_peers.partition_point(|&other| other < rank);
        let near: Vec<_> = local_peers.iter().map(|&rank| infos[rank]).collect();
        let (shared_heap, (starts, size)) = (process.progress().shared_heap(), lay_out(&near));

        let (mut block, mut views) = (None, Vec::new());
        let mut reserve = || Ok(block.insert(Block::reserve(&shared_heap, size, starts[0])?).key());
        let key = agree(&comm, if local_rank == 0 { reserve() } else { Ok(0) }, size)?[local_peers[0]];

        let has_distant_pairs =
            comm.size() > 1 && (local_peers.len() < comm.size() || !near.iter().all(WinInfo::is_mappable));
        let (mut base, mut addresses, mut progress_guard) = (0, vec![0; comm.size()], None);
        let mut map = || {
            let opened = block.take().map_or_else(|| Block::open(&shared_heap, key, size), Ok)?;
            let block = block.insert(opened);
            base = block.address();
            for (&other, info) in local_peers.iter().zip(&near).filter(|(other, _)| **other != rank) {
                if let WinInfo { key: key @ 1.., offset, size, .. } = *info {
                    let view = View::new(&shared_heap, Location { key, offset }, size)?;
                    addresses[other] = view.address();
                    views.push(view);
                }
            }
            if has_distant_pairs && !hints::is_set(&hints, NO_LOCKS) {
                progress_guard = Some(process.progress().require_thread()?);
            }
            let is_padded = near.iter().all(|info| info.alignment > 0);
            let start =
                (base + starts[local_rank]).next_multiple_of(if is_padded { info.alignment } else { 1 });
            let (start, len) = (start - base, if info.is_in_block() { info.size } else { 0 });
            block.take_part(&shared_heap, start..start + len).map(|()| start as u64)
        };
        let starts = agree(&comm, map(), size)?;

        let [mut controls, mut words] = [(); 2].map(|()| vec![None; comm.size()]);
        // SAFETY: the block starts with zeroed words for each local peer, and `WinShared` keeps it mapped.
        let control_at = |local_rank| unsafe {
            Control::at(std::ptr::with_exposed_provenance_mut::<LockWords>(base).add(local_rank))
        };
        for (local_rank, &other) in local_peers.iter().enumerate() {
            let is_direct = infos[other].is_mappable() || other == rank && flavour == Flavour::Created;
            words[other] = Some(control_at(local_rank));
            controls[other] = words[other].filter(|_| is_direct);
            if info.is_in_block() {
                addresses[other] = base + starts[other] as usize;
            }
        }
        if flavour == Flavour::Created {
            addresses[rank] = memory.region.address;
        }
        let (mut key, mut remotes) = (None, Vec::new());
        if flavour != Flavour::Dynamic && infos.iter().any(|info| info.has_fabric != 0) {
            // SAFETY: the caller's promise, or else the window keeps its block. Freeing it revokes the key first.
            (key, remotes) = unsafe {
                remote::exchange_keys(&comm, Region { address: addresses[rank], ..memory.region })?
            };
        }
        let target = |rank: usize| Target {
            region: Region { address: addresses[rank], size: infos[rank].size, unit: infos[rank].unit },
            control: controls[rank],
            words: words[rank],
            cross_memory: (words[rank].is_some() && controls[rank].is_none()).then(|| {
                let WinInfo { process, address, .. } = infos[rank];
                CrossMemory::new(ProcessName(process), (flavour == Flavour::Created).then_some(address))
            }),
            remote: remotes.get_mut(rank).and_then(Option::take).filter(|_| words[rank].is_none()),
            access: Default::default(),
            op_queue: Mutex::default(),
        };
        let targets: Box<[_]> = (0..comm.size()).map(target).collect();
        let shared = Arc::new(WinShared {
            comm,
            flavour,
            own: targets[rank].region,
            control: control_at(local_rank),
            local_peers: local_peers.iter().enumerate().map(|(at, &rank)| (rank, control_at(at))).collect(),
            local_rank,
            attached: Mutex::default(),
            progress_guard: Mutex::new(progress_guard),
            lease: Mutex::new(lease),
            anchors: Mutex::new(anchor.map(|anchor| (address, anchor)).into_iter().collect()),
            block: Mutex::new(block),
            _views: views,
        });
        Ok(Self {
            handler: Mutex::new(Some(process.progress().spawn(am_handler::serve(shared.clone())))),
            distant: (0..targets.len()).filter(|&rank| controls[rank].is_none()).collect(),
            shared,
            targets,
            has_distant_pairs,
            key,
            epoch: 0.into(),
            locks: 0.into(),
            started: Mutex::default(),
            exposure: Mutex::default(),
            ticks: 0.into(),
            barriers: 0.into(),
            hints: Mutex::new(hints),
        })
    }
}
