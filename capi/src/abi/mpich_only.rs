//! Constants that only MPICH's ABI has: its extensions, and what MPI has removed.

use super::*;

pub const MPIX_C_FLOAT16: MPI_Datatype = 0x4c00_0246;
pub const MPIX_BFLOAT16: MPI_Datatype = 0x4c00_024c;
pub const MPI_LB: MPI_Datatype = 0x4c00_0010;
pub const MPI_UB: MPI_Datatype = 0x4c00_0011;
pub const MPI_COMBINER_HVECTOR_INTEGER: c_int = 5;
pub const MPI_COMBINER_HINDEXED_INTEGER: c_int = 8;
pub const MPI_COMBINER_STRUCT_INTEGER: c_int = 11;
