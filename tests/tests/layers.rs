//! Imports go only downward: between crates, and between the modules of the core and of the launcher.

use std::fs;
use std::path::{Path, PathBuf};

use lull_tests::{Job, root};
use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;

/// Each list starts at the bottom.
const CRATES: &[&str] = &[
    "critical-section",
    "transport",
    "shm-transport",
    "tcp-transport",
    "rdma-transport",
    "pmi",
    "monitor",
    "core",
    "bridge",
    "runtime/macros",
    "runtime",
    "mpiio",
    "capi/generator",
    "capi",
    "capi/fortran",
    "capi/prefix",
    "benches",
    "launcher",
    "examples",
    "examples/ffi",
    "tests/programs/ffi",
    "tests",
];
const CORE: &[&str] = &[
    "sys", "layout", "config", "datatype", "op", "p2p", "net", "progress", "coll", "comm", "rma", "dpm",
    "init",
];
const LAUNCHER: &[&str] = &[
    "failure",
    "text",
    "binding",
    "wire",
    "process",
    "hosts",
    "loader",
    "executable",
    "cargo",
    "stage",
    "tree",
    "monitor",
    "agent",
    "cli",
    "plan",
    "coordinator",
    "spawn",
    "bench",
    "fuzz",
];

/// What the core's modules may take from its root, which has them from the bottom layer.
const ERRORS: &[&str] = &["Error", "ErrorKind", "Result", "fail"];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|&it| it == "rs").map(|_| path.to_owned()).into_iter().collect(),
    }
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(ident)) if ident == word)
}

fn is_mark(token: Option<&TokenTree>, mark: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == mark)
}

/// The names that the code of a module, `depth` below its crate's root, takes from that root.
fn imports(code: TokenStream, depth: usize) -> Vec<String> {
    let (tokens, mut found) = (Vec::from_iter(code), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            let is_module = at >= 2 && is_word(tokens.get(at - 2), "mod");
            found.extend(imports(group.stream(), depth + usize::from(is_module)));
        }
        let is_step = |at: usize, word| is_word(tokens.get(at), word) && is_mark(tokens.get(at + 1), ':');
        let supers = (0..).take_while(|step| is_step(at + 3 * step, "super")).count();
        let steps = if is_step(at, "crate") { 1 } else { supers * usize::from(supers == depth) };
        match tokens.get(at + 3 * steps).filter(|_| steps > 0) {
            Some(TokenTree::Group(list)) => {
                let list = Vec::from_iter(list.stream());
                let paths = list.split(|token| is_mark(Some(token), ','));
                found.extend(paths.filter_map(|path| Some(path.first()?.to_string())));
            }
            name => found.extend(name.map(TokenTree::to_string)),
        }
    }
    found
}

/// Describes each import, in a crate's `folder`, of what is neither in a layer below nor `allowed`.
fn upward_imports(folder: &Path, layers: &[&str], allowed: &[&str]) -> Vec<String> {
    let mut faults = Vec::new();
    for file in sources(folder) {
        let name = file.strip_prefix(folder).unwrap().with_extension("");
        let modules: Vec<_> = name.iter().map(|it| it.to_str().unwrap()).filter(|&it| it != "mod").collect();
        // A test may drive a layer through those above it.
        if ["lib", "main"].contains(&modules[0]) || modules.contains(&"tests") {
            continue;
        }
        let own = layers.iter().position(|&layer| layer == modules[0]);
        let below = &layers[..=own.unwrap_or_else(|| panic!("{} is in no layer", file.display()))];
        let names = imports(fs::read_to_string(&file).unwrap().parse().unwrap(), modules.len());
        let upward = names.iter().filter(|name| !below.iter().chain(allowed).any(|it| it == name));
        faults.extend(upward.map(|import| format!("{} imports {import}", name.display())));
    }
    faults
}

#[test]
fn the_cores_modules_import_only_from_below() {
    assert_eq!(upward_imports(&root().join("core/src"), CORE, ERRORS), [""; 0]);
}

#[test]
fn the_launchers_modules_import_only_from_below() {
    assert_eq!(upward_imports(&root().join("launcher/src"), LAUNCHER, &[]), [""; 0]);
}

#[test]
fn crates_depend_only_on_those_below() {
    let job = Job::command(env!("CARGO")).args(["metadata", "--no-deps", "--format-version", "1"]);
    let metadata: Value = serde_json::from_str(&job.current_dir(root()).run().success().stdout).unwrap();
    let path = |value: &Value| value.as_str().map(PathBuf::from);
    let layer = |folder: &Path| {
        let layer =
            CRATES.iter().position(|name| path(&metadata["workspace_root"]).unwrap().join(name) == folder);
        layer.unwrap_or_else(|| panic!("{} is in no layer", folder.display()))
    };
    for package in metadata["packages"].as_array().unwrap() {
        let own = layer(path(&package["manifest_path"]).unwrap().parent().unwrap());
        // A crate's own tests may use any other.
        for dependency in package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"] != "dev")
        {
            let is_below = path(&dependency["path"]).is_none_or(|folder| layer(&folder) < own);
            assert!(is_below, "{} depends on {}", package["name"], dependency["name"]);
        }
    }
}

#[test]
fn an_upward_import_is_found_however_it_is_spelt() {
    let cases = [
        ("use crate::high::A;", true),
        ("use crate::{low::A, high::{B, C}};", true),
        ("fn f() { g(crate::high::h()) }", true),
        ("use super::super::high;", true),
        ("mod tests { use super::super::super::high; }", true),
        ("use crate::Reexport;", true),
        ("use crate::*;", true),
        ("use super::high; pub(crate) use crate::low::high; // crate::high", false),
        ("mod tests { use super::super::high; }", false),
    ];
    let folder = lull_tests::tempdir().unwrap();
    fs::create_dir(folder.path().join("low")).unwrap();
    for (code, is_upward) in cases {
        fs::write(folder.path().join("low/part.rs"), code).unwrap();
        let faults = upward_imports(folder.path(), &["low", "high"], &[]);
        assert_eq!(faults.len(), usize::from(is_upward), "{code}: {faults:?}");
    }
}
