//! The header and the coverage page.

use std::collections::BTreeMap;

use crate::{Api, Constant, Function};

impl Api {
    /// The text of `mpi.h`.
    pub fn header(&self) -> String {
        let define = |Constant { name, ctype, .. }: &Constant, value: &str| match ctype {
            Some(ctype) => format!("#define {name} (({ctype}){value})\n"),
            None => format!("#define {name} {value}\n"),
        };
        let mpich: String = self.constants.iter().map(|it| define(it, &it.mpich)).collect();
        let standard: String =
            self.constants.iter().filter_map(|it| Some(define(it, it.standard.as_ref()?))).collect();
        let twins = |line: String| format!("{line}\n{}\n", line.replacen(" MPI", " PMPI", 1));
        let (conversions, common): (Vec<_>, Vec<_>) = (self.functions.iter())
            .filter(|function| function.chapter != "bindings")
            .partition(|function| is_outside_standard_abi(&function.name));
        let functions: String = common.into_iter().map(prototype).map(twins).collect();
        (self.template("mpi.h.in").replace("@MPICH_CONSTANTS@\n", &mpich))
            .replace("@STANDARD_CONSTANTS@\n", &standard)
            .replace(
                "@MPICH_FUNCTIONS@\n",
                &conversions.into_iter().map(prototype).map(twins).collect::<String>(),
            )
            .replace("@FUNCTIONS@\n", &functions)
    }

    /// The text of `docs/coverage.md`.
    pub fn coverage(&self) -> String {
        let mut chapters = BTreeMap::<&str, Vec<&str>>::new();
        for function in self.functions.iter().filter(|function| function.name.starts_with("MPI_")) {
            chapters.entry(&function.chapter).or_default().push(&function.name);
        }
        let mut page = format!(
            "# Coverage of the C interface\n\n\
             <!-- Generated: cargo run -p lull-capi-generator --example coverage > docs/coverage.md -->\n\n\
             lull has all {} functions of MPI 5.0 in MPICH's ABI, each with its `PMPI_` twin. None is missing.\n\
             `[_c]` marks a function and its large-count form, which count as two.\n",
            chapters.values().map(Vec::len).sum::<usize>()
        );
        for (chapter, names) in &chapters {
            page += &format!("\n## {}\n\n{}\n", title(chapter), listing(names));
        }
        page
    }
}

/// The standard ABI has no `MPI_Fint`, and so none of the conversions to and from Fortran.
fn is_outside_standard_abi(name: &str) -> bool {
    ["_c2f", "_f2c", "_f2f", "_f082"].iter().any(|conversion| name.contains(conversion))
}

fn prototype(function: &Function) -> String {
    let mut params: Vec<_> = function.params.iter().map(|param| param.ctype.declare(&param.name)).collect();
    // The standard's one variadic function, which reads only its fixed argument.
    params.extend((function.name == "MPI_Pcontrol").then(|| "...".to_owned()));
    let list = if params.is_empty() { "void".to_owned() } else { params.join(", ") };
    // These left the standard before it had `const`.
    let is_old = ["MPI_Address", "MPI_Type_hindexed", "MPI_Type_struct"].contains(&function.name.as_str());
    let list = if is_old { list.replace("const ", "") } else { list };
    let call = format!("{}({list});", function.name);
    let line =
        function.returns.as_ref().map_or_else(|| format!("int {call}"), |returns| returns.declare(&call));
    if is_outside_standard_abi(&function.name) { line } else { line.replace("MPI_Fint", "int") }
}

fn title(chapter: &str) -> String {
    match chapter {
        "io" => "I/O".to_owned(),
        _ => chapter[..1].to_uppercase() + &chapter[1..].replace('_', " "),
    }
}

fn listing(names: &[&str]) -> String {
    let has_large = |name: &str| names.contains(&format!("{name}_c").as_str());
    let mut entries: Vec<_> =
        (names.iter().filter(|name| !name.strip_suffix("_c").is_some_and(|n| names.contains(&n))))
            .map(|name| format!("`{name}{}`", if has_large(name) { "[_c]" } else { "" }))
            .collect();
    entries.sort();
    entries.chunks(4).map(|line| line.join(", ")).collect::<Vec<_>>().join(",\n")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn the_coverage_page_is_current() {
        let capi = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let page = std::fs::read_to_string(capi.join("../docs/coverage.md")).unwrap();
        assert!(page.contains("all 700 functions"), "a standard function is listed twice or not at all");
        assert!(
            page == crate::Api::read(&capi).coverage(),
            "run: cargo run -p lull-capi-generator --example coverage > docs/coverage.md"
        );
    }
}
