//! The dynamic peers that this process has been introduced to.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use lull_tcp_transport::{KeyPair, Listener, Options};
use lull_transport::{Peer, PeerAddress};
use parking_lot::Mutex;

use crate::config::settings::Settings;
use crate::net::{Connection, ConnectionRef, JobInfo};
use crate::p2p::Group;
use crate::progress::ProgressEngine;
use crate::{Result, fail};

/// All that a process of another job needs to know to reach this one. None of it is secret. Texts are
/// padded with zeros.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BusinessCard {
    job: u64,
    rank: u32,
    /// The number of its host within its job.
    host: u32,
    /// Tells the process from all others, and from itself before it last finalized.
    name: u64,
    public_key: [u8; 32],
    host_name: [u8; 64],
    /// Empty if the process could not listen.
    address_text: [u8; 399],
    /// 1 if it listens beyond loopback.
    is_outward: u8,
}

fn padded<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}

fn unpadded(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

impl BusinessCard {
    fn address(&self) -> PeerAddress {
        PeerAddress {
            name: self.name,
            public_key: self.public_key,
            business_card: unpadded(&self.address_text),
        }
    }

    fn description(&self) -> String {
        format!("rank {} of another job, on {}", self.rank, unpadded(&self.host_name))
    }

    /// Fails unless every one of these processes listens.
    pub fn check_listening<'a>(mut all: impl Iterator<Item = &'a Self>) -> Result<()> {
        let Some(deaf) = all.find(|card| card.address_text[0] == 0) else { return Ok(()) };
        fail!(Other, "rank {} on {} could not listen for other jobs", deaf.rank, unpadded(&deaf.host_name))
    }

    /// Whether some of these processes listen on loopback only, though others may be on another host.
    pub fn are_out_of_reach<'a>(mut all: impl Iterator<Item = &'a Self> + Clone) -> bool {
        let inward = all.clone().find(|card| card.is_outward == 0);
        inward.is_some_and(|inward| all.any(|it| it.is_outward != 0 || it.host_name != inward.host_name))
    }
}

struct Entry {
    card: BusinessCard,
    host: u32,
    connection: Connection,
}

#[derive(Default)]
struct Entries {
    /// This process's, once it listens for dynamic peers.
    own: Option<BusinessCard>,
    dynamic_peers: Vec<Entry>,
    /// By name.
    peers: HashMap<u64, Peer>,
    /// By job and the host's number there. Jobs share no memory, so they count as sharing no host.
    hosts: HashMap<(u64, u32), u32>,
}

/// The peers of other jobs, and how this process listens for them.
pub struct PeerTable {
    progress: &'static ProgressEngine,
    job: &'static JobInfo,
    network: Options,
    /// Whether other jobs of the application are on other hosts.
    is_spread: AtomicBool,
    is_in_use: AtomicBool,
    entries: Mutex<Entries>,
}

impl PeerTable {
    pub(super) fn new(progress: &'static ProgressEngine, settings: &Settings) -> Self {
        let (job, network, (is_in_use, entries)) =
            (progress.job(), settings.network.clone(), Default::default());
        Self { progress, job, network, is_spread: false.into(), is_in_use, entries }
    }

    /// Whether this process has ever had to do with another job.
    pub fn is_dynamic(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    /// Notes that the application has processes on several hosts, so that this one's next business card reaches them.
    pub fn spread(&self) {
        self.is_spread.store(true, Relaxed);
    }

    /// Whether the application has processes on several hosts. Until then nothing listens beyond loopback.
    fn is_spread(&self) -> bool {
        if !self.job.is_mapped {
            self.progress.await_wire_up();
        }
        self.is_spread.load(Relaxed) || self.job.placement().is_spread
    }

    /// How to listen for other jobs.
    pub fn listening(&self) -> Options {
        self.is_in_use.store(true, Relaxed);
        Options { loopback_only: !self.is_spread(), ..self.network.clone() }
    }

    /// Makes this process a stranger to all that it has met.
    pub fn forget(&self) {
        let mut entries = self.entries.lock();
        entries.own = None;
        entries.peers.clear();
    }

    fn dynamic_peer<T>(&self, peer: Peer, read: impl FnOnce(&Entry) -> T) -> T {
        read(&self.entries.lock().dynamic_peers[peer - self.job.size])
    }

    /// The peer's job and its rank there, on which all processes agree.
    pub fn name_of(&self, peer: Peer) -> (u64, u32) {
        if !self.job.is_dynamic_peer(peer) {
            return (self.progress.job_id(), peer as u32);
        }
        self.dynamic_peer(peer, |dynamic_peer| (dynamic_peer.card.job, dynamic_peer.card.rank))
    }

    pub fn host_of_dynamic_peer(&self, peer: Peer) -> u32 {
        self.dynamic_peer(peer, |dynamic_peer| dynamic_peer.host)
    }

    /// What the communicator with this context and these groups must hold.
    pub fn connection_refs(
        &self,
        context: u64,
        group: &Group,
        remote: Option<&Group>,
    ) -> Box<[ConnectionRef]> {
        if !self.is_dynamic() {
            return Box::default();
        }
        let peers = group.peers().chain(remote.into_iter().flat_map(Group::peers));
        let senders = Arc::new(remote.unwrap_or(group).clone());
        let references: Box<[ConnectionRef]> = peers
            .filter(|&peer| self.job.is_dynamic_peer(peer))
            .map(|peer| self.dynamic_peer(peer, |dynamic_peer| dynamic_peer.connection.bind(senders.clone())))
            .collect();
        if !references.is_empty() {
            self.progress
                .with(|p2p| p2p.transport.dynamic_peers_mut().map(|it| it.register(context, &senders)));
        }
        references
    }

    /// The connections to the processes of the peer's job that this one has met.
    pub fn connections_to_job_of(&self, peer: Peer) -> Vec<Connection> {
        let job = self.name_of(peer).0;
        let entries = self.entries.lock();
        entries
            .dynamic_peers
            .iter()
            .filter(|dynamic_peer| dynamic_peer.card.job == job)
            .map(|it| it.connection.clone())
            .collect()
    }

    /// Listens for dynamic peers from now on. If that fails, the business card says so to those who get it.
    pub fn business_card(&self) -> (BusinessCard, io::Result<()>) {
        // This may wait for the wire-up, which must add the job's own network first.
        let job = self.progress.job_id();
        let own = &mut self.entries.lock().own;
        let mut card = own.unwrap_or_else(|| BusinessCard {
            job,
            rank: self.job.rank as u32,
            host: self.job.placement().hosts[self.job.rank],
            host_name: padded(&crate::sys::host_name()),
            ..BusinessCard::zeroed()
        });
        let is_outward = self.is_spread().into();
        if own.is_some() && card.is_outward == is_outward {
            return (card, Ok(()));
        }
        let keys = own.is_none().then(|| {
            let keys = KeyPair::generate()?;
            (card.name, card.public_key) = (getrandom::u64()?, keys.public_key());
            Ok(keys)
        });
        match keys.transpose().and_then(|keys| self.listen(card.name, keys)) {
            Ok(address_text) => {
                card.address_text =
                    padded(lull_tcp_transport::shortened(&address_text, card.address_text.len()));
                (*own.insert(BusinessCard { is_outward, ..card }), Ok(()))
            }
            Err(error) => (BusinessCard { address_text: padded(""), ..card }, Err(error)),
        }
    }

    /// Gives the business card of a listener that dynamic peers can reach, which may be the job's own. Only the first
    /// call brings keys.
    fn listen(&self, name: u64, keys: Option<KeyPair>) -> io::Result<String> {
        lull_shm_transport::fd_passing::check_can_use_sockets()?;
        let options = self.listening();
        // A listener of their own can be closed when this process finalises, but a range may have no port to spare.
        let placement = self.job.placement();
        let would_do =
            keys.is_some() && placement.has_network && options.loopback_only != placement.is_spread;
        let has_one = would_do && options.ports.is_some();
        let listener = (!has_one).then(|| Listener::bind(&options)).transpose()?;
        let identity = keys.map(|keys| (name, keys));
        let address_text = self.progress.with(|p2p| p2p.transport.listen(self.job.rank, listener, identity));
        // A thread that sleeps does not watch the sockets yet.
        self.progress.signal();
        address_text
    }

    /// The peer that a business card stands for, which becomes a dynamic peer if it is new. This process must be
    /// listening.
    pub fn introduce(&self, card: &BusinessCard) -> Peer {
        if card.job == self.progress.job_id() {
            return card.rank as Peer;
        }
        let Entries { own, dynamic_peers, peers, hosts } = &mut *self.entries.lock();
        *peers.entry(card.name).or_insert_with(|| {
            let fresh_host = u32::MAX - hosts.len() as u32;
            let (host, connection) =
                (*hosts.entry((card.job, card.host)).or_insert(fresh_host), Connection::default());
            let (own_name, who) = (own.map_or(0, |own| own.name), (card.rank, card.description()));
            self.progress.with(|p2p| p2p.add_dynamic_peer(own_name, card.address(), who, connection.clone()));
            dynamic_peers.push(Entry { card: *card, host, connection });
            self.job.size + dynamic_peers.len() - 1
        })
    }
}
