//! A laboratory with one strategy, named by `NAME`, that shows itself by ending its rank with status 7.

use lull_mpi::{Wait, WaitAction};

fn main() -> std::process::ExitCode {
    let quit = |_: &Wait| -> WaitAction { std::process::exit(7) };
    lull_benches::Lab::new().strategy(std::env::var("NAME").unwrap_or_default(), quit).run()
}
