//! Patterns for the start of each line of output, and for the names of files.

use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use crate::cli::output::{Field, Pattern, Piece};
use crate::wire::{Host, Job, Rank, Stream};

/// What patterns can say about a job's ranks.
pub struct Facts {
    job: Arc<Job>,
    host_of_rank: Vec<Host>,
    began: Instant,
}

impl Facts {
    pub fn new(job: Arc<Job>) -> Rc<Self> {
        Rc::new(Self { host_of_rank: job.host_of_each_rank(), job, began: Instant::now() })
    }

    pub fn size(&self) -> Rank {
        self.host_of_rank.len() as Rank
    }

    /// Appends what `pattern` is for this stream of this rank.
    pub fn expand(&self, pattern: &Pattern, rank: Rank, stream: Stream, text: &mut Vec<u8>) {
        let host = self.host_of_rank[rank as usize];
        for piece in &pattern.0 {
            let written = match piece {
                Piece::Text(bytes) => text.write_all(bytes),
                Piece::Field(Field::Rank) => write!(text, "{rank}"),
                Piece::Field(Field::PaddedRank) => {
                    write!(text, "{rank:00$}", self.size().ilog10() as usize + 1)
                }
                Piece::Field(Field::HostName) => write!(text, "{}", self.job.host_name(host)),
                Piece::Field(Field::HostNumber) => write!(text, "{host}"),
                Piece::Field(Field::Stream) => {
                    text.write_all(if stream == Stream::Out { b"stdout" } else { b"stderr" })
                }
                Piece::Field(Field::Seconds) => write!(text, "{:.6}", self.began.elapsed().as_secs_f64()),
                Piece::Field(Field::Date) => write!(text, "{}", date(SystemTime::now())),
            };
            written.expect("a vector accepts any text");
        }
    }
}

fn date(time: SystemTime) -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH))
}
