//! The tables of `docs/mpiexec.md`.

use super::table::{Meaning, Row, Source, TOPICS};

const MARK: &str =
    "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p lull-launcher the_page_shows_the_table -->\n";

fn line(row: &Row) -> String {
    let spellings: Vec<_> = row.spellings.split(' ').map(|spelling| format!("`{spelling}`")).collect();
    let code = |flag: &&str| format!("`{}`", flag.trim_end_matches("={}"));
    let meaning = match row.meaning {
        Meaning::Is(flags) => flags.iter().map(code).collect::<Vec<_>>().join(" "),
        Meaning::ForAll(flag) => format!("{} for each program", code(&flag)),
        Meaning::Read(text, _) => text.into(),
        Meaning::Needless(reason) => format!("Ignored. {reason}"),
        Meaning::Refused(advice) => format!("Refused: {advice}"),
    };
    let source = match row.source {
        Source::Mpich => "MPICH",
        Source::Intel => "Intel",
        Source::OpenMpi => "Open MPI",
        Source::Several => "Several",
    };
    format!("| {} | {} | {source} | {meaning} |\n", spellings.join(", "), row.values)
}

#[test]
fn the_page_shows_the_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/mpiexec.md");
    let page = std::fs::read_to_string(path).unwrap();
    let mut expected = format!("{}{MARK}", page.split_once(MARK).unwrap().0);
    for (topic, rows) in TOPICS {
        expected += &format!("\n## {topic}\n\n| Spellings | Value | From | In lull |\n|---|---|---|---|\n");
        expected.extend(rows.iter().map(line));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == expected, "docs/mpiexec.md is stale: {MARK}");
}
