//! The results as one HTML file, which has no script and loads nothing.

mod histograms;
mod picture;
mod plots;

use super::Results;
use crate::table::escape;

impl Results {
    /// What `--html` writes.
    pub fn to_html(&self) -> String {
        write(self)
    }
}

fn write(results: &Results) -> String {
    let (tool, command, style) = (results.tool_name(), escape(&results.command), include_str!("style.css"));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>lull {tool}</title>\n<style>\n{style}</style>\n\
         <h1>lull {tool}</h1>\n<p><code>{command}</code></p>\n<p class=\"aside\">{}; lull {}. {}</p>\n",
        escape(&results.machine),
        escape(&results.lull),
        results.legend()
    );
    let failures = results.warnings.iter().cloned().chain(results.failures());
    let failures = failures.map(|it| format!("<li class=\"failure\">{}</li>\n", escape(&it)));
    let findings = results.findings.iter().map(|it| format!("<li>{}</li>\n", escape(it)));
    let class = if results.advised.is_some() { " class=\"advice\"" } else { "" };
    page += &format!("<ul{class}>\n{}</ul>\n", failures.chain(findings).collect::<String>());
    let trade_offs = plots::trade_offs(results);
    if !trade_offs.is_empty() {
        page += "<h2>Latency against CPU spent</h2>\n";
        page += &trade_offs;
    }
    for section in results.sections() {
        page += &format!(
            "<h2>{}</h2>\n{}{}",
            escape(&section.title),
            plots::of(results, &section.cases),
            section.table.html()
        );
    }
    page + "</html>\n"
}
