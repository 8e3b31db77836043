//! How values and calls cross between a guest and the host.

mod carry;
mod function;
mod object;
mod table;
#[cfg(test)]
mod tests;

pub use carry::{Carry, Reader, Words};
pub use function::{Closure, Entry, Reply, Task, answer, call};
pub use object::Object;
pub use table::{PanicGuard, Served, Table};
