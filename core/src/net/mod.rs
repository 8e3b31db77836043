//! The way to other processes: finding them, routing packets to the transports, and what happens when they go.

mod abort;
pub(crate) mod bootstrap;
mod connection;
mod dynamic_peers;
mod exits;
mod knocks;
mod network;
mod overflow;
mod parting;
mod peer_loss;
mod remote_ranks;
mod router;
mod switched_source;
mod wait_set;
pub(crate) mod watchdog;

pub use abort::abort;
pub(crate) use abort::on_lost_link;
pub use bootstrap::{JobInfo, describe_network, is_launched, known_size};
pub(crate) use connection::{Connection, ConnectionRef, on_disconnect, report_disconnect};
pub(crate) use overflow::HostOverflow;
pub(crate) use router::Router;
pub(crate) use wait_set::{NetworkEvents, WaitSet};
