//! The `key=value` fields of one line.

use std::str::FromStr;

use crate::{MAX_LINE, ParseError};

#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    pub fn new(line: &'a str) -> Result<Self, ParseError> {
        let line = line.trim_end_matches(['\n', '\0']);
        if line.len() >= MAX_LINE { Err(ParseError::TooLong) } else { Ok(Self(line)) }
    }

    pub fn find(self, key: &str) -> Option<&'a str> {
        self.0.split(' ').find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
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
