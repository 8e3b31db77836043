//! The launcher's own standard streams.
//!
//! They are shared with other processes and so stay in blocking mode. Threads, started when first needed, do
//! the waiting, so a reader that stalls delays neither signals nor heartbeats.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc as blocking;
use std::time::Duration;

use bytes::Bytes;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{LocalFlags, Termios, tcgetattr};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::Instant;

use super::files::{Files, OutputFile};
use super::lines::{Lines, Source, Tag};
use super::pattern::Facts;
use crate::cli::output::Streams;
use crate::wire::{Host, INPUT_WINDOW, Job, PIECE, Rank, Stream};

/// A shell that brings a running job to the foreground does not tell it, so it has to try again.
const BACKGROUND_RETRY: Duration = Duration::from_millis(200);
const ERASE_LINE: &str = "\r\x1b[K";

pub enum Event {
    /// A piece of standard input; empty at its end.
    Input(Bytes),
    /// This much of the host's output has been dealt with.
    Written {
        host: Host,
        bytes: usize,
    },
    WriteFailed(Errno, Option<Arc<OutputFile>>),
    /// All that came before [`Console::flush`] has been written.
    Flushed,
}

enum Task {
    Write(Stream, Vec<u8>),
    WriteFile(Arc<OutputFile>, Vec<u8>),
    Report(Event),
}

pub struct Console {
    /// By stream. If both lead to the same file, the first serves both, so that their lines cannot mix.
    lines: [Lines; 2],
    merged: bool,
    files: Files,
    /// Whether what goes to a file is shown too.
    tee: bool,
    /// Whether the ranks' errors count as their output.
    merge_stderr: bool,
    /// The most pieces of input that any rank has taken. One that reads none must not hold up the others.
    input_taken: u64,
    status_showing: bool,
    writer: Option<blocking::Sender<Task>>,
    input_credit: Option<blocking::Sender<()>>,
    events: (UnboundedSender<Event>, UnboundedReceiver<Event>),
}

impl Console {
    pub fn new(streams: &Streams, job: Arc<Job>) -> anyhow::Result<Self> {
        let identity = |fd: BorrowedFd| nix::sys::stat::fstat(fd).map(|file| (file.st_dev, file.st_ino));
        let facts = Facts::new(job);
        let tag = streams.line_start().map(|pattern| {
            let facts = facts.clone();
            Rc::new(move |rank, stream, text: &mut _| facts.expand(&pattern, rank, stream, text)) as Tag
        });
        let errors = if streams.merge_stderr { &None } else { &streams.stderr };
        Ok(Self {
            files: Files::create([(Stream::Out, &streams.stdout), (Stream::Err, errors)], &facts, &tag)?,
            lines: [Lines::new(tag.clone()), Lines::new(tag)],
            merged: identity(io::stdout().as_fd()) == identity(io::stderr().as_fd()),
            tee: streams.tee,
            merge_stderr: streams.merge_stderr,
            input_taken: 0,
            status_showing: false,
            writer: None,
            input_credit: None,
            events: unbounded_channel(),
        })
    }

    /// The next event. Dropping the future loses none.
    pub async fn next(&mut self) -> Event {
        loop {
            let deadline = self.lines.iter().filter_map(Lines::deadline).min();
            tokio::select! {
                Some(event) = self.events.1.recv() => return event,
                () = crate::process::until(deadline) => self.each(Lines::tick),
            }
        }
    }

    /// Begins to report `Input`, unless it has already.
    pub fn forward_input(&mut self) {
        if self.input_credit.is_some() {
            return;
        }
        let ((credit, credits), events) = (blocking::channel(), self.events.0.clone());
        (0..INPUT_WINDOW).for_each(|_| _ = credit.send(()));
        self.input_credit = Some(credit);
        std::thread::spawn(move || read_input(&credits, &events));
    }

    pub fn input_taken(&mut self, pieces: u64) {
        while self.input_taken < pieces {
            self.input_taken += 1;
            self.input_credit.as_ref().map(|credit| credit.send(()));
        }
    }

    /// Takes a piece of a rank's output; an empty one ends the stream.
    pub fn output(&mut self, rank: Rank, stream: Stream, bytes: &[u8]) {
        let (source, stream) =
            (Source::Rank(rank, stream), if self.merge_stderr { Stream::Out } else { stream });
        if let Some((file, lines)) = self.files.of(rank, stream) {
            lines.accept(source, bytes, Instant::now());
            let task = Task::WriteFile(file.clone(), lines.take());
            self.queue(task);
            if !self.tee {
                return;
            }
        }
        self.lines_of(stream).accept(source, bytes, Instant::now());
        self.write_ready();
    }

    /// Reports `Written` once all output so far has been written or is held back as part of a line.
    pub fn acknowledge(&mut self, host: Host, bytes: usize) {
        self.queue(Task::Report(Event::Written { host, bytes }));
    }

    /// Prints a message of the launcher's own.
    pub fn say(&mut self, message: &str) {
        self.lines_of(Stream::Err).push(
            Source::Launcher,
            format!("lull: {message}\n").as_bytes(),
            Instant::now(),
        );
        self.write_ready();
    }

    /// Shows a line that the next output replaces, or removes it. Only a terminal shows it.
    pub fn set_status(&mut self, status: Option<&str>) {
        if status.is_some() && !(self.lines.iter().all(Lines::at_line_start) && terminal_is_free()) {
            return;
        }
        if status.is_some() || self.status_showing {
            self.status_showing = status.is_some();
            // With wrapping off, a narrow terminal cuts the line rather than scrolls.
            let text = status.map_or_else(String::new, |status| format!("\x1b[?7llull: {status}\x1b[?7h"));
            self.queue(Task::Write(Stream::Err, format!("{ERASE_LINE}{text}").into()));
        }
    }

    /// Writes out every unfinished line.
    pub fn end_lines(&mut self) {
        self.set_status(None);
        self.each(Lines::end_all);
        let rest = |(file, lines): &mut (Arc<OutputFile>, Lines)| {
            lines.end_all(Instant::now());
            Task::WriteFile(file.clone(), lines.take())
        };
        let tasks: Vec<_> = self.files.all().iter_mut().map(rest).collect();
        tasks.into_iter().for_each(|task| self.queue(task));
    }

    /// Whether `Flushed` will be reported; if not, nothing was ever written.
    pub fn flush(&mut self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.send(Task::Report(Event::Flushed)).is_ok())
    }

    /// Gets a last message past output that nobody reads, if standard error has room for it.
    pub fn say_at_once(&self, message: &str) {
        let errors = io::stderr();
        if poll(&mut [PollFd::new(errors.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
            && !self.merged
        {
            let _ = nix::unistd::write(errors, format!("lull: {message}\n").as_bytes());
        }
    }

    fn lines_of(&mut self, stream: Stream) -> &mut Lines {
        &mut self.lines[usize::from(stream == Stream::Err && !self.merged)]
    }

    fn each(&mut self, action: fn(&mut Lines, Instant)) {
        self.lines.iter_mut().for_each(|lines| action(lines, Instant::now()));
        self.write_ready();
    }

    fn write_ready(&mut self) {
        for (index, stream) in [Stream::Out, Stream::Err].into_iter().enumerate() {
            let bytes = self.lines[index].take();
            if !bytes.is_empty() {
                self.set_status(None);
                self.queue(Task::Write(stream, bytes));
            }
        }
    }

    fn queue(&mut self, task: Task) {
        let writer = self.writer.get_or_insert_with(|| {
            let ((writer, tasks), events) = (blocking::channel(), self.events.0.clone());
            std::thread::spawn(move || write_output(tasks, &events));
            writer
        });
        let _ = writer.send(task);
    }
}

/// Whether standard error is a terminal that we have in the foreground, and on which ssh asks for no password.
fn terminal_is_free() -> bool {
    let echoes = |settings: Termios| settings.local_flags.contains(LocalFlags::ECHO);
    nix::unistd::tcgetpgrp(io::stderr()) == Ok(nix::unistd::getpgrp())
        && tcgetattr(io::stderr()).is_ok_and(echoes)
}

fn write_output(tasks: blocking::Receiver<Task>, events: &UnboundedSender<Event>) {
    for task in tasks {
        let event = match task {
            Task::Write(Stream::Out, bytes) => {
                write_all(io::stdout().as_fd(), &bytes).err().map(|error| Event::WriteFailed(error, None))
            }
            Task::Write(Stream::Err, bytes) => {
                write_all(io::stderr().as_fd(), &bytes).err().map(|error| Event::WriteFailed(error, None))
            }
            Task::WriteFile(to, bytes) => {
                write_all(to.file.as_fd(), &bytes).err().map(|error| Event::WriteFailed(error, Some(to)))
            }
            Task::Report(event) => Some(event),
        };
        event.map(|event| events.send(event));
    }
}

fn write_all(fd: BorrowedFd, mut bytes: &[u8]) -> nix::Result<()> {
    while !bytes.is_empty() {
        match nix::unistd::write(fd, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::EAGAIN | Errno::EINTR) => wait_until(fd, PollFlags::POLLOUT),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Another process may have left a shared stream in non-blocking mode.
fn wait_until(fd: BorrowedFd, ready: PollFlags) {
    let _ = poll(&mut [PollFd::new(fd, ready)], PollTimeout::NONE);
}

fn read_input(credits: &blocking::Receiver<()>, events: &UnboundedSender<Event>) {
    let (input, mut buffer) = (io::stdin(), vec![0; PIECE]);
    while credits.recv().is_ok() {
        let count = loop {
            wait_until(input.as_fd(), PollFlags::POLLIN);
            match nix::unistd::read(&input, &mut buffer) {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                Err(Errno::EIO) if input.is_terminal() => std::thread::sleep(BACKGROUND_RETRY),
                result => break result.unwrap_or(0),
            }
        };
        if events.send(Event::Input(Bytes::copy_from_slice(&buffer[..count]))).is_err() || count == 0 {
            return;
        }
    }
}
