//! The socket through which `lull top` reaches a job. It is abstract, so it leaves no file, and both ends check
//! that the other is the same user. A connection carries one line of JSON each way.

use std::io::{self, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use super::{Change, RankSample};

/// How long either end waits for the other.
const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: u64 = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Request {
    /// Say what the job is, with no samples.
    Describe,
    #[serde(rename = "Look")]
    Sample,
    /// Change the ranks' modes, and sample.
    Change(Change),
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub command: String,
    pub age: Duration,
    /// Each rank's.
    pub hosts: Vec<String>,
    #[serde(rename = "views", with = "super::as_u64s")]
    pub samples: Vec<RankSample>,
}

/// A request, and where its reply goes.
pub type Visit = (Request, oneshot::Sender<Snapshot>);

/// The 3 is the version of the types above, `RankSample` included.
fn prefix() -> String {
    format!("lull-job-3-{}-", geteuid())
}

fn address(launcher: u32) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{}{launcher}", prefix()))
}

/// Passes on the requests that reach this process.
pub async fn serve(visits: mpsc::UnboundedSender<Visit>) -> io::Result<()> {
    let listener = net::UnixListener::bind_addr(&address(std::process::id())?)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    loop {
        let (stream, _) = listener.accept().await?;
        if stream.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw()) {
            spawn_local(tokio::time::timeout(TIMEOUT, answer(stream, visits.clone())));
        }
    }
}

async fn answer(mut stream: UnixStream, visits: mpsc::UnboundedSender<Visit>) -> Result<()> {
    let mut line = String::new();
    tokio::io::BufReader::new((&mut stream).take(LONGEST_REQUEST)).read_line(&mut line).await?;
    let (reply, snapshot) = oneshot::channel();
    visits.send((serde_json::from_str(&line)?, reply)).ok().context("the job has ended")?;
    Ok(stream.write_all(&serde_json::to_vec(&snapshot.await?)?).await?)
}

/// The process ids of this user's launchers on this host.
pub fn launchers() -> Result<Vec<u32>> {
    let sockets = std::fs::read("/proc/net/unix").context("cannot read /proc/net/unix")?;
    let mark = format!(" @{}", prefix());
    let sockets = String::from_utf8_lossy(&sockets);
    let mut ids: Vec<u32> =
        sockets.lines().filter_map(|line| line.rsplit_once(&mark)?.1.parse().ok()).collect();
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

/// `None` if that process is no launcher of this user's, or its job ends meanwhile.
pub fn ask(launcher: u32, request: Request) -> Result<Option<Snapshot>> {
    let Ok(mut stream) = net::UnixStream::connect_addr(&address(launcher)?) else { return Ok(None) };
    let owner = getsockopt(&stream, sockopt::PeerCredentials)?.uid();
    ensure!(owner == geteuid().as_raw(), "the socket of job {launcher} belongs to user {owner}");
    stream.set_read_timeout(Some(TIMEOUT / 2))?;
    let sent = stream.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes());
    let reply =
        sent.map_err(serde_json::Error::io).and_then(|()| serde_json::from_reader(BufReader::new(stream)));
    let is_silent =
        reply.as_ref().is_err_and(|error| error.io_error_kind() == Some(io::ErrorKind::WouldBlock));
    ensure!(!is_silent, "job {launcher} does not answer; it may be suspended, or still reaching its hosts");
    Ok(reply.ok())
}
