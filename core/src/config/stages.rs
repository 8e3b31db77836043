//! A way of waiting that is written as text, such as `poll:20us+yield:1ms+block`.

use std::fmt;
use std::time::Duration;

use lull_monitor::status_table::ModeWords;

use super::settings::nearest;

/// Each unit's nanoseconds and spellings, of which the first is printed.
const UNITS: [(u64, &[&str]); 4] = [
    (1_000_000_000, &["s", "sec"]),
    (1_000_000, &["ms", "msec"]),
    (1000, &["us", "µs", "μs", "usec"]),
    (1, &["ns", "nsec"]),
];
const LONGEST: Duration = Duration::from_secs(3600);

/// What a stage does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StageKind {
    Poll,
    Yield,
    Nap,
    Block,
}

const VERBS: [(StageKind, &str); 4] = [
    (StageKind::Poll, "poll"),
    (StageKind::Yield, "yield"),
    (StageKind::Nap, "nap"),
    (StageKind::Block, "block"),
];

/// One stage, and for how long it lasts.
#[derive(Clone, Copy)]
pub(crate) struct Stage {
    pub verb: StageKind,
    pub time: Option<Duration>,
}

/// A stage's word has one more than its verb in so many bits, below its nanoseconds.
const VERB_BITS: u32 = 8;

impl Stage {
    fn to_word(self) -> u64 {
        (self.time.unwrap_or_default().as_nanos() as u64) << VERB_BITS | (self.verb as u64 + 1)
    }

    fn from_word(word: u64) -> Option<Self> {
        let (verb, _) = *VERBS.get(((word % (1 << VERB_BITS)) as usize).checked_sub(1)?)?;
        Some(Self {
            verb,
            time: Some(Duration::from_nanos(word >> VERB_BITS)).filter(|time| !time.is_zero()),
        })
    }

    fn parse(text: &str, is_last: bool) -> Result<Self, String> {
        let (name, time) =
            text.split_once(':').map_or((text, None), |(name, time)| (name, Some(time.trim())));
        let name = name.trim();
        let Some(&(verb, name)) = VERBS.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)) else {
            return Err(match nearest(name, VERBS.map(|(_, name)| name)) {
                _ if name.is_empty() => "a stage is missing".into(),
                Some(meant) => format!("{name:?} is no stage (did you mean {meant}?)"),
                None => format!("{name:?} is no stage, as poll, yield, nap and block are"),
            });
        };
        let refuse =
            |time| format!("{time:?} is no time in ns, us, ms or s, from 0 to {}s", LONGEST.as_secs());
        let time = time.map(|time| parse_time(time).ok_or_else(|| refuse(time))).transpose()?;
        match (verb, time) {
            (_, None) if !is_last => Err(format!("{name} needs a time, or no later stage is reached")),
            (StageKind::Poll | StageKind::Yield, Some(_)) if is_last => Err(format!(
                "the last stage goes on for ever, so leave out the time of {name}, or add +block"
            )),
            (StageKind::Nap, None) | (_, Some(Duration::ZERO)) if is_last => {
                Err(format!("{name} needs a time above zero"))
            }
            _ => Ok(Self { verb, time }),
        }
    }
}

fn parse_time(text: &str) -> Option<Duration> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let (unit, number) = (text[number.len()..].to_lowercase(), number.trim_end().parse::<f64>().ok()?);
    let size = UNITS.iter().find(|(_, names)| names.contains(&&*unit) || unit.is_empty() && number == 0.0)?.0;
    let nanoseconds = number * size as f64;
    (0.0..=LONGEST.as_nanos() as f64)
        .contains(&nanoseconds)
        .then(|| Duration::from_nanos(nanoseconds.round() as u64))
}

/// The stages of a [`WaitMode`](super::WaitMode), which are made by parsing one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stages(ModeWords);

impl Stages {
    /// Whether the text is an attempt at stages, rather than at a mode's name.
    pub(super) fn are_meant_by(text: &str) -> bool {
        text.contains([':', '+']) || text.eq_ignore_ascii_case("nap")
    }

    pub(super) fn to_words(self) -> ModeWords {
        self.0
    }

    pub(super) fn from_words(words: ModeWords) -> Self {
        Self(words)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Stage> {
        self.0.iter().map_while(|&word| Stage::from_word(word))
    }

    /// The error names the fault alone.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut words, count) = (ModeWords::default(), text.split('+').count());
        if count > words.len() {
            return Err(format!("there may be at most {} stages", words.len()));
        }
        let stages = (1..).zip(text.split('+')).map(|(place, text)| Stage::parse(text, place == count));
        let mut stages = stages.collect::<Result<Vec<_>, _>>()?;
        // A script that tries a range of times may well begin at zero.
        stages.retain(|stage| stage.time != Some(Duration::ZERO));
        words.iter_mut().zip(stages).for_each(|(word, stage)| *word = stage.to_word());
        Ok(Self(words))
    }
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |Stage { verb, time }| {
            let (name, nanoseconds) = (VERBS[verb as usize].1, time.unwrap_or_default().as_nanos() as u64);
            match UNITS.iter().find(|&&(size, _)| time.is_some() && nanoseconds.is_multiple_of(size)) {
                Some((size, names)) => format!("{name}:{}{}", nanoseconds / size, names[0]),
                None => name.into(),
            }
        };
        f.pad(&self.iter().map(text).collect::<Vec<_>>().join("+"))
    }
}

impl fmt::Debug for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
