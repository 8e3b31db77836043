//! One endpoint with its completion queue, and the operations on it.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::{NonNull, null_mut};

use lull_transport::{Access, Direction, Peer, RemoteKey};

use crate::cells::{Cell, Cells};
use crate::libfabric::{self, Object, abi, check};
use crate::locking;
use crate::provider::{Choice, Infos, Provider};

/// So many cells wait for messages, from all peers together. Each read of the queue lets `rxm` take in 32, and it gives a
/// whole buffer to any that finds no cell, without limit. So more cells than that must wait, and be reaped at once.
pub(crate) const RECEIVES: usize = 64;
/// The pool starts with this many slabs, and grows only to give a peer its first cell.
const FIRST_SLABS: usize = 4;
const BATCH: usize = RECEIVES;
const LONGEST_ADDRESS: usize = 256;

/// A peer's place in the address vector.
#[derive(Clone, Copy)]
pub struct Address(u64);

/// Memory that is registered until this is dropped.
pub struct Region(Object<abi::Mr>);

impl Region {
    #[inline]
    pub fn descriptor(region: Option<&Self>) -> *mut c_void {
        // SAFETY: it is open.
        region.map_or(null_mut(), |region| unsafe { (*region.0.as_ptr()).mem_desc })
    }
}

/// A remote read or write whose local memory stays valid for as long as this lives. It goes piece by piece.
pub struct Transfer {
    access: Access,
    address: Address,
    /// What the sink is told at the end. The data of a frame has none.
    pub token: Option<u32>,
    region: Option<Region>,
    /// Whether it goes through its cell, which costs less than a registration.
    is_bounced: bool,
    done: usize,
}

impl Transfer {
    pub fn peer(&self) -> Peer {
        self.access.peer
    }

    pub fn is_whole(&self) -> bool {
        self.done == self.access.local.len()
    }
}

// SAFETY: the promise about its memory holds on any thread.
unsafe impl Send for Transfer {}

enum Errand {
    Receive,
    Send(Peer),
    Transfer(Box<Transfer>),
}

/// What the provider has finished with.
pub enum Completion {
    /// So many bytes have come into the cell, which must be [released](Fabric::release).
    Received(Cell, usize),
    Sent(Peer, io::Result<()>),
    /// One piece is done.
    Transferred(Box<Transfer>, io::Result<()>),
    /// The endpoint itself has failed.
    Broken(io::Error),
}

/// This rank's endpoint on a fabric.
pub struct Fabric {
    // They are closed in this order.
    endpoint: Object<abi::Ep>,
    /// By key, each with its size.
    exposed: HashMap<[u64; 2], (Region, usize)>,
    cells: Cells<Errand>,
    addresses: Object<abi::Av>,
    queue: Object<abi::Cq>,
    domain: Object<abi::Domain>,
    fabric: Object<abi::Fabric>,
    provider: Provider,
    /// How many more bytes may be exposed.
    budget: usize,
    descriptor: Option<RawFd>,
    name: Vec<u8>,
    /// How many cells wait for a message or hold one.
    receives: usize,
    /// Makes keys that a stranger cannot guess from a count.
    keys: (RandomState, u64),
}

impl Fabric {
    /// Loads libfabric if need be, and opens the best provider that fits.
    pub fn open(choice: &Choice) -> io::Result<Self> {
        libfabric::with_settings(choice.ranks, || {
            let infos = Infos::query(libfabric::load()?)?;
            let (info, provider) = infos.choose(choice)?;
            let explain = |error| {
                let cure = if provider.is_hardware() { locking::cure() } else { String::new() };
                io::Error::other(format!("cannot open libfabric's provider {}: {error}{cure}", provider.name))
            };
            // SAFETY: the list is alive.
            unsafe { Self::open_on(info, provider.clone(), choice) }.map_err(explain)
        })
    }

    /// # Safety
    /// `info` is an entry that `fi_getinfo` has given.
    unsafe fn open_on(info: NonNull<abi::Info>, mut provider: Provider, choice: &Choice) -> io::Result<Self> {
        let (library, info) = (libfabric::load()?, info.as_ptr());
        // SAFETY: each call gets open objects and attributes that outlive it, and stores an object if it succeeds.
        let mut this = unsafe {
            let fabric =
                Object::open("fi_fabric", |it| (library.fabric)((*info).fabric_attr, it, null_mut()))?;
            let open_domain = (*(*fabric.as_ptr()).ops).domain;
            let domain = Object::open("fi_domain", |it| open_domain(fabric.as_ptr(), info, it, null_mut()))?;
            let (on, ops) = (domain.as_ptr(), &*(*domain.as_ptr()).ops);
            let open_queue = |wait_obj| {
                let mut attr = abi::CqAttr { format: abi::CQ_FORMAT_MSG, wait_obj, ..Default::default() };
                Object::open("fi_cq_open", |it| (ops.cq_open)(on, &raw mut attr, it, null_mut()))
            };
            let waitable = (!choice.naps).then(|| open_queue(abi::WAIT_FD).ok()).flatten();
            let may_wait = waitable.is_some() && (*(*fabric.as_ptr()).ops).trywait.is_some();
            let queue = waitable.map_or_else(|| open_queue(abi::WAIT_NONE), Ok)?;
            let kind = (*(*info).domain_attr).av_type;
            let mut attr = abi::AvAttr { kind, count: choice.ranks, ..Default::default() };
            let addresses =
                Object::open("fi_av_open", |it| (ops.av_open)(on, &raw mut attr, it, null_mut()))?;
            let endpoint = Object::open("fi_endpoint", |it| (ops.endpoint)(on, info, it, null_mut()))?;
            endpoint.bind("fi_ep_bind", &addresses, 0)?;
            endpoint.bind("fi_ep_bind", &queue, abi::SEND | abi::RECV)?;
            endpoint.enable("fi_enable")?;

            let mut descriptor: c_int = -1;
            provider.has_wait_object = may_wait
                && queue.control("fi_control", abi::GETWAIT, (&raw mut descriptor).cast()).is_ok()
                && descriptor >= 0;
            let (mut name, mut length) = (vec![0; LONGEST_ADDRESS], LONGEST_ADDRESS);
            let get_name = (*(*endpoint.as_ptr()).cm).getname;
            check("fi_getname", get_name(endpoint.fid(), name.as_mut_ptr(), &raw mut length))?;
            name.truncate(length);
            Self {
                endpoint,
                exposed: HashMap::new(),
                cells: Cells::new(provider.cell_size()),
                addresses,
                queue,
                domain,
                fabric,
                budget: if provider.is_hardware() { locking::budget() } else { usize::MAX },
                descriptor: provider.has_wait_object.then_some(descriptor),
                provider,
                name,
                receives: 0,
                keys: Default::default(),
            }
        };
        (0..FIRST_SLABS).try_for_each(|_| this.grow())?;
        this.post_receives()?;
        if this.try_wait().is_err() {
            (this.descriptor, this.provider.has_wait_object) = (None, false);
        }
        Ok(this)
    }

    /// The provider that it has opened.
    #[inline]
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// What a peer [inserts](Self::insert) to reach it.
    pub(crate) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(crate) fn insert(&mut self, name: &[u8]) -> io::Result<Address> {
        // The provider reads as many bytes as its own format has.
        let (mut padded, mut address) = (name.to_vec(), abi::ADDR_UNSPEC);
        padded.resize(LONGEST_ADDRESS + 1, 0);
        let table = self.addresses.as_ptr();
        // SAFETY: the table is open, and there is room for one address.
        match unsafe { ((*(*table).ops).insert)(table, padded.as_ptr(), 1, &raw mut address, 0, null_mut()) }
        {
            1 => Ok(Address(address)),
            code => Err(libfabric::error("fi_av_insert", if code < 0 { code } else { libc::EADDRNOTAVAIL })),
        }
    }

    /// Is readable when there may be a completion, after [`try_wait`](Self::try_wait) has agreed.
    pub(crate) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the queue keeps it open.
        self.descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Whether the caller may sleep, rather than read the queue again.
    pub(crate) fn try_wait(&mut self) -> io::Result<bool> {
        let (fabric, mut queue) = (self.fabric.as_ptr(), self.queue.fid());
        // SAFETY: both are open.
        let code = unsafe {
            let try_wait = (*(*fabric).ops).trywait.filter(|_| self.descriptor.is_some());
            try_wait.map_or(0, |try_wait| try_wait(fabric, &raw mut queue, 1))
        };
        was_taken("fi_trywait", code as isize)
    }

    /// # Safety
    /// The bytes stay valid until the region is dropped, which is before the domain is.
    unsafe fn register(&mut self, bytes: *mut [u8], rights: u64) -> io::Result<Region> {
        self.keys.1 += 1;
        let unused_bits = 8 * (size_of::<u64>() - self.provider.key_size.clamp(1, 8));
        let (key, domain) = (self.keys.0.hash_one(self.keys.1) >> unused_bits, self.domain.fid());
        // SAFETY: the caller's promise, and the domain is open.
        let region = unsafe {
            let (register, start) = ((*(*self.domain.as_ptr()).mr).reg, bytes.cast());
            Object::open("fi_mr_reg", |it| {
                register(domain, start, bytes.len(), rights, 0, key, 0, it, null_mut())
            })?
        };
        if self.provider.mr_mode & abi::MR_ENDPOINT != 0 {
            region.bind("fi_mr_bind", &self.endpoint, 0)?;
            region.enable("fi_mr_enable")?;
        }
        Ok(Region(region))
    }

    fn registers_local_memory(&self) -> bool {
        self.provider.mr_mode & abi::MR_LOCAL != 0
    }

    #[cold]
    fn grow(&mut self) -> io::Result<()> {
        let mut cells = std::mem::replace(&mut self.cells, Cells::new(0));
        let rights = abi::SEND | abi::RECV | abi::READ | abi::WRITE;
        let grown = cells.grow(|bytes| {
            // SAFETY: the pool's promise.
            self.registers_local_memory().then(|| unsafe { self.register(bytes, rights) }).transpose()
        });
        self.cells = cells;
        grown
    }

    /// Lets peers write the bytes, and read them if they `may_read`, until the key is [revoked](Self::revoke).
    ///
    /// # Safety
    /// They stay valid until then.
    pub(crate) unsafe fn expose(&mut self, bytes: *mut [u8], may_read: bool) -> Option<RemoteKey> {
        let left = self.budget.checked_sub(bytes.len())?;
        let rights = abi::REMOTE_WRITE | if may_read { abi::REMOTE_READ } else { 0 };
        // SAFETY: the caller's promise.
        let region = unsafe { self.register(bytes, rights) }.ok()?;
        let base = if self.provider.mr_mode & abi::MR_VIRT_ADDR != 0 { bytes.addr() as u64 } else { 0 };
        // SAFETY: it is open.
        let key = [unsafe { (*region.0.as_ptr()).key }, base];
        (!self.exposed.contains_key(&key)).then(|| {
            self.exposed.insert(key, (region, bytes.len()));
            self.budget = left;
            RemoteKey(key)
        })
    }

    pub(crate) fn revoke(&mut self, key: RemoteKey) {
        self.budget += self.exposed.remove(&key.0).map_or(0, |(_, size)| size);
    }

    /// Keeps enough cells waiting for messages.
    #[inline]
    pub(crate) fn post_receives(&mut self) -> io::Result<()> {
        while self.receives < RECEIVES
            && let Some(cell) = self.take_cell(true)?
        {
            // SAFETY: the table is the endpoint's.
            let receive = unsafe { (*(*self.endpoint.as_ptr()).msg).recv };
            let anyone = Address(abi::ADDR_UNSPEC);
            if !self.post_message(("fi_recv", receive), cell, self.cells.size(), anyone, Errand::Receive)? {
                break;
            }
            self.receives += 1;
        }
        Ok(())
    }

    #[inline]
    fn post_message(
        &mut self,
        (name, call): (&str, abi::Message),
        cell: Cell,
        length: usize,
        Address(address): Address,
        errand: Errand,
    ) -> io::Result<bool> {
        assert!(length <= self.cells.size());
        let cells = &mut self.cells;
        let (start, descriptor, context) =
            (cells.start(&cell), cells.descriptor(&cell), cells.context(&cell));
        // SAFETY: the cell has that many bytes, and is left alone until its completion.
        let taken = was_taken(name, unsafe {
            call(self.endpoint.as_ptr(), start, length, descriptor, address, context)
        });
        match taken {
            Ok(true) => cells.lend(cell, errand),
            _ => cells.put_back(cell),
        }
        taken
    }

    /// Gives a cell. If none is free, the pool grows only for one that `is_needed`.
    #[inline]
    pub(crate) fn take_cell(&mut self, is_needed: bool) -> io::Result<Option<Cell>> {
        match self.cells.take() {
            None if is_needed => {
                let explain = |error| io::Error::other(format!("{error}{}", locking::cure()));
                self.grow().map_err(explain).map(|()| self.cells.take())
            }
            cell => Ok(cell),
        }
    }

    #[inline]
    pub(crate) fn bytes(&self, cell: &Cell) -> &[u8] {
        self.cells.bytes(cell)
    }

    #[cfg(test)]
    pub(crate) fn bytes_mut(&mut self, cell: &Cell) -> &mut [u8] {
        self.cells.bytes_mut(cell)
    }

    /// Takes back a cell that has held a message.
    #[inline]
    pub(crate) fn release(&mut self, cell: Cell) {
        self.receives -= 1;
        self.cells.put_back(cell);
    }

    /// Sends as many bytes as `fill` says that it has put in the cell. Says whether the provider had room.
    #[inline]
    pub(crate) fn send(
        &mut self,
        cell: Cell,
        peer: Peer,
        address: Address,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> io::Result<bool> {
        let length = fill(self.cells.bytes_mut(&cell));
        // SAFETY: the table is the endpoint's.
        let send = unsafe { (*(*self.endpoint.as_ptr()).msg).send };
        self.post_message(("fi_send", send), cell, length, address, Errand::Send(peer))
    }

    /// Registers what the access needs, unless that fails.
    ///
    /// # Safety
    /// Its local memory stays valid until the transfer is dropped, which is before the fabric is.
    pub(crate) unsafe fn prepare(
        &mut self,
        access: Access,
        address: Address,
        token: Option<u32>,
    ) -> Option<Box<Transfer>> {
        let is_bounced = self.registers_local_memory() && access.local.len() <= self.cells.size();
        let rights = if access.direction == Direction::Read { abi::READ } else { abi::WRITE };
        // SAFETY: the caller's promise.
        let region = (self.registers_local_memory() && !is_bounced)
            .then(|| unsafe { self.register(access.local, rights) });
        let region = region.transpose().ok()?;
        Some(Box::new(Transfer { access, address, token, region, is_bounced, done: 0 }))
    }

    fn next_piece(&self, transfer: &Transfer) -> (*mut u8, usize) {
        let Transfer { access: Access { local, .. }, done, .. } = *transfer;
        (local.cast::<u8>().wrapping_add(done), self.provider.longest_access.min(local.len() - done))
    }

    /// Posts the next piece, or gives the transfer back: with no error if the provider has no room.
    pub(crate) fn post(
        &mut self,
        cell: Cell,
        transfer: Box<Transfer>,
    ) -> Result<(), (Box<Transfer>, Option<io::Error>)> {
        let (Access { direction, key: RemoteKey([key, base]), offset, .. }, endpoint) =
            (transfer.access, self.endpoint.as_ptr());
        let ((mut start, len), mut descriptor) =
            (self.next_piece(&transfer), Region::descriptor(transfer.region.as_ref()));
        if transfer.is_bounced {
            if direction == Direction::Write {
                // SAFETY: the local memory is valid, and fits.
                unsafe { start.copy_to_nonoverlapping(self.cells.start(&cell), len) };
            }
            (start, descriptor) = (self.cells.start(&cell), self.cells.descriptor(&cell));
        }
        let message = abi::RmaMessage {
            msg_iov: &libc::iovec { iov_base: start.cast(), iov_len: len },
            desc: &raw mut descriptor,
            iov_count: 1,
            addr: transfer.address.0,
            rma_iov: &abi::RmaIov { addr: base + (offset + transfer.done) as u64, len, key },
            rma_iov_count: 1,
            context: self.cells.context(&cell),
            data: 0,
        };
        // A frame's header follows its data, so nobody need wait for that to land.
        let is_followed = transfer.token.is_none() && self.provider.keeps_writes_ahead();
        let level = if is_followed { abi::INJECT_COMPLETE } else { abi::DELIVERY_COMPLETE };
        // SAFETY: the local memory and the cell are left alone until the completion, and the rest is read at once.
        let taken = unsafe {
            let ops = &*(*endpoint).rma;
            match direction {
                Direction::Read => {
                    was_taken("fi_readmsg", (ops.readmsg)(endpoint, &message, abi::COMPLETION))
                }
                Direction::Write => {
                    was_taken("fi_writemsg", (ops.writemsg)(endpoint, &message, abi::COMPLETION | level))
                }
            }
        };
        if let Ok(true) = taken {
            self.cells.lend(cell, Errand::Transfer(transfer));
            return Ok(());
        }
        self.cells.put_back(cell);
        Err((transfer, taken.err()))
    }

    /// Whether any send or transfer is under way.
    pub(crate) fn is_busy(&self) -> bool {
        self.cells.errands().any(|errand| !matches!(errand, Errand::Receive))
    }

    /// Lets the provider work, and passes on some of what it has finished.
    #[inline]
    pub(crate) fn reap(&mut self, mut take: impl FnMut(Completion)) {
        let (queue, mut entries) = (self.queue.as_ptr(), [MaybeUninit::<abi::CqEntry>::uninit(); BATCH]);
        // SAFETY: the queue is open, and there is room for that many entries of its format.
        match unsafe { ((*(*queue).ops).read)(queue, entries.as_mut_ptr().cast(), BATCH) } {
            // SAFETY: it has written so many.
            count @ 0.. => unsafe { entries[..count as usize].assume_init_ref() }
                .iter()
                .filter_map(|entry| self.complete(entry, Ok(())))
                .for_each(take),
            code if [libc::EAGAIN, libc::EINTR].contains(&(-code as c_int)) => {}
            code if -code as c_int == abi::EAVAIL => self.reap_error().into_iter().for_each(take),
            code => take(Completion::Broken(libfabric::error("fi_cq_read", code as c_int))),
        }
    }

    #[cold]
    fn reap_error(&mut self) -> Option<Completion> {
        let (queue, mut failed, mut room) = (self.queue.as_ptr(), abi::CqError::default(), [0; 256]);
        // SAFETY: the queue is open, the entry has room for any version's, and its data lasts until the next read.
        let detail = unsafe {
            let ops = &*(*queue).ops;
            match was_taken("fi_cq_readerr", (ops.readerr)(queue, &raw mut failed, 0)) {
                Ok(true) => {}
                other => return other.err().map(Completion::Broken),
            }
            let data = std::ptr::with_exposed_provenance(failed.err_data);
            let describe =
                || (ops.strerror)(queue, failed.prov_errno, data, room.as_mut_ptr(), room.len() - 1);
            (failed.prov_errno != 0).then(describe).map(|detail| format!(" ({})", libfabric::text(detail)))
        };
        let error = libfabric::error(&format!("the provider {} reports", self.provider.name), failed.err);
        let error = io::Error::new(error.kind(), format!("{error}{}", detail.unwrap_or_default()));
        // A connection that ends flushes the provider's own buffers. The lifeline tells whose it was.
        let is_flush = [libc::ECANCELED, libc::ENOTCONN, libc::ECONNRESET].contains(&failed.err.abs());
        match failed.entry.op_context {
            0 => (!is_flush).then_some(Completion::Broken(error)),
            _ => self.complete(&failed.entry, Err(error)),
        }
    }

    #[inline]
    fn complete(&mut self, entry: &abi::CqEntry, outcome: io::Result<()>) -> Option<Completion> {
        let (cell, errand) = self.cells.reclaim(entry.op_context)?;
        let completion = match errand {
            // What was cut short, or was too long and so a stranger's, counts as empty.
            Errand::Receive => return Some(Completion::Received(cell, outcome.map_or(0, |()| entry.len))),
            Errand::Send(peer) => Completion::Sent(peer, outcome),
            Errand::Transfer(mut transfer) => {
                let (start, len) = self.next_piece(&transfer);
                if transfer.is_bounced && transfer.access.direction == Direction::Read {
                    // SAFETY: the local memory is valid, and no longer than the cell.
                    unsafe { start.copy_from_nonoverlapping(self.cells.start(&cell), len) };
                }
                transfer.done += len;
                Completion::Transferred(transfer, outcome)
            }
        };
        self.cells.put_back(cell);
        Some(completion)
    }
}

/// Tells a call that is to be made again from one that has failed.
#[inline]
fn was_taken(call: &str, code: isize) -> io::Result<bool> {
    match code as c_int {
        0.. => Ok(true),
        code if code == -libc::EAGAIN || code == -libc::EINTR => Ok(false),
        code => Err(libfabric::error(call, code)),
    }
}
