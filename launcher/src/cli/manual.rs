//! The man page and the shells' completions, both made from the flags themselves.

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::Command;

/// The command without the subcommands that only lull itself runs.
fn public() -> clap::Command {
    let whole = Command::command();
    let about = whole.get_about().cloned().unwrap_or_default();
    let shown = whole.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    clap::Command::new("lull").version(env!("CARGO_PKG_VERSION")).about(about).subcommands(shown)
}

pub fn print_completions(shell: Shell) -> Result<u8> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "lull", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}

/// One page, with a section for each subcommand.
pub fn print_page() -> Result<u8> {
    let (mut lull, mut page) = (public().disable_help_subcommand(true), String::new());
    lull.build();
    let whole = Man::new(lull.clone());
    page += &text(|to| whole.render_title(to))?;
    page += &text(|to| whole.render_name_section(to))?;
    page += ".SH SYNOPSIS\n\\fBlull\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n.br\n\\fBlull \\-\\-version\\fR\n";
    for command in lull.get_subcommands_mut() {
        let usage = command.render_usage().to_string().replace("Usage:", "").replace('-', "\\-");
        let usage: Vec<_> = usage.lines().map(str::trim).collect();
        page += &format!(".SH \"LULL {}\"\n", command.get_name().to_uppercase());
        page += &format!("{}.\n.PP\n", command.get_about().cloned().unwrap_or_default());
        page += &format!("{}\n", usage.join("\n.br\n"));
        let options = text(|to| Man::new(command.clone()).render_options_section(to))?;
        page += &options.replace(".SH ", ".SS ");
    }
    page += ".SH ENVIRONMENT\n\\fBlull info\\fR lists every variable with its value and meaning.\n";
    std::io::stdout().write_all(page.as_bytes())?;
    Ok(0)
}

fn text(render: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<String> {
    let mut bytes = Vec::new();
    render(&mut bytes)?;
    Ok(String::from_utf8(bytes)?)
}
