//! Starting an agent on another host, and the text that comes before the first frame.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Sender;
use tokio::sync::Notify;

use super::branch::{Connection, Transcript};
use super::link::Reader;
use crate::process::spawn::{Spawn, c_strings, c_variables};
use crate::wire::{self, Host, Job, Remote, RemoteShell, StageFolder, Variables};
use crate::{executable, loader, process};

/// Begins an agent's first line. Every release must keep this and the two words after it.
const GREETING: &str = "lull-agent-speaks ";
/// The staging script's request for the agent's executable.
const SEND_AGENT: &str = "lull-agent-wanted";
/// It asks for the agent in pieces of this size, so that time limits tell a slow link from a dead one.
const PIECE: usize = 4 << 20;
/// The most that a login may print before the agent speaks.
const MAX_NOISE: u64 = 1 << 20;
/// Sets `parent` to `$TMPDIR`, or to `/tmp` if another user can change that or a folder above it. The agent checks too,
/// but by then it has been run from there.
const CHOOSE_TEMPORARY: &str = r#"parent=${TMPDIR:-/tmp}
    above=$([ "$parent" = /tmp ] || realpath -e -- "$parent")
    while [ -n "$above" ]; do
        case $(stat -c '%u %G %A' "$above") in
            "$(id -u) $(id -un) "d???????-?) ;;
            "$(id -u) "*d????-??-? | "$(stat -c %u /) "*d????-??-? | "$(stat -c %u /) "*d????????t) ;;
            *) parent=/tmp ;;
        esac
        above=${above%/*}
    done"#;
const SYSTEM_SSH: &str = "/usr/bin/ssh";

pub fn greeting() -> String {
    format!("\n{GREETING}{} {}\n", wire::VERSION, env!("CARGO_PKG_VERSION"))
}

pub fn name(remote: &Remote) -> String {
    match &remote.shell {
        RemoteShell::Command(words) | RemoteShell::Tool(words) => words[0].display().to_string(),
        RemoteShell::Srun => "srun".into(),
    }
}

/// Runs the remote shell. Nothing of the job is on its command line.
pub fn connect(job: &Job, host: Host) -> Result<Connection> {
    let remote = &job.remote;
    let words: Vec<OsString> = match (&remote.stage, &remote.agent) {
        (Some(folder), _) => {
            // Every login shell can pass this on to `sh`, which the script itself might not survive.
            let (patience, size) = (patience(remote), staging_script(remote, folder)?.len());
            vec!["sh".into(), "-c".into(), format!(r#"eval "$(timeout {patience} head -c {size})""#).into()]
        }
        (None, agent) => {
            let agent = agent.as_ref().context("there is no path for the agent")?;
            vec![agent.into(), "agent".into(), "--patience".into(), patience(remote).to_string().into()]
        }
    };
    let words: Vec<_> = words.iter().map(OsString::as_os_str).collect();
    let (command, environment) = match &remote.shell {
        RemoteShell::Command(shell) | RemoteShell::Tool(shell) => {
            let words = words.into_iter().map(quote).collect::<Result<Vec<_>>>()?;
            let (mut shell, mut environment) = (shell.clone(), std::env::vars_os().collect::<Variables>());
            if shell[0] == "ssh" && is_ssh_the_systems() {
                // Every ssh would search the user's folders, which are often on a file server, for all its libraries.
                shell[0] = SYSTEM_SSH.into();
                environment.retain(|(name, _)| name != "LD_LIBRARY_PATH");
            }
            ([&shell, &[job.host_name(host).into()][..], &words].concat(), environment)
        }
        RemoteShell::Srun => crate::hosts::slurm::srun(job, host, &words),
    };
    let command = c_strings(command)?;
    let ((its_input, input), (output, its_output)) = (process::pipe()?, process::pipe()?);
    let (errors, its_errors) = process::pipe()?;
    // ssh stays in the terminal's group so that it can ask for a password. A batch system's tool handles Ctrl-C even
    // when told to ignore it, and if killed takes the agent with it before that can tidy up.
    let is_tool = !matches!(remote.shell, RemoteShell::Command(_));
    let spawn = Spawn {
        path: &command[0],
        arguments: &command,
        environment: [&c_variables(loader::portable(environment))?, &[]],
        descriptors: &[(its_input.as_fd(), 0), (its_output.as_fd(), 1), (its_errors.as_fd(), 2)],
        own_group: is_tool,
        die_with_parent: !is_tool,
        ..Spawn::default()
    };
    let pid = spawn.start().with_context(|| format!("cannot run `{}` (see --rsh)", name(remote)))?;
    Ok(Connection { pid, input, output, errors: Some(errors) })
}

/// The seconds for which a host waits at each step before it has the job, so that a cut link leaves nothing there.
fn patience(remote: &Remote) -> u64 {
    remote.launch_timeout.map_or(0, |limit| limit.as_secs() + 1)
}

fn is_ssh_the_systems() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| {
        let root = Path::new("/");
        let found = executable::find("ssh".as_ref(), std::env::var_os("PATH").as_deref(), root, root);
        found.is_ok_and(|path| path.canonicalize().is_ok_and(|path| path == Path::new(SYSTEM_SSH)))
    })
}

fn quote(word: &OsStr) -> Result<OsString> {
    Ok(OsString::from_vec(shlex::bytes::try_quote(word.as_bytes())?.into_owned()))
}

/// Gets as far as the agent's greeting, and notes whatever else the login prints. Each piece of a staged agent that
/// the host asks for is an `advance`.
pub async fn handshake(
    remote: &Remote,
    input: &mut Sender,
    output: &mut Reader,
    transcript: &Transcript,
    advance: &Notify,
) -> Result<bool> {
    // A failed write means that the shell is gone, which reading reports better.
    if let Some(folder) = &remote.stage {
        let _ = input.write_all(staging_script(remote, folder)?.as_bytes()).await;
    }
    let (mut allowance, mut pieces_sent) = (MAX_NOISE, 0);
    loop {
        let mut line = Vec::new();
        allowance -= (&mut output.stream).take(allowance).read_until(b'\n', &mut line).await? as u64;
        let text = String::from_utf8_lossy(&line);
        if let Some(versions) = text.strip_prefix(GREETING) {
            return check_versions(versions).map(|()| true);
        } else if text.trim_end() == SEND_AGENT
            && let Some(piece) = own_executable()?.chunks(PIECE).nth(pieces_sent)
        {
            advance.notify_one();
            pieces_sent += 1;
            let _ = input.write_all(piece).await;
        } else if line.is_empty() {
            ensure!(allowance > 0, "the login printed more than 1 MiB and no agent started");
            return Ok(false);
        } else {
            transcript.note(&line);
        }
    }
}

fn check_versions(versions: &str) -> Result<()> {
    ensure!(!versions.ends_with("\r\n"), "the remote shell gave the agent a terminal; use `ssh -T`");
    let (wire, release) = versions.trim_end().split_once(' ').unwrap_or(("?", "?"));
    if wire.parse() != Ok(wire::VERSION) {
        bail!(
            "it has lull {release} (wire version {wire}), and this is lull {} (wire version {}); \
             install the same release on both, or use --stage",
            env!("CARGO_PKG_VERSION"),
            wire::VERSION
        );
    }
    Ok(())
}

/// Makes a scratch folder, receives the agent into it unless one is installed, and becomes the agent.
///
/// It is one compound command, so that none of it runs unless all has come. Nothing follows it until it asks, because
/// `head` may read ahead.
fn staging_script(remote: &Remote, folder: &StageFolder) -> Result<OsString> {
    let patience = patience(remote);
    let mut script = OsString::from("{ ");
    match folder {
        StageFolder::Temporary => script.push(CHOOSE_TEMPORARY),
        StageFolder::Given(folder) => script.extend(["parent=".into(), quote(folder.as_ref())?]),
    }
    script.push(
        r#"; folder=$(mktemp -d "$parent/lull-XXXXXXXX") || exit
        trap 'rm -rf "$folder"' EXIT; trap exit HUP PIPE TERM; agent="#,
    );
    match &remote.agent {
        Some(agent) => script.push(quote(agent.as_ref())?),
        None => script.push(format!(
            r#"$folder/lull; echo
            limit=$(ulimit -Hf)
            (trap '' XFSZ; ulimit -Sf "$limit"; for piece in {pieces}; do
                echo {SEND_AGENT}; timeout {patience} head -c $piece >>"$agent" || exit
            done) || {{
                [ $? -ne 1 ] || [ "$limit" = unlimited ] ||
                    echo 'cannot stage lull, which has {size} bytes: files are limited, so raise `ulimit -f`' >&2
                exit 1
            }}
            [ "$(wc -c <"$agent")" -eq {size} ] && chmod +x "$agent" || exit
            [ -x "$agent" ] || {{ echo "programs cannot run from $folder; see --stage-dir" >&2; exit 1; }}"#,
            pieces = own_executable()?.chunks(PIECE).map(|it| it.len().to_string()).collect::<Vec<_>>().join(" "),
            size = own_executable()?.len()
        )),
    }
    script.push(format!(r#"; exec "$agent" agent --patience {patience} --scratch "$folder"; }}"#) + "\n");
    Ok(script)
}

pub fn own_executable() -> Result<&'static [u8]> {
    static BYTES: OnceLock<std::io::Result<Vec<u8>>> = OnceLock::new();
    let bytes = BYTES.get_or_init(|| std::fs::read("/proc/self/exe")).as_deref();
    bytes.context("cannot read lull's own executable")
}
