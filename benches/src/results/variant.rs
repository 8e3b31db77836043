//! One way to run.

use lull_monitor::reader::format::printable;

use crate::trial::Failure;

/// One way to run, and how its runs went.
#[derive(Clone, Default)]
pub struct Variant {
    /// As `lull run --wait` takes it, or the name of a strategy. None for a program on another MPI.
    pub wait: Option<String>,
    /// In microseconds.
    pub spin: Option<u64>,
    /// As `lull run --transport` takes it.
    pub transport: Option<String>,
    /// As `lull run --progress` takes it.
    pub progress: Option<String>,
    /// What the user wrote after `--variant`.
    pub words: Option<String>,
    /// Why each run that failed did.
    pub(crate) failures: Vec<String>,
    /// How many runs printed something else than those of the first variant.
    pub(crate) odd_outputs: usize,
}

impl Variant {
    /// Each way to wait on each transport in each progress mode. An empty list leaves that setting alone.
    pub fn grid(policies: &[Self], transports: &[String], progress: &[String]) -> Vec<Self> {
        let choices = |list: &[String]| match list {
            [] => vec![None],
            _ => crate::distinct(list.iter().cloned().map(Some)),
        };
        let mut grid = Vec::new();
        for transport in choices(transports) {
            for progress in choices(progress) {
                let place = |policy: &Self| Self {
                    transport: transport.clone(),
                    progress: progress.clone(),
                    ..policy.clone()
                };
                grid.extend(policies.iter().map(place));
            }
        }
        grid
    }

    /// The one that waits in this way, and sets nothing else.
    pub fn waiting(wait: impl ToString) -> Self {
        Self { wait: Some(wait.to_string()), ..Self::default() }
    }

    pub(crate) fn fail(&mut self, Failure { status, message }: &Failure) {
        self.failures.push(format!("status {status}: {message}"));
    }

    /// How it waits.
    pub(crate) fn policy(&self) -> String {
        match (self.words.as_ref(), self.spin, &self.wait) {
            (None, _, None) => "own MPI".into(),
            (None, Some(spin), _) => format!("spin={spin}"),
            (Some(text), ..) | (None, None, Some(text)) => printable(text),
        }
    }

    /// What the results call it.
    pub fn name(&self) -> String {
        let others = [&self.transport, &self.progress].into_iter().flatten();
        let others = others.filter(|it| *it != "auto" && self.words.is_none());
        others.fold(self.policy(), |name, other| format!("{name}/{other}"))
    }

    /// What a user would write to get it.
    pub(crate) fn setting(&self) -> String {
        let flags = [("wait", &self.wait), ("transport", &self.transport), ("progress", &self.progress)];
        let flags =
            flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", value.as_ref()?)));
        match (&self.words, &self.wait) {
            (Some(words), _) => printable(words),
            (None, None) => "--keep-mpi".into(),
            (None, Some(_)) => flags.collect::<Vec<_>>().join(" "),
        }
    }
}
