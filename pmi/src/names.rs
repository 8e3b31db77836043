//! The name service: ports that are published under the names of services.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

use crate::fields::{Fields, escape};
use crate::{ParseError, Reply};

/// A request to the name service. It holds its texts as they are on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NameRequest {
    action: NameAction,
    service: String,
}

/// What is to be done about a service.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum NameAction {
    Publish { port: String },
    Unpublish,
    LookUp,
}

impl NameRequest {
    /// Answered by [`Reply::Published`], or by a refusal if the name is taken.
    pub fn publish(service: &[u8], port: &str) -> Self {
        Self {
            action: NameAction::Publish { port: escape(port).to_string() },
            service: escape(service).to_string(),
        }
    }

    /// Answered by [`Reply::Unpublished`], or by a refusal if the name is not published.
    pub fn unpublish(service: &[u8]) -> Self {
        Self { action: NameAction::Unpublish, service: escape(service).to_string() }
    }

    /// Answered by [`Reply::Port`], or by a refusal if the name is not published.
    pub fn look_up(service: &[u8]) -> Self {
        Self { action: NameAction::LookUp, service: escape(service).to_string() }
    }

    /// The service's name.
    pub fn service(&self) -> &str {
        &self.service
    }

    /// What it asks for.
    pub fn action(&self) -> &NameAction {
        &self.action
    }

    /// The answer of a keeper that holds this `port` for the service, and so has nothing to change.
    pub fn answer_unchanged(&self, port: Option<&str>) -> Reply {
        match port {
            Some(port) if self.action == NameAction::LookUp => {
                Reply::Port(crate::fields::unescape_text(port))
            }
            Some(_) => self.refusal("already_published"),
            None => self.refusal("not_published"),
        }
    }

    fn word(&self) -> &'static str {
        match self.action {
            NameAction::Publish { .. } => "publish",
            NameAction::Unpublish => "unpublish",
            NameAction::LookUp => "lookup",
        }
    }

    /// The answer that refuses it.
    pub fn refusal(&self, reason: &str) -> Reply {
        Reply::Refused { command: format!("{}_result", self.word()), reason: reason.into() }
    }

    pub(crate) fn read(command: &str, fields: Fields<'_>) -> Result<Self, ParseError> {
        let action = match command {
            "publish_name" => NameAction::Publish { port: fields.owned("port")? },
            "unpublish_name" => NameAction::Unpublish,
            "lookup_name" => NameAction::LookUp,
            other => return Err(ParseError::UnknownCommand(other.to_owned())),
        };
        Ok(Self { action, service: fields.owned("service")? })
    }
}

impl fmt::Display for NameRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cmd={}_name service={}", self.word(), self.service)?;
        if let NameAction::Publish { port } = &self.action { write!(f, " port={port}") } else { Ok(()) }
    }
}

/// The names that are published.
#[derive(Debug, Default)]
pub struct Names(HashMap<String, String>);

impl Names {
    /// Carries a request out, and gives its answer.
    pub fn serve(&mut self, request: NameRequest) -> Reply {
        match (self.0.entry(request.service.clone()), &request.action) {
            (Entry::Vacant(place), NameAction::Publish { port }) => {
                place.insert(port.clone());
                Reply::Published
            }
            (Entry::Occupied(entry), NameAction::Unpublish) => {
                entry.remove();
                Reply::Unpublished
            }
            (Entry::Occupied(entry), _) => request.answer_unchanged(Some(entry.get())),
            (Entry::Vacant(_), _) => request.answer_unchanged(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Request;

    #[test]
    fn a_name_is_found_while_it_is_published() {
        let mut names = Names::default();
        let mut ask = |request| {
            let Ok(Request::Name(request)) = Request::Name(request).to_string().parse() else {
                panic!("garbled")
            };
            names.serve(request).to_string().parse::<Reply>().unwrap()
        };
        let (service, port) = (b"two words=\xff\n", "a port %20=");
        assert_eq!(ask(NameRequest::publish(service, port)), Reply::Published);
        assert!(matches!(ask(NameRequest::publish(service, "other")), Reply::Refused { .. }));
        assert_eq!(ask(NameRequest::look_up(service)), Reply::Port(port.into()));
        assert_eq!(ask(NameRequest::unpublish(service)), Reply::Unpublished);
        assert!(matches!(ask(NameRequest::look_up(service)), Reply::Refused { .. }));
        assert!(matches!(ask(NameRequest::unpublish(service)), Reply::Refused { .. }));
    }
}
