//! What an epoll event is about.

#![forbid(unsafe_code)]

use lull_transport::Peer;

/// The owner of a descriptor. An event may outlive its descriptor, so every handler bears spurious ones.
#[derive(Clone, Copy)]
pub enum Token {
    /// The link to a peer, or any attempt to call it.
    Peer(Peer),
    /// An accepted connection that has not finished its handshake.
    Caller(usize),
    /// A listening socket.
    Listener(usize),
    Timer,
    /// Any knock that has yet to land.
    Knock,
}

impl From<Token> for mio::Token {
    fn from(token: Token) -> Self {
        Self(match token {
            Token::Peer(peer) => peer << 2,
            Token::Caller(serial) => serial << 2 | 1,
            Token::Listener(index) => index << 2 | 2,
            Token::Timer => 3,
            Token::Knock => 7,
        })
    }
}

impl From<mio::Token> for Token {
    fn from(mio::Token(token): mio::Token) -> Self {
        match token & 3 {
            0 => Self::Peer(token >> 2),
            1 => Self::Caller(token >> 2),
            2 => Self::Listener(token >> 2),
            _ if token == 3 => Self::Timer,
            _ => Self::Knock,
        }
    }
}
