//! What an epoll event is about.

use lull_transport::Peer;
use mio::Token;

/// The owner of a descriptor. An event may outlive its descriptor, so every handler bears spurious ones.
#[derive(Clone, Copy)]
pub enum Source {
    /// The link to a peer, or any attempt to dial it.
    Peer(Peer),
    /// An accepted connection that has not finished its handshake.
    Guest(usize),
    /// A listening socket.
    Listener(usize),
    Alarm,
}

impl From<Source> for Token {
    fn from(source: Source) -> Self {
        Self(match source {
            Source::Peer(peer) => peer << 2,
            Source::Guest(serial) => serial << 2 | 1,
            Source::Listener(index) => index << 2 | 2,
            Source::Alarm => 3,
        })
    }
}

impl From<Token> for Source {
    fn from(Token(token): Token) -> Self {
        match token & 3 {
            0 => Self::Peer(token >> 2),
            1 => Self::Guest(token >> 2),
            2 => Self::Listener(token >> 2),
            _ => Self::Alarm,
        }
    }
}
