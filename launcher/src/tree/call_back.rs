//! A remote shell made from PBS's tools, which start a command on a host but carry neither its input nor its output.
//!
//! `lull call` listens, and has the tool start `lull answer`, which connects. Each proves that it knows the job's
//! cookie, which PBS puts in the environment of the job's tasks alone. The connection then is the command's input and
//! output.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::hosts::allocation::System;
use crate::hosts::{self, Entry};
use crate::process::{self, reap};

pub const COOKIE: &str = "PBS_JOBCOOKIE";
/// How long either side waits for the other's proof.
const PATIENCE: Duration = Duration::from_secs(30);
/// Callers that have yet to prove themselves. Further ones wait in the kernel's queue.
const MAX_STRANGERS: usize = 64;

type Nonce = [u8; 32];

/// Is called like ssh.
#[derive(clap::Args)]
pub struct Call {
    /// pbs_tmrsh or pbsdsh
    tool: PathBuf,
    /// The path of lull on the host
    agent: OsString,
    /// The ports that may be listened on, or 0 for any
    ports: String,
    host: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub fn call(call: Call) -> Result<u8> {
    let (cookie, slots) = (cookie()?, System::Pbs.hosts()?);
    let own_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
    // The other hosts surely know this one by the name that PBS has for it.
    let name = slots.iter().map(|slot| &slot.name).find(|name| hosts::is_local(name, &own_name));
    let name = name.unwrap_or(&own_name);
    let listener = listen(name, &call.ports)?;
    let mut tool = tool_command(&call.tool, &call.host, &slots)?;
    tool.arg(&call.agent).args(["answer", name, &listener.local_addr()?.port().to_string()]);
    let tool = tool.stdin(Stdio::null()).stdout(io::stderr()).spawn();
    let mut tool = tool.with_context(|| format!("cannot run {}", call.tool.display()))?;
    process::block_on(async {
        let mut exit = tokio::task::spawn_blocking(move || tool.wait());
        let mut link = tokio::select! {
            link = admit(listener, &cookie) => link?,
            status = &mut exit => bail!("{} {}", call.tool.display(), reap::describe(status??)),
        };
        let command = call.words.join(" ".as_ref()).into_vec();
        link.write_all(&[&(command.len() as u32).to_le_bytes(), &command[..]].concat()).await?;
        let (mut from_host, mut to_host) = link.into_split();
        let mut input = process::receiver(io::stdin().as_fd().try_clone_to_owned()?)?;
        let mut output = process::sender(io::stdout().as_fd().try_clone_to_owned()?)?;
        let feeder = tokio::task::spawn_local(async move { tokio::io::copy(&mut input, &mut to_host).await });
        tokio::io::copy(&mut from_host, &mut output).await?;
        // This ends the stream, which `lull answer` waits for.
        feeder.abort();
        Ok(reap::shell_status(exit.await??))
    })
}

/// Torque has only pbsdsh, which takes a line of the node file.
fn tool_command(tool: &Path, host: &str, slots: &[Entry]) -> Result<Command> {
    let line = slots.iter().position(|slot| slot.name.eq_ignore_ascii_case(host));
    let line = line.with_context(|| format!("{host} is not in PBS_NODEFILE"))?;
    let mut command = Command::new(tool);
    if tool.ends_with("pbsdsh") {
        command.args(["-n", &line.to_string()]);
    } else {
        command.arg(&slots[line].name);
    }
    Ok(command)
}

fn listen(name: &str, ports: &str) -> Result<std::net::TcpListener> {
    let mut addresses = (name, 0).to_socket_addrs().with_context(|| format!("cannot resolve {name}"))?;
    let ip = match addresses.any(|address| address.is_ipv4()) {
        _ if name == "localhost" => IpAddr::from(Ipv4Addr::LOCALHOST),
        true => Ipv4Addr::UNSPECIFIED.into(),
        false => Ipv6Addr::UNSPECIFIED.into(),
    };
    let (first, last) = ports.split_once(['-', ':']).unwrap_or((ports, ports));
    // Ranks take ports from the same range, and may already be starting.
    let mut range = (first.trim().parse::<u16>()?..=last.trim().parse()?).rev();
    let listener = range.find_map(|port| std::net::TcpListener::bind((ip, port)).ok());
    listener.with_context(|| format!("no port in {ports} is free for the agent to call (see --port-range)"))
}

/// The first caller that knows the cookie.
async fn admit(listener: std::net::TcpListener, cookie: &[u8]) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    let (listener, mut callers) = (TcpListener::from_std(listener)?, JoinSet::new());
    loop {
        tokio::select! {
            caller = listener.accept(), if callers.len() < MAX_STRANGERS => {
                callers.spawn_local(tokio::time::timeout(PATIENCE, challenge(caller?.0, cookie.to_vec())));
            }
            Some(result) = callers.join_next() => if let Ok(Ok(Ok(link))) = result {
                return Ok(link);
            }
        }
    }
}

async fn challenge(mut link: TcpStream, cookie: Vec<u8>) -> Result<TcpStream> {
    let (ours, mut theirs, mut claim) = (nonce()?, Nonce::default(), [0; 32]);
    link.set_nodelay(true)?;
    link.write_all(&ours).await?;
    link.read_exact(&mut theirs).await?;
    link.read_exact(&mut claim).await?;
    proof(&cookie, "answer", &ours, &theirs).verify_slice(&claim).ok().context("the proof is wrong")?;
    link.write_all(&proof(&cookie, "call", &ours, &theirs).finalize().into_bytes()).await?;
    Ok(link)
}

/// Connects to `lull call`, and runs the command that it sends.
pub fn answer(name: &str, port: u16) -> Result<u8> {
    let connect = || {
        let (cookie, mut link) = (cookie()?, std::net::TcpStream::connect((name, port))?);
        let (ours, mut theirs, mut claim, mut length) = (nonce()?, Nonce::default(), [0; 32], [0; 4]);
        link.set_nodelay(true)?;
        link.set_read_timeout(Some(PATIENCE))?;
        link.read_exact(&mut theirs)?;
        link.write_all(
            &[ours, proof(&cookie, "answer", &theirs, &ours).finalize().into_bytes().into()].concat(),
        )?;
        link.read_exact(&mut claim).with_context(|| format!("it does not accept this task's {COOKIE}"))?;
        proof(&cookie, "call", &theirs, &ours).verify_slice(&claim).ok().context("it is not of this job")?;
        link.read_exact(&mut length)?;
        let mut command = vec![0; u32::from_le_bytes(length) as usize];
        link.read_exact(&mut command)?;
        link.set_read_timeout(None)?;
        anyhow::Ok((link, [&b"exec "[..], &command].concat()))
    };
    let (link, command) = connect().with_context(|| format!("cannot reach the launcher at {name}:{port}"))?;
    let stream = || link.try_clone().map(OwnedFd::from);
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(OsString::from_vec(command)).stdin(stream()?).stdout(stream()?);
    process::end_with_parent(&mut shell);
    let status = shell.status().context("cannot run /bin/sh")?;
    let _the_launcher_may_have_gone = hang_up(&link);
    Ok(reap::shell_status(status))
}

/// Closing with input unread would reset the connection, and so destroy the output that has yet to go.
fn hang_up(mut link: &std::net::TcpStream) -> io::Result<u64> {
    link.shutdown(Shutdown::Write)?;
    link.set_nonblocking(false)?;
    link.set_read_timeout(Some(PATIENCE))?;
    io::copy(&mut link, &mut io::sink())
}

fn cookie() -> Result<Vec<u8>> {
    std::env::var_os(COOKIE).map(OsString::into_vec).with_context(|| format!("{COOKIE} is not set"))
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce)?;
    Ok(nonce)
}

fn proof(cookie: &[u8], speaker: &str, callers: &Nonce, answerers: &Nonce) -> Hmac<Sha256> {
    let mac = Hmac::<Sha256>::new_from_slice(cookie).expect("HMAC takes a key of any length");
    mac.chain_update(speaker).chain_update(callers).chain_update(answerers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hanging_up_with_input_unread_loses_no_output() {
        let listener = listen("localhost", "0").unwrap();
        let mut agent = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut launcher = listener.accept().unwrap().0;
        launcher.write_all(b"unread").unwrap();
        agent.peek(&mut [0]).unwrap();
        agent.set_nonblocking(true).unwrap();
        let sent: usize = std::iter::from_fn(|| agent.write(&[0; 1 << 16]).ok()).sum();
        let ending = std::thread::spawn(move || hang_up(&agent));
        assert_eq!(io::copy(&mut launcher, &mut io::sink()).unwrap(), sent as u64);
        drop(launcher);
        assert_eq!(ending.join().unwrap().unwrap(), 6);
    }

    #[test]
    fn only_a_caller_with_the_cookie_is_admitted() {
        let listener = listen("localhost", "0").unwrap();
        let address = listener.local_addr().unwrap();
        let callers = std::thread::spawn(move || {
            let _silent = std::net::TcpStream::connect(address).unwrap();
            [b"wrong", b"right"].map(|cookie| {
                let (mut link, mut theirs) = (std::net::TcpStream::connect(address).unwrap(), [0; 32]);
                link.read_exact(&mut theirs).unwrap();
                let claim = proof(cookie, "answer", &theirs, &[7; 32]).finalize().into_bytes();
                link.write_all(&[[7; 32], claim.into()].concat()).unwrap();
                link.read_exact(&mut theirs).is_ok()
            })
        });
        process::block_on(admit(listener, b"right")).unwrap();
        assert_eq!(callers.join().unwrap(), [false, true]);
    }
}
