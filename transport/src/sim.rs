//! A network in memory whose delays, capacities and fragmentation come from a seed.
//!
//! It has no clock: a delay is a number of polls by the receiver, so a run in one thread repeats exactly. Memory
//! grows with the pairs that talk, and a poll's cost does not depend on the number of peers.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{
    Cursor, Header, Payload, Peer, PeerAddress, PeerState, Sink, Transport, TransportError, WaitSource,
};

/// What a header takes of a link's capacity.
const HEADER_COST: usize = size_of::<Header>();

/// A whole simulated network.
#[derive(Clone)]
pub struct Network(Arc<Shared>);

/// One peer's end of a [`Network`].
pub struct Endpoint {
    me: Peer,
    network: Network,
    /// The numbers in the network of its job's peers, and of its dynamic peers.
    job: Range<Peer>,
    dynamic_peers: Vec<Peer>,
}

/// Where the endpoint of this number sleeps.
struct Doorbell(Network, Peer);

/// What has been sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Whole frames.
    pub frames: u64,
    /// Their bytes of payload.
    pub bytes: u64,
}

struct Shared {
    state: Mutex<State>,
    doorbells: Vec<Condvar>,
}

struct State {
    random: SmallRng,
    /// By sender and receiver.
    links: HashMap<(Peer, Peer), Link>,
    mailboxes: Vec<Mailbox>,
    traffic: Traffic,
}

#[derive(Default)]
struct Mailbox {
    /// The peers whose links to this one hold something.
    senders: Vec<Peer>,
    /// How many of this peer's links are [`Flow::Resumable`].
    resumable: usize,
    /// The peers that have closed their ends, until that is reported.
    closing: Vec<Peer>,
    /// The peers with which it has finished.
    closed: HashSet<Peer>,
    armed: bool,
    woken: bool,
}

struct Link {
    capacity: usize,
    longest_delay: u32,
    /// How often the link is passed over before it delivers again.
    delay: u32,
    flow: Flow,
    /// The headers and sizes of the frames that have not begun at the receiver.
    headers: VecDeque<(Header, usize)>,
    bytes: VecDeque<u8>,
    /// The bytes missing from the frame that has begun at the receiver.
    owed: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Free,
    Blocked,
    /// Room has appeared since the sender was blocked.
    Resumable,
}

impl Network {
    /// A network of `count` peers, and their endpoints in order.
    pub fn new(count: usize, seed: u64) -> (Self, Vec<Endpoint>) {
        Self::with_jobs(1, count, seed)
    }

    /// The same for several jobs of `size` peers, which know nothing of each other.
    pub fn with_jobs(jobs: usize, size: usize, seed: u64) -> (Self, Vec<Endpoint>) {
        let count = jobs * size;
        let state = State {
            random: SmallRng::seed_from_u64(seed),
            links: HashMap::new(),
            mailboxes: (0..count).map(|_| Mailbox::default()).collect(),
            traffic: Traffic::default(),
        };
        let doorbells = (0..count).map(|_| Condvar::new()).collect();
        let network = Self(Arc::new(Shared { state: Mutex::new(state), doorbells }));
        let endpoint = |me| {
            let first = me - me % size;
            Endpoint { me, network: network.clone(), job: first..first + size, dynamic_peers: Vec::new() }
        };
        let endpoints = (0..count).map(endpoint).collect();
        (network, endpoints)
    }

    /// Whether nothing is under way. If no peer can act either, they are deadlocked.
    pub fn is_quiet(&self) -> bool {
        !self.lock().mailboxes.iter().any(Mailbox::has_work)
    }

    /// What all peers have sent so far.
    pub fn traffic(&self) -> Traffic {
        self.lock().traffic
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    fn wake(&self, mailboxes: &mut [Mailbox], peer: Peer) {
        if std::mem::take(&mut mailboxes[peer].armed) {
            mailboxes[peer].woken = true;
            self.0.doorbells[peer].notify_all();
        }
    }
}

impl Mailbox {
    fn has_work(&self) -> bool {
        !self.senders.is_empty() || self.resumable > 0 || !self.closing.is_empty()
    }
}

impl Link {
    fn new(random: &mut SmallRng) -> Self {
        Self {
            capacity: 128 << random.random_range(0..12),
            longest_delay: (1 << random.random_range(0..5)) - 1,
            delay: 0,
            flow: Flow::Free,
            headers: VecDeque::new(),
            bytes: VecDeque::new(),
            owed: 0,
        }
    }

    fn load(&self) -> usize {
        self.headers.len() * HEADER_COST + self.bytes.len()
    }

    /// Gives the sink one fragment. The link must hold something.
    fn deliver(&mut self, peer: Peer, random: &mut SmallRng, sink: &mut impl Sink) {
        let beginning = (self.owed == 0).then(|| self.headers.pop_front().expect("the link is not empty"));
        let owed = beginning.map_or(self.owed, |(_, size)| size);
        let held = self.bytes.as_slices().0;
        let mut count = held.len().min(owed);
        if random.random_ratio(1, 3) {
            count = random.random_range(usize::from(beginning.is_none())..=count);
        }
        if let Some((header, size)) = beginning {
            sink.begin(peer, header, size, &held[..count]);
        } else if random.random()
            && let Some(recv_buffer) = sink.recv_buffer(peer)
        {
            assert!(
                (1..=owed).contains(&recv_buffer.len()),
                "a receive buffer is empty or longer than its frame"
            );
            count = count.min(recv_buffer.len());
            recv_buffer.iter_mut().zip(&held[..count]).for_each(|(place, &byte)| _ = place.write(byte));
            // SAFETY: that many bytes have just been written.
            unsafe { sink.commit(peer, count) };
        } else {
            sink.more(peer, &held[..count]);
        }
        self.bytes.drain(..count);
        self.owed = owed - count;
    }
}

impl Endpoint {
    /// What an endpoint of another job needs to add this one.
    pub fn address(&self) -> PeerAddress {
        PeerAddress { name: self.me as u64, ..PeerAddress::default() }
    }

    fn in_network(&self, peer: Peer) -> Peer {
        peer.checked_sub(self.job.len()).map_or(self.job.start + peer, |index| self.dynamic_peers[index])
    }

    /// The reverse of that.
    fn number_of(&self, in_network: Peer) -> Peer {
        if self.job.contains(&in_network) {
            return in_network - self.job.start;
        }
        let index = self.dynamic_peers.iter().position(|&peer| peer == in_network);
        self.job.len() + index.expect("a peer sent before it was added")
    }
}

impl WaitSource for Doorbell {
    fn wait(&self, limit: Option<std::time::Duration>) -> bool {
        let (Self(network, me), limit) = (self, limit.unwrap_or(std::time::Duration::MAX));
        let is_quiet = |state: &mut State| !state.mailboxes[*me].woken;
        !network.0.doorbells[*me].wait_while_for(&mut network.lock(), is_quiet, limit).timed_out()
    }
}

impl Transport for Endpoint {
    /// The cursor counts the header as one, then the bytes of payload.
    fn send<P: Payload + ?Sized>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: &P,
        cursor: &mut Cursor,
    ) -> Result<bool, TransportError> {
        let (number, peer) = (peer, self.in_network(peer));
        assert_ne!(peer, self.me, "a transport never sends to itself");
        let State { random, links, mailboxes, traffic } = &mut *self.network.lock();
        if mailboxes[self.me].closed.contains(&peer) || mailboxes[peer].closed.contains(&self.me) {
            return Err(TransportError { peer: number, cause: io::ErrorKind::BrokenPipe.into() });
        }
        let link = links.entry((self.me, peer)).or_insert_with(|| Link::new(random));
        assert!(cursor.0 == 0 || link.flow != Flow::Free, "a used cursor came with a new frame");
        let was_empty = link.load() == 0;
        if cursor.0 == 0 && link.load() + HEADER_COST <= link.capacity {
            link.headers.push_back((header, payload.size()));
            cursor.0 = 1;
        }
        if let Some(offset) = cursor.0.checked_sub(1) {
            let mut piece = vec![0; (payload.size() - offset).min(link.capacity - link.load())];
            payload.copy_to(offset, &mut piece);
            cursor.0 += piece.len();
            link.bytes.extend(piece);
        }
        if was_empty && link.load() > 0 {
            link.delay = random.random_range(0..=link.longest_delay);
            mailboxes[peer].senders.push(self.me);
            self.network.wake(mailboxes, peer);
        }
        let gone = cursor.0 > payload.size();
        mailboxes[self.me].resumable -= usize::from(link.flow == Flow::Resumable);
        link.flow = if gone { Flow::Free } else { Flow::Blocked };
        if gone {
            traffic.frames += 1;
            traffic.bytes += payload.size() as u64;
        }
        Ok(gone)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> Result<bool, TransportError> {
        let State { random, links, mailboxes, .. } = &mut *self.network.lock();
        let mut moved = false;
        for _ in 0..random.random_range(1..=8) {
            let senders = &mut mailboxes[self.me].senders;
            // A request to pause is only a hint, so it is sometimes ignored.
            if senders.is_empty() || moved && sink.should_pause() && random.random_ratio(3, 4) {
                break;
            }
            let index = random.random_range(0..senders.len());
            let peer = senders[index];
            let link = links.get_mut(&(peer, self.me)).expect("a sender has a link");
            if link.delay > 0 {
                link.delay -= 1;
                continue;
            }
            link.deliver(self.number_of(peer), random, sink);
            moved = true;
            if link.load() == 0 {
                senders.swap_remove(index);
            } else if random.random_ratio(1, 4) {
                link.delay = random.random_range(0..=link.longest_delay);
            }
            if link.flow == Flow::Blocked {
                link.flow = Flow::Resumable;
                mailboxes[peer].resumable += 1;
                self.network.wake(mailboxes, peer);
            }
        }
        let Mailbox { senders, closing, closed, .. } = &mut mailboxes[self.me];
        let Some(peer) = closing.extract_if(.., |peer| !senders.contains(peer)).next() else {
            return Ok(moved);
        };
        closed.insert(peer);
        Err(TransportError { peer: self.number_of(peer), cause: io::ErrorKind::UnexpectedEof.into() })
    }

    fn arm(&mut self) -> bool {
        let mailbox = &mut self.network.lock().mailboxes[self.me];
        (mailbox.armed, mailbox.woken) = (!mailbox.has_work(), false);
        mailbox.armed
    }

    fn disarm(&mut self) {
        self.network.lock().mailboxes[self.me].armed = false;
    }

    fn wait_source(&self) -> io::Result<Box<dyn WaitSource>> {
        Ok(Box::new(Doorbell(self.network.clone(), self.me)))
    }

    fn add_peer(&mut self, address: PeerAddress) -> io::Result<Peer> {
        self.dynamic_peers.push(address.name as Peer);
        Ok(self.job.len() + self.dynamic_peers.len() - 1)
    }

    fn peer_state(&self, peer: Peer) -> PeerState {
        let (peer, state) = (self.in_network(peer), self.network.lock());
        if state.mailboxes[self.me].closed.contains(&peer) {
            PeerState::Closed
        } else if [(peer, self.me), (self.me, peer)].iter().any(|pair| state.links.contains_key(pair)) {
            PeerState::Open
        } else {
            PeerState::Unused
        }
    }

    fn close(&mut self, peer: Peer) {
        let (me, peer) = (self.me, self.in_network(peer));
        let State { links, mailboxes, .. } = &mut *self.network.lock();
        for (from, to) in [(me, peer), (peer, me)] {
            let flow = links.get_mut(&(from, to)).map(|link| std::mem::replace(&mut link.flow, Flow::Free));
            mailboxes[from].resumable -= usize::from(flow == Some(Flow::Resumable));
        }
        mailboxes[me].senders.retain(|&sender| sender != peer);
        mailboxes[me].closing.retain(|&other| other != peer);
        if mailboxes[me].closed.insert(peer) && !mailboxes[peer].closed.contains(&me) {
            mailboxes[peer].closing.push(me);
            self.network.wake(mailboxes, peer);
        }
    }
}
