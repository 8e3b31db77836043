//! The tests that every transport must pass.
//!
//! Implement [`Fixture`] in a test file and call [`conformance_suite!`](crate::conformance_suite) with it.

pub mod cases;
mod frames;
mod node;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

pub use frames::{Frame, Inbox};
pub use node::Node;

use crate::Transport;

/// Far longer than any case takes on a loaded machine: only a hang reaches it.
const WATCHDOG: Duration = Duration::from_secs(120);

/// Makes the transport under test.
pub trait Fixture: 'static {
    /// One process's end.
    type Endpoint: Transport + Send + 'static;

    /// The ends of a job with `count` peers, in order. Each is then used on a thread of its own.
    fn connect(count: usize) -> Vec<Self::Endpoint>;

    /// Waits, with no time-out, until the armed endpoint is woken.
    fn sleep(endpoint: &mut Self::Endpoint);
}

/// Runs `body` for each of `count` peers at once, and fails if one panics or hangs.
///
/// No endpoint is dropped until all have finished.
pub fn run<F: Fixture>(count: usize, body: impl Fn(&mut Node<F>) + Clone + Send + 'static) {
    let (report, reports) = mpsc::channel();
    for (me, endpoint) in F::connect(count).into_iter().enumerate() {
        let (report, body) = (report.clone(), body.clone());
        thread::spawn(move || {
            let mut node = Node::new(me, endpoint);
            let outcome = catch_unwind(AssertUnwindSafe(|| body(&mut node)));
            // Nobody listens once another peer has failed.
            let _ = report.send((node, outcome));
        });
    }
    let mut finished = Vec::new();
    while finished.len() < count {
        match reports.recv_timeout(WATCHDOG) {
            Ok((node, Ok(()))) => finished.push(node),
            Ok((_, Err(panic))) => resume_unwind(panic),
            Err(_) => {
                let finished: Vec<_> = finished.iter().map(|node| node.me).collect();
                panic!("hung: of {count} peers only {finished:?} finished");
            }
        }
    }
}

/// Declares a test for each conformance case, given a type that implements [`Fixture`].
#[macro_export]
macro_rules! conformance_suite {
    ($fixture:ty) => {
        $crate::conformance_suite!(
            $fixture:
            frames_keep_their_order
            every_small_size_arrives
            large_sizes_arrive
            scattered_payloads_arrive
            payloads_land_in_place
            a_sated_sink_misses_nothing
            a_sent_frame_needs_no_further_call
            a_blocked_sender_sleeps_and_is_woken
            a_stalled_peer_blocks_no_other
            a_flood_starves_no_other_peer
            large_frames_cross
            an_idle_endpoint_arms
            arming_is_refused_while_a_frame_waits
            no_wake_up_is_lost
            all_talk_to_all
        );
    };
    ($fixture:ty: $($case:ident)+) => {
        $(
            #[test]
            fn $case() {
                $crate::conformance::cases::$case::<$fixture>();
            }
        )+
    };
}
