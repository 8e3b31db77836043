//! The procedures that C has no need of. They are here, and not in the modules, so that any linker command finds them.

use crate::{Address, export};

export! {
    lull_same_comm_ lull_same_datatype_ lull_same_errhandler_ lull_same_file_ lull_same_group_ lull_same_info_
    lull_same_message_ lull_same_op_ lull_same_request_ lull_same_session_ lull_same_win_;
    (left: &i32, right: &i32) -> i32 { (left == right).into() }
}

export! {
    lull_other_comm_ lull_other_datatype_ lull_other_errhandler_ lull_other_file_ lull_other_group_ lull_other_info_
    lull_other_message_ lull_other_op_ lull_other_request_ lull_other_session_ lull_other_win_;
    (left: &i32, right: &i32) -> i32 { (left != right).into() }
}

// The compiler must assume that this uses the buffer, which is all that it is for.
export! { mpi_f_sync_reg_ pmpi_f_sync_reg_; (_buf: Address) -> () {} }
