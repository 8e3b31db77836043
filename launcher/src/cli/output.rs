//! The flags for the ranks' input and output.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::binding::Ranges;

#[derive(Args, Clone)]
#[command(next_help_heading = "Input and output")]
pub struct Streams {
    /// Begin each line of output with its rank
    #[arg(short = 'l', long)]
    pub tag_output: bool,
    /// Begin each line with this: %r is the rank, %h its host, %s the stream, %t the job's age and %d the date
    #[arg(long, value_name = "PATTERN", value_parser = pattern())]
    pub tag: Option<Pattern>,
    /// Write standard output to files, such as out.%r
    #[arg(long, value_name = "PATTERN", value_parser = pattern())]
    pub stdout: Option<Pattern>,
    /// Write standard error to files
    #[arg(long, value_name = "PATTERN", value_parser = pattern())]
    pub stderr: Option<Pattern>,
    /// Also show what goes to those files
    #[arg(long)]
    pub tee: bool,
    /// Send the ranks' standard error where their standard output goes
    #[arg(long)]
    pub merge_stderr: bool,
    /// The ranks that get standard input: all, none, or a list such as 1,4-6
    #[arg(long, value_name = "RANKS", value_parser = readers, default_value = "0")]
    pub stdin: Readers,
}

impl Streams {
    pub fn line_start(&self) -> Option<Pattern> {
        let rank =
            || Pattern(vec![Piece::Text("[".into()), Piece::Field(Field::Rank), Piece::Text("] ".into())]);
        self.tag.clone().or_else(|| self.tag_output.then(rank))
    }
}

/// `None` is all ranks.
#[derive(Clone)]
pub struct Readers(pub Option<Ranges>);

fn readers(text: &str) -> Result<Readers, &'static str> {
    Ok(Readers(match text {
        "all" => None,
        "none" => Some(Vec::new()),
        _ => Some(lull_core::layout::parse_list(text).ok_or("expected all, none, or ranks such as 1,4-6")?),
    }))
}

#[derive(Clone)]
pub struct Pattern(pub Vec<Piece>);

#[derive(Clone)]
pub enum Piece {
    Text(Vec<u8>),
    Field(Field),
}

#[derive(Clone, Copy)]
pub enum Field {
    Rank,
    PaddedRank,
    HostName,
    HostNumber,
    Stream,
    Seconds,
    Date,
}

fn pattern() -> impl TypedValueParser<Value = Pattern> {
    OsStringValueParser::new().try_map(|text: OsString| {
        let (text, mut pieces) = (text.into_vec(), Vec::new());
        let mut rest = &text[..];
        while let Some(sign) = rest.iter().position(|&byte| byte == b'%') {
            pieces.push(Piece::Text(rest[..sign].into()));
            pieces.push(match rest.get(sign + 1) {
                Some(b'%') => Piece::Text("%".into()),
                // MPICH's number for the job, which counts those that are spawned.
                Some(b'g') => Piece::Text("0".into()),
                Some(b'r') => Piece::Field(Field::Rank),
                Some(b'R') => Piece::Field(Field::PaddedRank),
                Some(b'h') => Piece::Field(Field::HostName),
                Some(b'p') => Piece::Field(Field::HostNumber),
                Some(b's') => Piece::Field(Field::Stream),
                Some(b't') => Piece::Field(Field::Seconds),
                Some(b'd') => Piece::Field(Field::Date),
                _ => return Err("a % must be followed by r, R, h, p, g, s, t, d or another %"),
            });
            rest = &rest[sign + 2..];
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Pattern(pieces))
    })
}
