//! Handles, and the objects behind them. Each is a [`Kind`](crate::param::Kind) of parameter.

mod datatype;
mod errhandler;
mod info;
mod keyval;
mod op;
mod shared;
mod table;

pub use datatype::*;
pub use errhandler::*;
pub use info::*;
pub use keyval::*;
pub use op::*;
pub use shared::*;
pub use table::*;
