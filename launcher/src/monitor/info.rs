//! `lull info`: each setting, its value, and where that comes from, and what the transports would use on this host.

use std::env;
use std::io::Write;

use anyhow::Result;
use lull_core::config::settings::{TABLE, misspelling};
use lull_core::net::describe_network;

use crate::{failure, text};

pub fn run() -> Result<u8> {
    let mut errors = Vec::new();
    let rows = TABLE.iter().map(|setting| {
        let value = env::var_os(setting.variable).unwrap_or_default().to_string_lossy().trim().to_owned();
        errors.extend(setting.check(&value).err());
        let (value, origin) =
            if value.is_empty() { (setting.default, "default") } else { (&*value, "environment") };
        let value = if value.is_empty() { "-".into() } else { text::printable(value) };
        vec![setting.variable.into(), value, origin.into(), setting.help.replace('`', "")]
    });
    let header = "setting,value,origin,meaning";
    let table = text::table(header, &header.split(',').collect::<Vec<_>>(), rows);
    text::print(&format!("lull {}\n\n{}\n", env!("CARGO_PKG_VERSION"), table.join("\n")))?;
    for (name, is_auto) in [("auto", true), ("ofi", false)] {
        text::print(&format!("\nBetween hosts, --transport {name} uses {}.", describe_network(is_auto)))?;
    }
    text::print("\n")?;
    for name in env::vars_os().map(|(name, _)| text::printable(&name.to_string_lossy())) {
        let is_unknown = name.starts_with("LULL_") && TABLE.iter().all(|setting| setting.variable != name);
        let warning = misspelling(&name).or_else(|| is_unknown.then(|| format!("{name} is no setting")));
        warning.iter().try_for_each(|warning| writeln!(std::io::stderr(), "lull: {warning}"))?;
    }
    errors.iter().try_for_each(|error| writeln!(std::io::stderr(), "lull: {}", error.cause()))?;
    Ok(if errors.is_empty() { 0 } else { failure::USAGE })
}
