//! The transport over the provider that `FI_PROVIDER` names, or else over the best that this host has on loopback.

mod endings;
mod remote;
mod support;

mod sleeping {
    lull_transport::conformance_suite!(super::support::Rdma<false>, dynamic);
}

mod napping {
    lull_transport::conformance_suite!(
        super::support::Rdma<true>, cases:
        a_blocked_sender_sleeps_and_is_woken
        a_sleeper_is_woken_while_another_thread_has_the_transport
        large_frames_cross
    );
}
