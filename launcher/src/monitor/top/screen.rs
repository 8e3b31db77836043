//! The terminal, while `lull top` has all of it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{
    self, Clear, ClearType, DisableLineWrap, EnableLineWrap, EnterAlternateScreen, LeaveAlternateScreen,
};
use crossterm::{execute, queue};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// A wait for a key cannot include signals, so it is cut into pieces this long.
const SIGNAL_DELAY: Duration = Duration::from_millis(100);

pub enum Key {
    Quit,
    Scroll(isize),
    Letter(char),
    Enter,
    Erase,
    Escape,
}

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    /// Those that would end the process without that.
    signals: SignalFd,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        signals.thread_block()?;
        let screen = Self { signals: SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK)? };
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen, Hide, DisableLineWrap)?;
        Ok(screen)
    }

    /// Columns and rows.
    fn size(&self) -> (u16, u16) {
        let known = terminal::window_size().ok().filter(|size| size.rows > 0);
        known.map_or((80, 24), |size| (size.columns, size.rows))
    }

    pub fn height(&self) -> usize {
        self.size().1.into()
    }

    /// Replaces what is shown. The second line is the titles.
    pub fn show(&mut self, lines: &[String]) -> io::Result<()> {
        let (width, mut out) = (self.size().0.into(), io::stdout().lock());
        for (row, line) in (0..).zip(lines) {
            let line: String = line.chars().take(width).collect();
            let line = if row == 1 { format!("{line:width$}").reverse() } else { line.stylize() };
            queue!(out, MoveTo(0, row), Clear(ClearType::CurrentLine), Print(line))?;
        }
        queue!(out, Clear(ClearType::FromCursorDown))?;
        out.flush()
    }

    /// `None` if the time runs out first.
    pub fn next_key(&mut self, limit: Duration) -> Result<Option<Key>> {
        let began = Instant::now();
        while !event::poll(SIGNAL_DELAY)? {
            if self.signals.read_signal()?.is_some() {
                return Ok(Some(Key::Quit));
            }
            if began.elapsed() >= limit {
                return Ok(None);
            }
        }
        // Whatever else happened, such as a change of size, only redraws.
        let Event::Key(KeyEvent { code, modifiers, .. }) = event::read()? else {
            return Ok(Some(Key::Scroll(0)));
        };
        let page = self.height() as isize / 2;
        Ok(Some(match (code, modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('c' | 'd'), true) => Key::Quit,
            (KeyCode::Up, _) => Key::Scroll(-1),
            (KeyCode::Down, _) => Key::Scroll(1),
            (KeyCode::PageUp, _) => Key::Scroll(-page),
            (KeyCode::PageDown, _) => Key::Scroll(page),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => Key::Enter,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => Key::Erase,
            (KeyCode::Esc, _) => Key::Escape,
            (KeyCode::Char(letter), false) => Key::Letter(letter),
            _ => Key::Scroll(0),
        }))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A terminal that has gone needs nothing.
        let _ = execute!(io::stdout(), EnableLineWrap, Show, LeaveAlternateScreen);
        let _ = terminal::disable_raw_mode();
    }
}
