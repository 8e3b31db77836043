//! The results as one HTML file, which has no script and loads nothing.

mod canvas;
mod plots;

use super::results::{Results, Table};

pub fn write(results: &Results) -> String {
    let (tool, command, style) = (results.tool_name(), escape(&results.command), include_str!("style.css"));
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>lull {tool}</title>\n<style>\n{style}</style>\n\
         <h1>lull {tool}</h1>\n<p><code>{command}</code></p>\n<p class=\"aside\">{}; lull {}. {}</p>\n",
        escape(&results.machine),
        env!("CARGO_PKG_VERSION"),
        results.legend()
    );
    let failures =
        results.failures().into_iter().map(|it| format!("<li class=\"failure\">{}</li>\n", escape(&it)));
    let findings = results.findings.iter().map(|it| format!("<li>{}</li>\n", escape(it)));
    page += &format!("<ul>\n{}</ul>\n", failures.chain(findings).collect::<String>());
    let trade_offs = plots::trade_offs(results);
    if !trade_offs.is_empty() {
        page += "<h2>Latency against CPU spent</h2>\n<p>A rank idles, and then a message comes. \
                 Lower left is better: it answers sooner, and has used less of its core meanwhile.</p>\n";
        page += &trade_offs;
    }
    for table in results.tables() {
        page += &format!(
            "<h2>{}</h2>\n{}{}",
            escape(&table.title),
            plots::of(results, &table.cases),
            tabulate(&table)
        );
    }
    page + "</html>\n"
}

fn tabulate(table: &Table) -> String {
    let row = |tag: &str, cells: &[String]| {
        let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
        format!("<tr>{cells}</tr>\n")
    };
    let rows: String = table.rows.iter().map(|cells| row("td", cells)).collect();
    format!("<div class=\"table\"><table>\n{}{rows}</table></div>\n", row("th", &table.header))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
