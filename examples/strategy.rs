//! Defines a way to wait, and plots it beside the built-in ones:
//! `cargo run --release -p lull-examples --example strategy -- --html strategy.html`.
//! It takes the flags of `lull bench`.

use std::process::ExitCode;
use std::time::Duration;

use lull_benches::Lab;
use lull_mpi::{Wait, WaitAction, WaitEnd, WaitStrategy};

const SHORT: Duration = Duration::from_micros(5);
const LONG: Duration = Duration::from_micros(200);

/// Bets that messages come in bursts, and polls through the gaps of one. After two long waits in a row, it stops
/// betting until a wait is short again.
#[derive(Default)]
struct Bursts {
    long_waits_in_a_row: u32,
}

impl WaitStrategy for Bursts {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        let patience = if self.long_waits_in_a_row < 2 { LONG } else { SHORT };
        if wait.elapsed < patience { WaitAction::Poll } else { WaitAction::Block(None) }
    }

    fn ended(&mut self, wait: &Wait, _: WaitEnd) {
        self.long_waits_in_a_row =
            if wait.elapsed < LONG { 0 } else { self.long_waits_in_a_row.saturating_add(1) };
    }
}

fn main() -> ExitCode {
    Lab::new().strategy("bursts", Bursts::default()).run()
}
