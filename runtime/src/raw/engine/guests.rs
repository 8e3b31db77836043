//! What the protocol needs for peers of other jobs, which come and go.

use lull_transport::{Header, Peer, Transport};

use super::flow::Limits;
use super::frame::Frame;
use super::{Engine, Partner};
use crate::raw::matching::Envelope;

/// Both ends must agree on these, whatever the settings of their jobs.
const LIMITS: Limits = Limits { eager: 64 << 10, window: 1 << 20 };

impl<T: Transport> Engine<T> {
    /// Adds a peer of another job to the end of the table.
    pub fn add_guest(&mut self) {
        self.protocol.partners.push(Partner::new((self.protocol.partners.len(), LIMITS)));
    }

    /// Tells a guest, after all that is queued for it, that this process is leaving.
    pub fn bid_farewell(&mut self, guest: Peer) {
        self.protocol.queue_notice(guest, Frame::Farewell);
        self.flush();
    }

    /// Whether the transport has taken every frame for the peer.
    pub fn has_flushed(&self, peer: Peer) -> bool {
        self.protocol.partners[peer].queue.is_empty()
    }
}

/// Whether the frame is the one of [`Engine::bid_farewell`].
pub fn is_farewell(header: Header) -> bool {
    Frame::decode(header) == Frame::Farewell
}

/// Whether the frame starts a message, as opposed to answering one.
pub fn is_message(header: Header) -> bool {
    matches!(Frame::decode(header), Frame::Eager(_) | Frame::EagerSync(..) | Frame::Offer(..))
}

/// The header with its envelope changed, if it has one.
pub fn readdress(header: Header, change: impl FnOnce(&mut Envelope)) -> Header {
    let mut frame = Frame::decode(header);
    if let Frame::Eager(envelope) | Frame::EagerSync(envelope, _) | Frame::Offer(envelope, _) = &mut frame {
        change(envelope);
    }
    Frame::signed(frame.encode(), Frame::signature(header))
}
