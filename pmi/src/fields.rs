//! The `key=value` fields of one line.

use std::fmt::Display;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::{MAX_LINE, ParseError};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'=');

/// Any bytes as the value of a field.
pub(crate) fn escape(bytes: &(impl AsRef<[u8]> + ?Sized)) -> impl Display {
    percent_encode(bytes.as_ref(), ESCAPED)
}

pub(crate) fn unescape(value: &str) -> Vec<u8> {
    percent_decode_str(value).collect()
}

pub(crate) fn unescape_text(value: &str) -> String {
    percent_decode_str(value).decode_utf8_lossy().into()
}

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    pub fn new(line: &'a str) -> Result<Self, ParseError> {
        Some(Self::unlimited(line)).filter(|fields| fields.0.len() < MAX_LINE).ok_or(ParseError::TooLong)
    }

    pub fn unlimited(line: &'a str) -> Self {
        Self(line.trim_end_matches(['\n', '\0']))
    }

    pub fn all(self, key: &str) -> impl Iterator<Item = &'a str> {
        self.0.split(' ').filter_map(move |field| field.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn find(self, key: &str) -> Option<&'a str> {
        self.all(key).next()
    }

    /// Everything after `key=`, for a last field whose writer may not have escaped its spaces.
    pub fn rest(self, key: &str) -> Option<&'a str> {
        self.0.split_once(&format!(" {key}=")).map(|(_, rest)| rest)
    }

    pub fn text(self, key: &'static str) -> Result<&'a str, ParseError> {
        self.find(key).ok_or(ParseError::MissingField(key))
    }

    pub fn owned(self, key: &'static str) -> Result<String, ParseError> {
        self.text(key).map(str::to_owned)
    }

    pub fn number<T: FromStr>(self, key: &'static str) -> Result<T, ParseError> {
        let text = self.text(key)?;
        text.parse().map_err(|_| ParseError::NotANumber(key, text.to_owned()))
    }
}
