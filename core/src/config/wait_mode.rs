//! The ways in which a rank can wait.

use std::fmt;
use std::str::FromStr;

use lull_monitor::status_table::ModeWords;

use super::settings::nearest;
use super::stages::Stages;
use crate::{Error, fail};

const EXAMPLES: &str = "poll:20us+yield:1ms+block or poll:5us+nap:100us";

/// How a rank waits. It parses from, and prints as, the text that `--wait` takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WaitMode {
    /// Polls briefly, yields instead if its core is wanted, and then sleeps.
    #[default]
    Adaptive,
    /// Polls, and never gives up its core.
    Poll,
    /// Offers its core to others between polls, and never sleeps.
    Yield,
    /// Sleeps at once.
    Block,
    /// As `Adaptive`, but where waits recur with a steady length, it wakes just before the message is due, and polls.
    Predict,
    /// Goes through stages, as `"poll:20us+yield:1ms+block".parse()` gives them.
    Stages(Stages),
    /// Asks the rank's own strategy. A rank that has installed none takes this for `Adaptive`.
    Custom,
}

impl WaitMode {
    /// Every mode that `--wait` takes by name.
    pub const ALL: &[Self] = &[Self::Adaptive, Self::Poll, Self::Yield, Self::Block, Self::Predict];

    /// As a status table holds it. Stages never begin with a zero.
    #[doc(hidden)]
    pub fn to_words(self) -> ModeWords {
        if let Self::Stages(stages) = self {
            return stages.to_words();
        }
        let mut words = ModeWords::default();
        words[1] = Self::ALL.iter().position(|&mode| mode == self).unwrap_or(Self::ALL.len()) as u64;
        words
    }

    #[doc(hidden)]
    pub fn from_words(words: ModeWords) -> Self {
        match words[0] {
            0 => Self::ALL.get(words[1] as usize).copied().unwrap_or(Self::Custom),
            _ => Self::Stages(Stages::from_words(words)),
        }
    }
}

impl fmt::Display for WaitMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Adaptive => "adaptive",
            Self::Poll => "poll",
            Self::Yield => "yield",
            Self::Block => "block",
            Self::Predict => "predict",
            Self::Stages(stages) => return stages.fmt(f),
            Self::Custom => "custom",
        })
    }
}

impl FromStr for WaitMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        let named = |text: &str| Self::ALL.iter().find(|mode| mode.to_string().eq_ignore_ascii_case(text));
        if let Some(&mode) = named(text) {
            return Ok(mode);
        }
        let names: Vec<_> = Self::ALL.iter().map(Self::to_string).collect();
        let fault = match Stages::are_meant_by(text).then(|| Stages::parse(text)) {
            Some(Ok(stages)) => {
                return Ok(named(&stages.to_string()).copied().unwrap_or(Self::Stages(stages)));
            }
            Some(Err(fault)) => Some(format!(": {fault}")),
            None => {
                nearest(text, names.iter().map(String::as_str)).map(|it| format!(" (did you mean {it}?)"))
            }
        };
        let (fault, names) = (fault.unwrap_or_default(), names.join(", "));
        fail!(Arg, "{text:?} is no wait mode{fault}; use {names}, or stages such as {EXAMPLES}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mode_survives_the_status_table() {
        let others = [WaitMode::Custom, "poll:5us+nap:100us".parse().unwrap()];
        for &mode in WaitMode::ALL.iter().chain(&others) {
            assert_eq!(WaitMode::from_words(mode.to_words()), mode);
        }
    }

    #[test]
    fn stages_print_in_one_spelling_that_parses_to_the_same() {
        for (typed, printed) in [
            ("poll:20us+yield:1ms+block", "poll:20us+yield:1ms+block"),
            (" Poll : 20 µs + NAP:0.1ms\r\n", "poll:20us+nap:100us"),
            ("poll:1500μs+nap:1e3ns+block:2.5sec", "poll:1500us+nap:1us+block:2500ms"),
            ("yield:1ns+poll", "yield:1ns+poll"),
            ("nap:3600s", "nap:3600s"),
            ("poll:0us+yield:0+block", "block"),
        ] {
            let mode: WaitMode = typed.parse().unwrap();
            assert_eq!((mode.to_string(), printed.parse().ok()), (printed.into(), Some(mode)));
        }
        assert_eq!("poll:0us+block".parse().ok(), Some(WaitMode::Block));
    }

    #[test]
    fn bad_text_is_told_its_fault_and_the_form() {
        let too_many = "poll:1us+".repeat(8) + "block";
        for (text, fault) in [
            ("", "no wait mode"),
            ("custom", "no wait mode"),
            ("predcit", "did you mean predict?"),
            ("poll:20+block", "no time"),
            ("poll:-1us+block", "no time"),
            ("poll:1,5us+block", "no time"),
            ("poll:+block", "no time"),
            ("nap:1e99s", "no time"),
            ("nap:NaNs", "no time"),
            ("poll+block", "poll needs a time"),
            ("block+poll:1us", "block needs a time"),
            ("nap", "nap needs a time"),
            ("poll:1us+nap:0us", "nap needs a time"),
            ("poll:20us", "goes on for ever"),
            ("poll:20us+yeild:1ms+block", "did you mean yield?"),
            ("poll:20us+adaptive", "no stage"),
            ("poll:20us+", "a stage is missing"),
            (&too_many, "at most 8"),
        ] {
            let error = text.parse::<WaitMode>().unwrap_err().to_string();
            assert!(error.contains(fault) && error.contains("poll:20us+yield:1ms+block"), "{error}");
        }
    }
}
