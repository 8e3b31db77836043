//! Ranks that exit.

use std::thread;

use lull_transport::conformance::{Fixture, Node};
use lull_transport::{Cursor, PeerState, Transport};

use crate::support::Rdma;

/// Rank 0 does `last` and ends. Gives rank 1 once it has seen that.
fn outlive(last: impl FnOnce(&mut Node<Rdma<false>>) + Send + 'static) -> Node<Rdma<false>> {
    let mut nodes =
        Rdma::<false>::connect(2).into_iter().enumerate().map(|(me, endpoint)| Node::new(me, endpoint));
    let (mut first, mut second) = (nodes.next().unwrap(), nodes.next().unwrap());
    let ending = thread::spawn(move || last(&mut first));
    while second.endpoint.peer_state(0) != PeerState::Closed {
        second.advance();
    }
    ending.join().unwrap();
    second
}

#[test]
fn what_was_flushed_arrives_before_the_end() {
    let node = outlive(|node| {
        (0..50).for_each(|index| node.send(1, index * 3000));
        node.flush(1);
    });
    assert_eq!(node.inbox.count(0), 50);
}

#[test]
fn a_sleeper_learns_that_its_peer_has_died() {
    let mut node = outlive(|node| node.send(1, 8));
    let frame = node.next_frame(0, 8);
    assert!(node.endpoint.send(0, frame.header(), &frame, &mut Cursor::default()).is_err());
}
