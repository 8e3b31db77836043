//! Prints the parts that lull finds on a recorded machine: `layout SYSTEM CPU...`, with its `/sys/devices/system`.
//!
//! Each line has the name of a level and the CPUs of one part.

use lull_core::layout::{Layout, Level};

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let layout = Layout::read(arguments[1].as_ref(), arguments[2..].iter().map(|cpu| cpu.parse().unwrap()));
    for level in Level::all() {
        for part in layout.parts(level) {
            println!("{} {}", level.name(), part.iter().map(usize::to_string).collect::<Vec<_>>().join(" "));
        }
    }
}
