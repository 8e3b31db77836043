//! A progress bar, which only a terminal shows.

use std::io::{IsTerminal, Write};
use std::time::Instant;

const WIDTH: usize = 24;

pub struct ProgressBar {
    steps: usize,
    done: usize,
    began: Instant,
}

impl ProgressBar {
    pub fn new(steps: usize) -> Self {
        Self { steps, done: 0, began: Instant::now() }
    }

    /// Shows that the next step begins. Nothing is drawn while it runs, which would disturb it.
    pub fn begin(&mut self, what: &str) {
        let Self { steps, done, began } = *self;
        let left = (done > 0).then(|| began.elapsed().as_secs_f64() * (steps - done) as f64 / done as f64);
        let left = left.map(|seconds| format!(", {seconds:.0} s left")).unwrap_or_default();
        draw(&format!(
            "[{:-<WIDTH$}] {} of {steps}{left}: {what}",
            "#".repeat(WIDTH * done / steps),
            done + 1
        ));
        self.done += 1;
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        draw("");
    }
}

/// What to write before a line that takes the place of the bar.
pub fn clearing() -> &'static str {
    if std::io::stderr().is_terminal() { "\r\x1b[K" } else { "" }
}

fn draw(line: &str) {
    if std::io::stderr().is_terminal() {
        // Wrapping is off meanwhile, so that a narrow terminal gets one line too.
        let _only_decoration =
            std::io::stderr().write_all(format!("{}\x1b[?7l{line}\x1b[?7h", clearing()).as_bytes());
    }
}
