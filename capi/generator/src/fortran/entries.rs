//! The Rust source of the Fortran library's exported symbols.
//!
//! | Symbol | Declared by | A buffer is | Calls |
//! |---|---|---|---|
//! | `mpi_isend_` | `mpif.h`, `mpi` | An address | `MPI_Isend` |
//! | `MPI_Isend_fts` | `mpi` | A descriptor | `mpi_isend_` |
//! | `mpi_isend_f08_` | `mpi_f08` | An address | `MPI_Isend` |
//! | `mpi_isend_f08ts_`, `MPI_Isend_f08ts` | `mpi_f08` | A descriptor | `mpi_isend_f08_` |
//!
//! Each has a profiling twin, which calls the twins.

use std::collections::BTreeMap;

use super::argument::machine_type;
use super::{Argument, Binding, Routine, Section};
use crate::{Api, Function};

#[derive(Default)]
struct Source {
    /// The declarations of the C functions, by name.
    imports: BTreeMap<String, String>,
    /// Many entry points differ only in what they call, and so share a body. This numbers the bodies.
    bodies: BTreeMap<String, usize>,
    exports: String,
}

impl Api {
    /// The text that `capi/fortran/src/entries.rs` includes.
    pub fn fortran_entries(&self) -> String {
        let mut source = Source::default();
        for routine in self.routines(Binding::Classic).chain(self.routines(Binding::F08)) {
            source.add(&routine, self.target(&routine));
        }
        let Source { imports, bodies, exports } = source;
        let imports: String = imports.into_values().collect();
        let bodies: String =
            bodies.iter().map(|(body, number)| format!("unsafe fn body{number}{body}\n")).collect();
        format!("unsafe extern \"C\" {{\n{imports}}}\n{bodies}{exports}")
    }

    /// The constants that the Fortran library's own code needs.
    pub fn fortran_library_constants(&self) -> String {
        self.fortran_constants()
            .map(|it| format!("pub const {}: i32 = {};\n", it.name, it.number()))
            .collect()
    }

    /// The C function that a routine calls. Fortran stores attributes as integers, which takes a private one.
    fn target<'a>(&'a self, routine: &Routine<'a>) -> &'a Function {
        let name = match routine.name() {
            "MPI_Attr_put" => "MPII_Comm_set_attr".to_owned(),
            "MPI_Attr_get" => "MPII_Comm_get_attr".to_owned(),
            name if routine.has("attribute_val") => name.replacen("MPI", "MPII", 1),
            _ => return routine.function,
        };
        self.functions.iter().find(|function| function.name == name).expect("the bindings' chapter has it")
    }
}

impl Source {
    fn add(&mut self, routine: &Routine, target: &Function) {
        let (name, lower) = (routine.name(), routine.name().to_lowercase());
        let signature = signature(target);
        let import = |prefix| format!("fn {prefix}{}{signature};\n", target.name);
        self.imports.insert(target.name.clone(), import("") + &import("P"));
        let symbol =
            if routine.binding == Binding::Classic { format!("{lower}_") } else { format!("{lower}_f08_") };
        self.export(routine, &symbol, &target.name, routine.converting(&signature));
        let described = match routine.binding {
            Binding::Classic => vec![(format!("{name}_fts"), routine.keeps_buffer())],
            Binding::F08 => vec![
                (format!("{lower}_f08ts_"), routine.has_buffer()),
                (format!("{name}_f08ts"), routine.keeps_buffer()),
            ],
        };
        for (described, _) in described.iter().filter(|(_, exists)| *exists) {
            self.export(routine, described, &symbol, routine.resolving_sections());
        }
    }

    /// Exports `symbol` and its twin, which give `body` the function `next` or its twin.
    fn export(&mut self, routine: &Routine, symbol: &str, next: &str, body: String) {
        let count = self.bodies.len();
        let number = *self.bodies.entry(body).or_insert(count);
        let twin = |name: &str| format!("{}{name}", if name.starts_with('M') { 'P' } else { 'p' });
        let (names, declared) = routine.parameters();
        for (symbol, next) in [(symbol.to_owned(), next.to_owned()), (twin(symbol), twin(next))] {
            self.exports += &format!(
                "#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}({declared}){} {{ body{number}({next}, {names}) }}\n",
                routine.result()
            );
        }
    }
}

fn signature(function: &Function) -> String {
    let params: Vec<_> = function.params.iter().map(|it| format!("_: {}", machine_type(&it.ctype))).collect();
    format!("({}) -> {}", params.join(", "), function.returns.as_ref().map_or("i32", machine_type))
}

impl Routine<'_> {
    /// What a Fortran compiler passes: the names, and their declaration.
    fn parameters(&self) -> (String, String) {
        let arguments = self.arguments();
        let passed = || arguments.iter().filter(|argument| argument.is_in_fortran());
        let mut all: Vec<_> = passed().map(|argument| (argument.name.clone(), "Address")).collect();
        all.extend(self.has_ierror().then(|| ("ierror".to_owned(), "Address")));
        all.extend(passed().filter(|it| it.has_length()).map(|it| (format!("{}_length", it.name), "usize")));
        (
            all.iter().map(|(name, _)| format!("{name}, ")).collect(),
            all.iter().map(|(name, ty)| format!("{name}: {ty}, ")).collect(),
        )
    }

    fn result(&self) -> String {
        self.function.returns.as_ref().map(|it| format!(" -> {}", machine_type(it))).unwrap_or_default()
    }

    /// The body that converts the arguments and calls C. The adapters are temporaries, which store their results as the
    /// statement ends.
    fn converting(&self, signature: &str) -> String {
        let (arguments, width) = (self.arguments(), self.attribute_type());
        let mut passed: Vec<_> = arguments.iter().map(|it| it.conversion.replace('@', &it.name)).collect();
        passed.extend(self.has("attribute_val").then(|| format!("<{width} as Attribute>::KIND")));
        let mut code = format!("let code = call({});", passed.join(", "));
        if self.has("query_fn") {
            code += "if code == MPI_SUCCESS { callbacks::adapt_request(request) }";
        } else if self.has("extra_state") && !self.has("datarep") {
            let keyval = &arguments[2].name;
            code += &format!("if code == MPI_SUCCESS {{ callbacks::adapt_keyval::<{width}>({keyval}) }}");
        }
        code += match self.function.returns {
            Some(_) => "code",
            None if self.has_ierror() => "write(ierror, code)",
            None => "",
        };
        format!(
            "(call: unsafe extern \"C\" fn{signature}, {}){} {{ {code} }}",
            self.parameters().1,
            self.result()
        )
    }

    /// The body that takes descriptors, and calls the entry point that takes addresses.
    fn resolving_sections(&self) -> String {
        let (arguments, call) = (self.arguments(), self.name());
        let mut code = String::new();
        if self.has("result_count") {
            code += "let origin_count = unless_no_op(op, origin_count);";
        }
        if call == "MPI_Fetch_and_op" {
            code += "let all = [origin_addr, result_addr, datatype, target_rank, target_disp, op, win]; \
                     if let Some(code) = fetch_across_gaps(all)? { return Ok(code) }";
        }
        for (index, Argument { name, section, is_read_only, .. }) in arguments.iter().enumerate() {
            code += &match section {
                None => continue,
                Some(Section::Typed) => {
                    let (count, datatype) = (&arguments[index + 1].name, &arguments[index + 2].name);
                    let width = machine_type(&self.function.params[index + 1].ctype);
                    format!(
                        "let mut typed = Typed::<{width}>::new(c\"{call}\", c\"{name}\", {name}, {count}, {datatype})?; \
                         let ({name}, {count}, {datatype}) = typed.arguments();"
                    )
                }
                Some(Section::Copied) => format!("let {name} = copies.add({name}, {is_read_only});"),
                Some(Section::FirstElement) => format!("let {name} = first_element({name});"),
                Some(Section::WholeItem) => {
                    format!("let {name} = whole_item(c\"{name}\", {name}, datatype)?;")
                }
                Some(Section::Refused) => {
                    format!("let {name} = contiguous(\"{call}\", \"{name}\", {name})?;")
                }
            };
        }
        let (names, declared) = self.parameters();
        code += &format!("let mut code = MPI_SUCCESS; let ierror = (&raw mut code).cast(); next({names});");
        if arguments.iter().any(|argument| argument.section == Some(Section::Copied)) {
            let end = if self.has("request") { "hand_to(request)" } else { "store()" };
            code = format!(
                "let mut copies = Copies::default(); {code} if code == MPI_SUCCESS {{ copies.{end} }}"
            );
        }
        let owner =
            self.function.params.iter().find(|it| it.wrapper == "In" && it.errhandler_owner.is_some());
        let owner = owner.map_or("None".to_owned(), |it| format!("{}(read({}))", it.kind, it.name));
        // Without `black_box`, the compiler would inline `next`, and so bypass a tool that replaces it.
        format!(
            "(next: unsafe extern \"C\" fn({declared}), {declared}) {{ let next = black_box(next); \
             let outcome = (|| {{ {code} Ok(code) }})(); \
             write(ierror, outcome.unwrap_or_else(|code| Owner::{owner}.raise(code))) }}"
        )
    }
}
