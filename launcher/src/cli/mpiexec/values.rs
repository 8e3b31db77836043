//! The flags whose values need translating too, but for those of [`mapping`](super::mapping).

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use lull_core::layout::{Layout, Level};
use nix::sys::signal::Signal;

use super::request::{Request, Scope};
use crate::hosts::allocation::System;
use crate::hosts::slurm;
use crate::process::signals;

pub fn text(values: &[OsString]) -> String {
    values[0].to_string_lossy().trim().into()
}

pub fn is_true(value: &OsStr) -> bool {
    !["0", "no", "n", "off", "false", "f", "disable", "disabled"]
        .iter()
        .any(|no| value.eq_ignore_ascii_case(no))
}

pub fn version(request: &mut Request, _: &[OsString]) -> Result<()> {
    request.wants_version = true;
    Ok(())
}

pub fn file_of_programs(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.file_of_programs = Some(values[0].clone());
    Ok(())
}

pub fn universe_size(request: &mut Request, values: &[OsString]) -> Result<()> {
    if !["SYSTEM", "INFINITE"].iter().any(|word| values[0].eq_ignore_ascii_case(word)) {
        request.set("universe-size", &values[0]);
    }
    Ok(())
}

pub fn machine(request: &mut Request, values: &[OsString]) -> Result<()> {
    let is_file = std::path::Path::new(&values[0]).exists() || values[0].as_bytes().contains(&b'/');
    if is_file {
        return machinefile(request, values);
    }
    request.set("hosts", &values[0]);
    request.add(Scope::Job, "in-order", None);
    Ok(())
}

pub fn machinefile(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.has_machinefile = true;
    request.set("hostfile", &values[0]);
    request.add(Scope::Job, "in-order", None);
    Ok(())
}

pub fn host_ranges(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.set("hosts", slurm::expand_names(&text(values))?.join(","));
    Ok(())
}

pub fn add_hostfile(request: &mut Request, values: &[OsString]) -> Result<()> {
    for host in crate::hosts::list::read_file(values[0].as_ref())? {
        let slots = host.slots.map(|slots| format!(" slots={slots}"));
        request.set("add-hosts", host.name + &slots.unwrap_or_default());
    }
    Ok(())
}

pub fn resource_manager(request: &mut Request, values: &[OsString]) -> Result<()> {
    if values[0] == "user" {
        request.add(Scope::Job, "no-allocation", None);
    }
    Ok(())
}

pub fn export(request: &mut Request, values: &[OsString]) -> Result<()> {
    let name = if request.is_at_first_program() { "genv" } else { "env" };
    request.add(Scope::of(name), name, Some(values[0].clone()));
    Ok(())
}

pub fn export_list(request: &mut Request, values: &[OsString]) -> Result<()> {
    let items = values[0].as_bytes().split(|&byte| byte == b';').filter(|item| !item.is_empty());
    items.for_each(|item| request.set("genv", OsStr::from_bytes(item)));
    Ok(())
}

pub fn pass_all_or_none(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.add(Scope::EachProgram, "pass-env", Some(if values[0] == "none" { "" } else { "*" }.into()));
    Ok(())
}

pub fn parameter(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.parameters.push((text(values), values[1].clone()));
    Ok(())
}

pub fn launcher(request: &mut Request, values: &[OsString]) -> Result<()> {
    match &*text(values) {
        kind @ ("auto" | "ssh" | "fork") => request.set("launcher", kind),
        "rsh" => request.wants_rsh = true,
        "slurm" | "srun" | "pbs" | "pbsdsh" | "lsf" | "blaunch" | "sge" | "qrsh" | "ll" => {
            request.set("launcher", "auto")
        }
        other => {
            bail!("lull cannot start agents by {other:?}; its --rsh takes any command that works like ssh")
        }
    }
    Ok(())
}

/// Open MPI's `plm`, whose `rsh` means ssh too.
pub fn launch_component(request: &mut Request, values: &[OsString]) -> Result<()> {
    if ["rsh", "ssh", "^slurm", "^tm", "^lsf"].contains(&&*text(values)) {
        request.set("launcher", "ssh");
    }
    Ok(())
}

pub fn without_qrsh(request: &mut Request, _: &[OsString]) -> Result<()> {
    if System::present() == Some(System::GridEngine) {
        request.set("launcher", "ssh");
    }
    Ok(())
}

pub fn abort_on_failure(_: &mut Request, values: &[OsString]) -> Result<()> {
    ensure!(is_true(&values[0]), "a failure always ends the job");
    Ok(())
}

pub fn forwarded_signals(_: &mut Request, values: &[OsString]) -> Result<()> {
    for name in text(values).to_ascii_uppercase().split(',').map(str::trim).filter(|&name| name != "NONE") {
        let is_it = |signal: &Signal| {
            signal.as_str().strip_prefix("SIG") == Some(name.trim_start_matches("SIG"))
                || name.parse() == Ok(*signal as i32)
        };
        ensure!(
            signals::passed_on().any(|it| is_it(&it)),
            "lull cannot pass on {name}; send it to the ranks"
        );
    }
    Ok(())
}

/// Of a list such as `ssh : rsh`, the first.
pub fn first_shell(request: &mut Request, values: &[OsString]) -> Result<()> {
    let list = text(values);
    request.set("rsh", list.split(" :").next().unwrap_or_default().trim_end_matches(":rsh"));
    Ok(())
}

pub fn shell_arguments(request: &mut Request, values: &[OsString]) -> Result<()> {
    // Slurm puts this one there in every job, for srun.
    request.set("rsh-args", text(values).replace("--external-launcher", ""));
    Ok(())
}

pub fn first_port(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.ports.0 = Some(text(values).parse().context("it is no port")?);
    Ok(())
}

pub fn port_count(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.ports.1 = Some(text(values).parse().context("it is no number of ports")?);
    Ok(())
}

pub fn port_range(request: &mut Request, values: &[OsString]) -> Result<()> {
    if values[0] != "0:0" {
        request.set("port-range", &values[0]);
    }
    Ok(())
}

/// lull passes over loopback, and the bridges that all hosts have alike, by itself.
pub fn excluded_interfaces(_: &mut Request, values: &[OsString]) -> Result<()> {
    let is_passed_over = |name: &str| {
        name == "lo" || ["127.", "docker", "virbr", "sppp"].iter().any(|it| name.starts_with(it))
    };
    if !text(values).split(',').all(is_passed_over) {
        bail!("lull cannot leave out interfaces; name the wanted ones with --iface");
    }
    Ok(())
}

pub fn gpus(request: &mut Request, values: &[OsString]) -> Result<()> {
    if !values[0].eq_ignore_ascii_case("auto") {
        request.set("gpus-per-rank", &values[0]);
    }
    Ok(())
}

pub fn output_folder(request: &mut Request, values: &[OsString]) -> Result<()> {
    let value = text(values);
    let (folder, qualifiers) = value.split_once(':').unwrap_or((&value, ""));
    let job = if qualifiers.contains("nojobid") { "" } else { "/1" };
    output_files(
        request,
        &format!("{}{job}/rank.%R/", folder.replace('%', "%%")),
        ["stdout", "stderr"],
        qualifiers,
    );
    Ok(())
}

fn output_files(request: &mut Request, stem: &str, [out, err]: [&str; 2], qualifiers: &str) {
    request.set("stdout", format!("{stem}{out}"));
    request.set("stderr", format!("{stem}{err}"));
    if !qualifiers.to_ascii_lowercase().contains("nocopy") {
        request.add(Scope::Job, "tee", None);
    }
}

pub fn output(request: &mut Request, values: &[OsString]) -> Result<()> {
    let directives = text(values);
    for directive in directives.split(',') {
        let directive = directive.split(':').next().unwrap_or_default();
        let (key, path) = directive.split_once('=').unwrap_or((directive, ""));
        let path = path.replace('%', "%%");
        match &*key.to_ascii_lowercase() {
            "" | "raw" | "nocopy" | "copy" => {}
            "tag" | "tag-detailed" | "tag-fullname" | "rank" => request.add(Scope::Job, "tag-output", None),
            "timestamp" => request.set("tag", "[%d][%r] "),
            "merge" | "merge-stderr-to-stdout" => request.add(Scope::Job, "merge-stderr", None),
            "dir" | "directory" => {
                output_files(request, &format!("{path}/1/rank.%R/"), ["stdout", "stderr"], &directives)
            }
            "file" | "filename" => {
                output_files(request, &format!("{path}.1.%R."), ["out", "err"], &directives)
            }
            other => bail!("lull cannot write output as {other:?}; see its --tag and --stdout"),
        }
    }
    Ok(())
}

pub fn display(request: &mut Request, values: &[OsString]) -> Result<()> {
    for what in text(values).to_ascii_lowercase().split(',') {
        match what.split(':').next().unwrap_or_default() {
            "bind" | "bindings" | "cpus" => request.add(Scope::Job, "report-bindings", None),
            "map" | "map-devel" | "alloc" | "allocation" => request.add(Scope::Job, "report-hosts", None),
            other => bail!("lull cannot show {other:?}; see its --report-hosts and --report-bindings"),
        }
    }
    Ok(())
}

pub fn exit_codes(request: &mut Request, _: &[OsString]) -> Result<()> {
    request
        .warnings
        .push("no list of exit codes follows; the first rank that fails is named, with its status".into());
    Ok(())
}

pub fn gforker_prefix(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.set("tag", values[0].to_string_lossy().replace("%d", "%r").replace("%w", "%g"));
    Ok(())
}

pub fn ranks_per_host(request: &mut Request, values: &[OsString]) -> Result<()> {
    let count = |level| Layout::allowed().map(|layout| layout.parts(level).len().to_string());
    let ranks = match &*text(values) {
        "all" => count(Level::Thread)?,
        "allcores" => count(Level::Core)?,
        ranks => ranks.into(),
    };
    request.set("ppn", ranks);
    Ok(())
}

pub fn fanout(request: &mut Request, values: &[OsString]) -> Result<()> {
    let is_flat = ["0", "-1"].contains(&&*text(values));
    request.set("fanout", if is_flat { crate::hosts::MAX_RANKS.to_string() } else { text(values) });
    Ok(())
}
