//! What a rank needs of its launcher, whichever protocol that speaks.

#![forbid(unsafe_code)]

use std::io;

use lull_pmi::{NameRequest, Reply, Request, mapping};
use lull_transport::Peer;

use super::pmi::PmiClient;
use super::pmix::PmixClient;
use crate::config::WaitMode;

/// Only PMI-1 lets a rank choose how it waits for an answer.
pub enum Launcher {
    Pmi(PmiClient),
    Pmix(Box<PmixClient>),
}

impl Launcher {
    /// The socket to it, if it is lull's own.
    pub fn own(&self) -> Option<&PmiClient> {
        match self {
            Self::Pmi(client) if client.is_lull() => Some(client),
            _ => None,
        }
    }

    pub fn is_lull(&self) -> bool {
        self.own().is_some()
    }

    /// Its name for the job.
    pub fn space(&self) -> &str {
        match self {
            Self::Pmi(client) => client.space(),
            Self::Pmix(client) => client.space(),
        }
    }

    /// A number for the host of each of `size` ranks. MPICH's gforker gives none, nor does Hydra if they are too long
    /// for a value. What PMIx's servers give differs between them, and takes a call for each rank.
    pub fn mapping(&self, size: usize, mode: WaitMode) -> io::Result<Option<Vec<u32>>> {
        let Self::Pmi(client) = self else { return Ok(None) };
        let text = client.find(mapping::KEY, mode)?;
        text.map(|text| mapping::parse(&text, size).map_err(io::Error::other)).transpose()
    }

    /// Stores a value that all ranks can get after the next barrier. A job uses each key once.
    pub fn put(&self, key: &str, value: String, mode: WaitMode) -> io::Result<()> {
        match self {
            Self::Pmi(client) => client.put(key, value, mode),
            Self::Pmix(client) => client.put(key, &value),
        }
    }

    pub fn barrier(&self, mode: WaitMode) -> io::Result<()> {
        match self {
            Self::Pmi(client) => client.ask(&Request::BarrierIn, mode).map(drop),
            Self::Pmix(client) => client.fence(),
        }
    }

    /// The value that the rank `owner` has put.
    pub fn get(&self, owner: Peer, key: &str, mode: WaitMode) -> io::Result<String> {
        let value = match self {
            Self::Pmi(client) => client.get(key, mode),
            Self::Pmix(client) => client.get(owner, key),
        };
        value.map_err(|error| io::Error::other(format!("cannot read {key}: {error}")))
    }

    pub fn app_number(&self) -> Option<i32> {
        match self {
            Self::Pmi(client) => client.ask_number(&Request::GetAppNum),
            Self::Pmix(client) => client.app_number(),
        }
    }

    pub fn universe_size(&self) -> Option<i32> {
        match self {
            Self::Pmi(client) => client.ask_number(&Request::GetUniverseSize),
            Self::Pmix(client) => client.universe_size(),
        }
    }

    pub fn serve_name(&self, request: NameRequest, mode: WaitMode) -> io::Result<Reply> {
        match self {
            Self::Pmi(client) => client.exchange(&Request::Name(request), mode),
            Self::Pmix(client) => Ok(client.serve_name(&request)),
        }
    }

    /// Says that this process may exit, unless that has been said.
    pub fn sign_off(&self, mode: WaitMode) -> io::Result<()> {
        match self {
            Self::Pmi(client) => client.sign_off(mode),
            Self::Pmix(client) => client.finalize(),
        }
    }

    /// Takes that back, if the launcher allows it.
    pub fn sign_on(&self, mode: WaitMode) -> io::Result<()> {
        self.own().map_or(Ok(()), |client| client.sign_on(mode))
    }

    /// Asks it to end the job, if it still listens. Only lull's own takes a message.
    pub fn abort(&self, code: i32) {
        match self {
            Self::Pmi(client) => _ = client.tell(&Request::Abort { code, message: None }),
            Self::Pmix(client) => client.abort(code),
        }
    }
}

/// The error for a request to another launcher than lull's, once the rank has signed off.
pub fn signed_off() -> io::Error {
    let cure = "open the session before MPI_Finalize, or use `lull run`";
    io::Error::other(format!("the launcher answers nothing after MPI_Finalize; {cure}"))
}
