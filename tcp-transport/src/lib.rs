//! lull's transport between hosts: one framed TCP stream for each pair of ranks that talk.
//!
//! Bind a [`Listener`], publish its [business card](Listener::card), and make the [`TcpTransport`] from it. A
//! link is made when it is first used, and carries frames only once both ends have proved that they know the job's
//! secret. Processes of other jobs meet at a [`Port`], and prove their [`KeyPair`]s instead. Traffic is not encrypted.

mod acceptor;
mod business_card;
mod connection;
mod connector;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod identity;
mod interfaces;
mod knocks;
mod listener;
mod port;
mod socket;
mod timer;
mod token;
mod transport;

pub use business_card::shortened;
pub use identity::KeyPair;
pub use interfaces::Interfaces;
pub use listener::{Listener, Options, PortRange};
pub use port::Port;
pub use transport::{CardSource, TcpTransport};

/// What every rank of a job knows and nobody else does.
pub type Secret = [u8; 32];

/// Changes whenever the handshake or the framing does.
const WIRE_VERSION: u16 = 1;
