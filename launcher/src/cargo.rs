//! `--example` and `--bin`: building the program with cargo first.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    #[serde(default)]
    workspace_default_members: Vec<String>,
}

#[derive(Deserialize)]
struct Package {
    id: String,
    name: String,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    target: Target,
    executable: PathBuf,
}

impl Target {
    fn is(&self, kind: &str) -> bool {
        self.kind.iter().any(|own| own == kind)
    }
}

/// Builds the target of this `kind`, `example` or `bin`, in release mode, and returns its executable.
pub fn build(kind: &str, name: &str, package: Option<&str>, features: Option<&str>) -> Result<PathBuf> {
    let package = package.map_or_else(|| find_package(kind, name), |package| Ok(package.to_owned()))?;
    let kind_flag = format!("--{kind}");
    let mut arguments = vec!["build", "--release", "--message-format=json-render-diagnostics"];
    arguments.extend(["--package", &package, &kind_flag, name]);
    arguments.extend(features.into_iter().flat_map(|features| ["--features", features]));
    let messages = cargo(&arguments).with_context(|| format!("cannot build the {kind} `{name}`"))?;
    let mut artifacts = messages.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<Artifact>);
    let artifact = artifacts.find(|artifact| artifact.target.name == name && artifact.target.is(kind));
    Ok(artifact.with_context(|| format!("the {kind} `{name}` is not a program"))?.executable)
}

/// The package that has the target: one that cargo would build from this folder, or else any in the workspace.
fn find_package(kind: &str, name: &str) -> Result<String> {
    let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"]);
    let workspace: Workspace =
        serde_json::from_slice(&metadata.with_context(|| format!("--{kind} needs a cargo project"))?)?;
    let has_it =
        |package: &&Package| package.targets.iter().any(|target| target.is(kind) && target.name == name);
    let (near, far): (Vec<_>, _) = workspace
        .packages
        .iter()
        .filter(has_it)
        .partition(|it| workspace.workspace_default_members.contains(&it.id));
    match if near.is_empty() { &far[..] } else { &near[..] } {
        [package] => Ok(package.id.clone()),
        [] => {
            let targets = workspace.packages.iter().flat_map(|package| &package.targets);
            let names: Vec<_> =
                targets.filter(|target| target.is(kind)).map(|target| target.name.as_str()).collect();
            bail!(
                "no {kind} is named `{name}`; there are: {}",
                if names.is_empty() { "none".into() } else { names.join(", ") }
            )
        }
        several => {
            let names: Vec<_> = several.iter().map(|package| package.name.as_str()).collect();
            bail!(
                "the {kind} `{name}` is in several packages; choose one with --package: {}",
                names.join(", ")
            )
        }
    }
}

fn cargo(arguments: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` describes lull's own package in these. Build scripts that watch them would run again.
    let describes_lull = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_lull)) {
        command.env_remove(name);
    }
    let output = command.args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo {}", crate::process::reap::describe(output.status));
    Ok(output.stdout)
}
