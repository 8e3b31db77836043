//! An endpoint with blocking calls, which sleeps whenever it can so that a lost wake-up is a hang.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::{Fixture, Frame, Inbox};
use crate::{Cursor, Payload, Peer, Transport, WaitSource, wait_for_any};

/// One peer of a test.
pub struct Node<F: Fixture> {
    /// Its number.
    pub me: Peer,
    /// Its transport.
    pub endpoint: F::Endpoint,
    /// What it has received.
    pub inbox: Inbox,
    sent: HashMap<Peer, usize>,
    source: Arc<dyn WaitSource>,
}

impl<F: Fixture> Node<F> {
    /// Wraps the unused endpoint of peer `me`.
    pub fn new(me: Peer, endpoint: F::Endpoint) -> Self {
        let source: Arc<dyn WaitSource> = endpoint.wait_source().expect("wait_source").into();
        if F::SLEEPS_ON_DESCRIPTOR {
            source.descriptor().expect("descriptor");
        }
        Self { me, endpoint, inbox: Inbox::default(), sent: HashMap::new(), source }
    }

    /// Gives the sleep that follows an arming, for any thread to call.
    pub fn sleeper(&self) -> impl FnOnce() -> bool + Send + use<F> {
        let source = self.source.clone();
        move || if F::SLEEPS_ON_DESCRIPTOR { wait_for_any([&*source], None) } else { source.wait(None) }
    }

    /// Polls until the transport agrees to sleep, and leaves it armed.
    pub fn arm(&mut self) {
        let is_armed = (0..1000).any(|_| !self.poll() && self.endpoint.arm());
        assert!(is_armed, "an idle endpoint keeps refusing to arm");
    }

    /// Waits until what it has sent to the peer is flushed.
    pub fn flush(&mut self, peer: Peer) {
        while !self.endpoint.is_flushed(peer) {
            thread::sleep(Duration::from_millis(1));
            self.poll();
        }
    }

    /// The frame that must go to the peer next.
    pub fn next_frame(&mut self, peer: Peer, size: usize) -> Frame {
        let sent = self.sent.entry(peer).or_default();
        *sent += 1;
        Frame { source: self.me, serial: *sent - 1, size }
    }

    /// How many frames it has made for the peer.
    pub fn sent(&self, peer: Peer) -> usize {
        self.sent.get(&peer).copied().unwrap_or(0)
    }

    /// Tries once to send a frame, and says whether all of it has gone.
    pub fn try_send(&mut self, peer: Peer, frame: Frame, cursor: &mut Cursor) -> bool {
        self.endpoint.send(peer, frame.header(), &frame, cursor).expect("send")
    }

    /// Sends a contiguous frame.
    pub fn send(&mut self, peer: Peer, size: usize) {
        let frame = self.next_frame(peer, size);
        self.finish(peer, frame, &frame.to_vec()[..], Cursor::default());
    }

    /// Sends a frame that is not contiguous.
    pub fn send_scattered(&mut self, peer: Peer, size: usize) {
        let frame = self.next_frame(peer, size);
        self.finish(peer, frame, &frame, Cursor::default());
    }

    /// Sends the rest of a frame.
    pub fn finish(
        &mut self,
        peer: Peer,
        frame: Frame,
        payload: &(impl Payload + ?Sized),
        mut cursor: Cursor,
    ) {
        while !self.endpoint.send(peer, frame.header(), payload, &mut cursor).expect("send") {
            self.advance();
        }
    }

    /// Waits until `count` frames in all have come from the peer.
    pub fn receive(&mut self, peer: Peer, count: usize) {
        while self.inbox.count(peer) < count {
            self.advance();
        }
    }

    /// Sends a frame each way, after which the link is open and empty.
    pub fn greet(&mut self, peer: Peer) {
        self.send(peer, 0);
        self.receive(peer, 1);
    }

    /// Polls once, and says whether anything moved.
    pub fn poll(&mut self) -> bool {
        self.endpoint.poll(&mut self.inbox).expect("poll")
    }

    /// Polls once and, if nothing moved, sleeps unless the transport refuses.
    pub fn advance(&mut self) {
        if !self.poll() {
            self.sleep();
        }
    }

    /// Sleeps until woken, or gives `false` if the transport refuses.
    pub fn sleep(&mut self) -> bool {
        let armed = self.endpoint.arm();
        if armed {
            self.sleeper()();
            self.endpoint.disarm();
        }
        armed
    }
}
