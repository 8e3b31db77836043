//! Links that end, and links that only seem to.

use std::time::Duration;

use crate::dialling::connections;
use crate::support::*;

/// Leaves rank 0 with a frame that rank 1, which is not stepped, has no room for.
pub fn stall(ranks: &mut [Rank]) {
    deliver(ranks, 8).unwrap();
    ranks[0].post(1, 48 << 20);
    ranks[0].offer().unwrap();
    assert!(ranks[0].unsent.is_some());
}

#[test]
fn a_close_between_frames_delivers_everything_and_fails_only_a_later_send() {
    let (mut ranks, _) = pair(&loopback());
    deliver(&mut ranks, 8).unwrap();
    for _ in 0..20 {
        ranks[0].post(1, 100);
        ranks[0].offer().unwrap();
    }
    ranks.remove(0);
    drive(&mut ranks, |ranks| connections(&ranks[0]) == 0).unwrap();
    assert_eq!(ranks[0].inbox.count(0), 21);
    ranks[0].post(0, 8);
    assert_eq!(ranks[0].offer().unwrap_err().to_string(), "cannot reach rank 0: the connection is closed");
}

#[test]
fn a_close_inside_a_frame_is_an_error() {
    let (mut ranks, _) = pair(&loopback());
    stall(&mut ranks);
    ranks.remove(0);
    let message = drive(&mut ranks, |_| false).unwrap_err().to_string();
    assert!(message.contains("rank 0: it closed the connection in the middle of a message"), "{message}");
}

#[test]
fn a_blocked_sender_learns_that_its_receiver_has_gone() {
    let (mut ranks, _) = pair(&loopback());
    stall(&mut ranks);
    ranks.pop();
    assert_eq!(drive(&mut ranks, |_| false).unwrap_err().peer, 1);
}

#[test]
fn a_receiver_that_does_not_read_is_not_a_cut_link() {
    let (mut ranks, _) = pair(&impatient());
    stall(&mut ranks);
    idle(&mut ranks[..1], Duration::from_secs(5));
    assert!(ranks[0].unsent.is_some());
    drive(&mut ranks, |ranks| ranks[1].inbox.count(0) == 2).unwrap();
}
