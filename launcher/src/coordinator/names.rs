//! The name service. A spawned job has none of its own, and asks the rank that spawned it.

use std::collections::VecDeque;
use std::io;

use lull_pmi::NameRequest;
use lull_pmi::spawn::Notice;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::wire::{Down, Rank};

pub enum Names {
    Own(lull_pmi::Names),
    Parents {
        questions: UnboundedSender<String>,
        answers: Lines<BufReader<OwnedReadHalf>>,
        askers: VecDeque<Rank>,
    },
}

impl Names {
    pub fn new(parent: Option<std::os::unix::net::UnixStream>) -> io::Result<Self> {
        let Some(parent) = parent else { return Ok(Self::Own(Default::default())) };
        parent.set_nonblocking(true)?;
        let ((reader, mut writer), (questions, mut queue)) =
            (UnixStream::from_std(parent)?.into_split(), unbounded_channel::<String>());
        tokio::task::spawn_local(async move {
            while let Some(line) = queue.recv().await
                && writer.write_all(line.as_bytes()).await.is_ok()
            {}
            // The socket has yet to carry the job's end.
            writer.forget();
        });
        Ok(Self::Parents { questions, answers: BufReader::new(reader).lines(), askers: VecDeque::new() })
    }

    /// Takes a rank's request, as it is on the wire. Gives the answer unless that has to come from the parent.
    pub fn ask(&mut self, rank: Rank, line: &str) -> Option<Down> {
        let request: NameRequest = match line.parse() {
            Ok(lull_pmi::Request::Name(request)) => request,
            _ => unreachable!("an agent of this wire version has parsed it"),
        };
        match self {
            Self::Own(names) => Some(Down::Answer { rank, line: names.serve(request).to_string() }),
            Self::Parents { questions, askers, .. } => {
                askers.push_back(rank);
                // A parent that has gone is noticed by `next`.
                let _ = questions.send(format!("{}\n", Notice::Name(request)));
                None
            }
        }
    }

    /// The parent's next answer, or none if it has gone. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Down> {
        let Self::Parents { answers, askers, .. } = self else { return std::future::pending().await };
        let line = answers.next_line().await.ok()??;
        Some(Down::Answer { rank: askers.pop_front()?, line })
    }
}
