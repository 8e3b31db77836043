//! The conformance suite, once for each way of sleeping, and on a host with many ranks.
#![cfg(not(loom))]

use std::sync::Arc;

use lull_shm_transport::{Segment, ShmTransport};
use lull_transport::conformance::Fixture;

fn join_all(count: usize) -> Vec<ShmTransport> {
    let segment = Arc::new(Segment::create(count).unwrap());
    (0..count).map(|rank| ShmTransport::join(segment.clone(), rank, (0..count).collect()).unwrap()).collect()
}

mod on_the_futex {
    use super::*;

    struct Futex;

    impl Fixture for Futex {
        type Endpoint = ShmTransport;

        fn connect(count: usize) -> Vec<ShmTransport> {
            join_all(count)
        }
    }

    lull_transport::conformance_suite!(Futex);
}

mod on_the_descriptor {
    use super::*;

    struct Descriptor;

    impl Fixture for Descriptor {
        type Endpoint = ShmTransport;

        const SLEEPS_ON_DESCRIPTOR: bool = true;

        fn connect(count: usize) -> Vec<ShmTransport> {
            join_all(count)
        }
    }

    lull_transport::conformance_suite!(Descriptor);
}

/// The ranks are a few of so many that their pairs begin with letters.
mod on_a_full_host {
    use super::*;

    struct FullHost;

    impl Fixture for FullHost {
        type Endpoint = ShmTransport;

        fn connect(count: usize) -> Vec<ShmTransport> {
            join_all(count.max(40)).into_iter().take(count).collect()
        }
    }

    lull_transport::conformance_suite!(FullHost);
}

#[test]
fn a_place_is_taken_once() {
    let segment = Arc::new(Segment::create(2).unwrap());
    let join = |rank| ShmTransport::join(segment.clone(), rank, vec![0, 1]).is_ok();
    assert_eq!([join(1), join(1), join(2), join(0)], [true, false, false, true]);
}
