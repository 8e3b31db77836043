//! Merging the output of many ranks into one stream of whole lines. No I/O and no clock of its own.
//!
//! The start of a line is held back until the rest arrives. If it stays unfinished it may be a prompt, so it
//! is shown, and its source then has the floor: others wait for the line's end, but only for a while.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::wire::{Rank, Stream};

/// How long the start of a line waits before it is taken for a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(100);
/// How long others wait for an unfinished line before it is broken.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most that one source's unfinished line, or all waiting lines together, may hold back.
const MAX_HELD: usize = 16 << 20;
/// C and Python write to a pipe in multiples of this, wherever the lines happen to end.
const STDIO_BLOCK: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Rank(Rank, Stream),
    Launcher,
}

/// Appends what a line of this rank and stream begins with.
pub type Tag = Rc<dyn Fn(Rank, Stream, &mut Vec<u8>)>;

#[derive(Default)]
struct Unfinished {
    text: Vec<u8>,
    /// Bytes since the source last paused at the end of a line.
    burst: usize,
    /// When it began, if it may be a prompt.
    since: Option<Instant>,
}

#[derive(Default)]
pub struct Lines {
    tag: Option<Tag>,
    unfinished: HashMap<Source, Unfinished>,
    prompts: BTreeSet<(Instant, Source)>,
    /// The source whose unfinished line is showing.
    floor: Option<Source>,
    waiting: Vec<(Source, Vec<u8>)>,
    waiting_bytes: usize,
    waiting_since: Option<Instant>,
    /// The last byte given out was not a newline.
    mid_line: bool,
    ready: Vec<u8>,
}

impl Lines {
    pub fn new(tag: Option<Tag>) -> Self {
        Self { tag, ..Self::default() }
    }

    /// What can be written now.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.ready)
    }

    pub fn at_line_start(&self) -> bool {
        !self.mid_line
    }

    /// Takes a piece of a stream, which an empty one ends.
    pub fn accept(&mut self, source: Source, bytes: &[u8], now: Instant) {
        if bytes.is_empty() { self.end(source, now) } else { self.push(source, bytes, now) }
    }

    pub fn push(&mut self, source: Source, mut bytes: &[u8], now: Instant) {
        let mut line = self.remove(source);
        line.burst = if bytes.ends_with(b"\n") { 0 } else { line.burst.wrapping_add(bytes.len()) };
        if self.floor == Some(source) {
            let end = bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |end| end + 1);
            self.emit(&bytes[..end]);
            bytes = &bytes[end..];
            if !self.mid_line {
                self.free_floor();
            }
        }
        if let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') {
            line.text.extend_from_slice(&bytes[..=end]);
            self.submit(source, std::mem::take(&mut line.text), now);
            (bytes, line.since) = (&bytes[end + 1..], None);
        }
        line.text.extend_from_slice(bytes);
        if line.text.len() > MAX_HELD {
            self.give_floor(source, &std::mem::take(&mut line.text));
        }
        // A full stdio buffer is no prompt: its line ends whenever the next buffer is full.
        let may_be_prompt = !line.text.is_empty() && !line.burst.is_multiple_of(STDIO_BLOCK);
        line.since = may_be_prompt.then(|| line.since.unwrap_or(now));
        self.prompts.extend(line.since.map(|since| (since, source)));
        if line.burst > 0 {
            self.unfinished.insert(source, line);
        }
    }

    /// The source has closed its stream. Its last line gets a newline only if another line follows.
    pub fn end(&mut self, source: Source, now: Instant) {
        if self.floor == Some(source) {
            self.free_floor();
        }
        let text = self.remove(source).text;
        if !text.is_empty() {
            self.submit(source, text, now);
        }
    }

    /// Gives out all that is held.
    pub fn end_all(&mut self, now: Instant) {
        self.free_floor();
        let sources: BTreeSet<Source> = self.unfinished.keys().copied().collect();
        sources.into_iter().for_each(|source| self.end(source, now));
    }

    /// When [`tick`](Self::tick) has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let prompt = self.prompts.first().map(|&(since, _)| since);
        match self.floor {
            None => prompt.map(|since| since + PROMPT_DELAY),
            Some(_) => prompt.into_iter().chain(self.waiting_since).min().map(|since| since + PATIENCE),
        }
    }

    pub fn tick(&mut self, now: Instant) {
        while self.deadline().is_some_and(|deadline| deadline <= now) {
            if self.floor.is_some() {
                self.free_floor();
            } else if let Some(&(_, source)) = self.prompts.first() {
                let line = self.remove(source);
                self.give_floor(source, &line.text);
            }
        }
    }

    fn remove(&mut self, source: Source) -> Unfinished {
        let line = self.unfinished.remove(&source).unwrap_or_default();
        line.since.map(|since| self.prompts.remove(&(since, source)));
        line
    }

    fn submit(&mut self, source: Source, text: Vec<u8>, now: Instant) {
        self.waiting_bytes += text.len() + size_of::<(Source, Vec<u8>)>();
        self.waiting.push((source, text));
        self.waiting_since.get_or_insert(now);
        if self.floor.is_none() || self.waiting_bytes > MAX_HELD || source == Source::Launcher {
            self.free_floor();
        }
    }

    fn give_floor(&mut self, source: Source, text: &[u8]) {
        self.free_floor();
        self.show(source, text);
        self.floor = Some(source);
    }

    fn free_floor(&mut self) {
        (self.floor, self.waiting_bytes, self.waiting_since) = (None, 0, None);
        for (source, text) in std::mem::take(&mut self.waiting) {
            self.show(source, &text);
        }
    }

    /// Shows text that begins a line.
    fn show(&mut self, source: Source, text: &[u8]) {
        if self.mid_line {
            self.emit(b"\n");
        }
        let (Some(tag), Source::Rank(rank, stream)) = (self.tag.clone(), source) else {
            return self.emit(text);
        };
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            tag(rank, stream, &mut self.ready);
            self.emit(line);
        }
    }

    fn emit(&mut self, bytes: &[u8]) {
        self.ready.extend_from_slice(bytes);
        self.mid_line = bytes.last().map_or(self.mid_line, |&last| last != b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Source = Source::Rank(0, Stream::Out);
    const B: Source = Source::Rank(1, Stream::Out);

    #[test]
    fn a_prompt_shows_and_others_wait_for_its_end() {
        let tag: Tag = Rc::new(|rank, _, text| text.extend(format!("[{rank}] ").bytes()));
        let (mut lines, now) = (Lines::new(Some(tag)), Instant::now());
        lines.push(A, b"one\nname? ", now);
        assert_eq!(lines.take(), b"[0] one\n");
        lines.tick(now + PROMPT_DELAY);
        lines.push(B, b"other\n", now + PROMPT_DELAY);
        assert_eq!(lines.take(), b"[0] name? ");
        lines.push(A, b"ok\nnext\n", now + PROMPT_DELAY);
        assert_eq!(lines.take(), b"ok\n[1] other\n[0] next\n");
        assert_eq!(lines.deadline(), None);
    }

    #[test]
    fn a_line_that_never_ends_is_broken_for_others() {
        let (mut lines, now) = (Lines::new(None), Instant::now());
        lines.push(A, b"name? ", now);
        lines.tick(now + PROMPT_DELAY);
        lines.push(B, b"other\n", now + PROMPT_DELAY);
        lines.tick(lines.deadline().unwrap());
        assert_eq!(lines.take(), b"name? \nother\n");
    }

    #[test]
    fn a_full_stdio_buffer_waits_for_the_rest_of_its_line() {
        let (mut lines, now) = (Lines::new(None), Instant::now());
        lines.push(A, &[b"first\n", &[b'x'; STDIO_BLOCK - 6][..]].concat(), now);
        assert_eq!((lines.take(), lines.deadline()), (b"first\n".to_vec(), None));
    }

    #[test]
    fn one_source_passes_through_unchanged_however_it_is_cut() {
        let text = b"a\n\nbc\0\xff\r\nno end";
        for (piece, pause) in (1..text.len()).flat_map(|piece| [(piece, Duration::ZERO), (piece, PATIENCE)]) {
            let (mut lines, mut now) = (Lines::new(None), Instant::now());
            for bytes in text.chunks(piece) {
                lines.push(A, bytes, now);
                now += pause;
                lines.tick(now);
            }
            lines.end(A, now);
            assert_eq!(lines.take(), text);
        }
    }
}
