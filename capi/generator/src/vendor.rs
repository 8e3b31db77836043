//! The extensions that the binding libraries of MPICH and Intel MPI import and lull does not offer. Each is exported, and raises an error.

/// Their names, after `MPIX_`.
pub const REFUSED: &str = "
    Comm_agree Comm_failure_ack Comm_failure_get_acked Comm_get_failed Comm_revoke Comm_shrink
    Allreduce_enqueue Allreduce_enqueue_c Irecv_enqueue Irecv_enqueue_c Isend_enqueue Isend_enqueue_c
    Recv_enqueue Recv_enqueue_c Send_enqueue Send_enqueue_c Wait_enqueue Waitall_enqueue
    Comm_get_stream Stream_comm_create Stream_comm_create_multiplex Stream_create Stream_free Stream_progress
    Stream_irecv Stream_irecv_c Stream_isend Stream_isend_c Stream_recv Stream_recv_c Stream_send Stream_send_c
    Comm_test_threadcomm Threadcomm_finish Threadcomm_free Threadcomm_init Threadcomm_start
    Start_progress_thread Stop_progress_thread Info_set_hex Request_is_complete
    Get_notify Get_notify_c Put_notify Put_notify_c
    Win_create_notify Win_free_notify Win_get_notify Win_get_notify_request Win_set_notify
";
