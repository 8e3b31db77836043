//! Who this process is, whom it lets in, and under which key.

use std::collections::HashMap;
use std::time::Duration;

use lull_transport::Peer;

use crate::Secret;

/// Keeps the names in passes apart from ranks.
const FOREIGN: u64 = 1 << 63;

/// What a process shows to those of other jobs. A link between two of them needs the secrets of both, and neither
/// job's own.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// Differs from that of every other process.
    pub name: u64,
    /// Known only to the process and to those that it was introduced to.
    pub secret: Secret,
}

/// What this rank brings to every handshake. Peers from `size` on belong to other jobs.
pub struct Identity {
    pub me: Peer,
    pub size: usize,
    pub link_timeout: Duration,
    secret: Secret,
    pub pass: Pass,
    foreigners: Vec<Pass>,
    peer_of_name: HashMap<u64, Peer>,
}

impl Identity {
    pub fn new(me: Peer, size: usize, secret: Secret, link_timeout: Duration) -> Self {
        let (pass, foreigners, peer_of_name) = Default::default();
        Self { me, size, link_timeout, secret, pass, foreigners, peer_of_name }
    }

    /// Makes the holder of `pass` the next peer.
    pub fn admit(&mut self, pass: Pass) {
        self.peer_of_name.insert(pass.name | FOREIGN, self.size + self.foreigners.len());
        self.foreigners.push(pass);
    }

    fn foreigner(&self, peer: Peer) -> Option<&Pass> {
        self.foreigners.get(peer.checked_sub(self.size)?)
    }

    /// What this rank and the peer call themselves when they talk.
    pub fn names(&self, peer: Peer) -> [u64; 2] {
        let foreign = self.foreigner(peer).map(|theirs| [self.pass.name | FOREIGN, theirs.name | FOREIGN]);
        foreign.unwrap_or([self.me as u64, peer as u64])
    }

    /// The peer that calls itself so, if it may call.
    pub fn peer_named(&self, name: u64) -> Option<Peer> {
        let rank = usize::try_from(name).ok().filter(|&rank| rank < self.size && rank != self.me);
        rank.or_else(|| self.peer_of_name.get(&name).copied())
    }

    /// The key of the link to a peer.
    pub fn key(&self, peer: Peer) -> Secret {
        let mixed = |theirs: &Pass| std::array::from_fn(|at| self.pass.secret[at] ^ theirs.secret[at]);
        self.foreigner(peer).map_or(self.secret, mixed)
    }
}
