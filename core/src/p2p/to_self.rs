//! A rank's message to itself, which needs no transport if its receive is posted.

use lull_monitor::trace;
use lull_transport::Peer;

use super::matching::Envelope;
use super::{Incoming, Protocol, SendId};
use crate::datatype::Buffer;

impl Protocol {
    /// Copies the data straight into a posted receive, unless none accepts it or it would overtake another message.
    ///
    /// The envelope comes in registers, as for any queued send.
    ///
    /// # Safety
    /// `data` is readable.
    #[inline(never)]
    pub(super) unsafe fn send_to_self(
        &mut self,
        own: Peer,
        (context, source_and_tag): (u64, u64),
        data: &Buffer,
        code: u32,
    ) -> Option<SendId> {
        let (endpoint, envelope) = (&self.endpoints[own], Envelope::from_words(context, source_and_tag));
        let has_caught_up =
            endpoint.received == endpoint.sent && matches!(endpoint.incoming, Incoming::Nothing);
        // Only the long way is traced.
        let signature = endpoint.codes.signature(code).filter(|_| has_caught_up && !trace::is_on())?;
        let receive = self.posted.take(envelope)?;
        let number = self.next_number(own);
        self.endpoints[own].sent = number.wrapping_add(1);
        self.traffic.messages_sent += 1;
        self.traffic.bytes_sent += data.size() as u64;
        let bytes = self.pair(receive, own, envelope, signature, number, data.size());
        // SAFETY: the caller's promise, and the receive's buffer is valid and has room for that many bytes.
        unsafe { self.requests[receive].buffer.copy_from(&data.clone().truncated(bytes)) };
        self.advance(own, receive, bytes, bytes, None);
        Some(SendId { peer: own as u32, number })
    }
}
