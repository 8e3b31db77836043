//! Whether this process is connected to one of another job.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crate::p2p::Group;

static ON_DISCONNECT: OnceLock<Box<dyn Fn() + Send + Sync>> = OnceLock::new();

/// Has `handler` called whenever a connection may have ceased to hold. Only the first handler counts.
pub fn on_disconnect(handler: impl Fn() + Send + Sync + 'static) {
    ON_DISCONNECT.get_or_init(|| Box::new(handler));
}

/// Calls that handler.
pub fn report_disconnect() {
    ON_DISCONNECT.get().into_iter().for_each(|handler| handler());
}

/// The connection to one dynamic peer. Clones are the same connection.
#[derive(Clone, Default)]
pub struct Connection(Arc<State>);

#[derive(Default)]
struct State {
    /// How many communicators with the dynamic peer are neither freed nor disconnected.
    communicators: AtomicUsize,
    /// Whether one has been made since one was last disconnected. Freeing does not disconnect.
    awaits_disconnect: AtomicBool,
}

impl Connection {
    /// The share of a new communicator, in which these `senders` can send to this process.
    pub fn bind(&self, senders: Arc<Group>) -> ConnectionRef {
        self.0.communicators.fetch_add(1, SeqCst);
        self.0.awaits_disconnect.store(true, SeqCst);
        ConnectionRef {
            connection: self.clone(),
            is_loose: false.into(),
            is_deserted: false.into(),
            _senders: senders,
        }
    }

    /// Whether the two processes are connected.
    pub fn is_connected(&self) -> bool {
        self.0.awaits_disconnect.load(SeqCst) || self.0.communicators.load(SeqCst) > 0
    }
}

/// One communicator's share of a [`Connection`].
pub struct ConnectionRef {
    connection: Connection,
    is_loose: AtomicBool,
    /// On a communicator's first reference: whether a collective has failed because some member has left.
    pub is_deserted: AtomicBool,
    /// Keeps the communicator [registered](super::dynamic_peers::DynamicPeers::register).
    _senders: Arc<Group>,
}

impl ConnectionRef {
    /// Notes that the communicator is disconnected.
    pub fn disconnect(&self) {
        self.connection.0.awaits_disconnect.store(false, SeqCst);
        self.let_go();
    }

    /// Says whether it held until now.
    fn let_go(&self) -> bool {
        let held = !self.is_loose.swap(true, SeqCst);
        self.connection.0.communicators.fetch_sub(held.into(), SeqCst);
        held
    }
}

impl Drop for ConnectionRef {
    fn drop(&mut self) {
        if self.let_go() && !self.connection.is_connected() {
            report_disconnect();
        }
    }
}
