//! Publishing ports under names, which the launcher keeps for the job and all that it spawns.

#![forbid(unsafe_code)]

use lull_pmi::spawn::{AGENT_SOCKET, NO_LAUNCHER};
use lull_pmi::{Journal, NameRequest, Reply};
use lull_transport::above_stdio;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};

use super::Dpm;
use crate::{Error, ErrorKind, Result, fail};

/// So much still fits in a line of other launchers when every byte is escaped.
const MAX_SERVICE: usize = 200;
/// The least `ulimit -f` under which a journal is kept, in bytes.
const JOURNAL_ROOM: u64 = 1 << 30;

impl Dpm {
    /// Uses the journal. There is none if `lull run` keeps the names, or if writing a file might end the process.
    pub(super) fn with_journal<T>(&self, action: impl FnOnce(&mut Journal) -> T) -> Option<T> {
        let mut journal = self.journal.lock();
        let is_kept_elsewhere = self.job().has_launcher() && std::env::var_os(AGENT_SOCKET).is_some();
        let has_room = || getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| limit >= JOURNAL_ROOM);
        if journal.is_none() && !is_kept_elsewhere && has_room() {
            let file = above_stdio(|| memfd_create("lull-names", MFdFlags::MFD_CLOEXEC));
            *journal = file.ok().map(|file| Journal::new(file.into()));
        }
        journal.as_mut().map(action)
    }

    /// Never fails, so that it can answer for a spawned job too.
    pub(super) fn serve_name(&self, request: NameRequest) -> Reply {
        let reply = self.consult_keeper(request.clone());
        if matches!(reply, Reply::Published | Reply::Unpublished) {
            self.with_journal(|journal| journal.serve(request));
        }
        reply
    }

    fn consult_keeper(&self, request: NameRequest) -> Reply {
        let Some(launcher) = &self.job().launcher else { return self.names.lock().serve(request) };
        let refusal = request.refusal(NO_LAUNCHER);
        if self.progress().is_finalized() {
            return refusal;
        }
        launcher.serve_name(request, self.progress().wait_mode()).unwrap_or(refusal)
    }

    fn ask_name(&self, service: &[u8], kind: ErrorKind, fault: &str, request: NameRequest) -> Result<Reply> {
        if service.is_empty() || service.len() > MAX_SERVICE {
            fail!(Arg, "the service's name has {} bytes, but must have 1 to {MAX_SERVICE}", service.len());
        }
        match self.serve_name(request) {
            Reply::Refused { reason, .. } => {
                Err(Error::new(kind, format!("the name \"{}\" {fault} ({reason})", service.escape_ascii())))
            }
            reply => Ok(reply),
        }
    }

    /// Lets the job's processes look a port up.
    pub fn publish_name(&self, service: &[u8], port: &str) -> Result<()> {
        let request = NameRequest::publish(service, port.trim());
        self.ask_name(service, ErrorKind::Service, "cannot be published", request).map(drop)
    }

    /// Withdraws a name.
    pub fn unpublish_name(&self, service: &[u8]) -> Result<()> {
        self.ask_name(service, ErrorKind::Service, "cannot be withdrawn", NameRequest::unpublish(service))
            .map(drop)
    }

    /// The port that is published under a name.
    pub fn look_up_name(&self, service: &[u8]) -> Result<String> {
        match self.ask_name(service, ErrorKind::Name, "was not found", NameRequest::look_up(service))? {
            Reply::Port(port) => Ok(port),
            other => fail!(Name, "the launcher's reply `{other}` names no port"),
        }
    }
}
