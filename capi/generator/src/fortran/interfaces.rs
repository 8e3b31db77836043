//! `mpif.h`, and the source of the modules.

use super::argument::{UNCHECKED, word};
use super::{Argument, Binding, Routine};
use crate::{Api, Constant};

/// The last column of fixed form, in which `mpif.h` must be valid too.
const FIXED_WIDTH: usize = 72;

/// How a buffer is declared.
#[derive(Clone, Copy, PartialEq)]
enum Choice {
    Address,
    Descriptor,
}

impl Api {
    /// The text of `mpif.h`.
    pub fn mpif_h(&self) -> String {
        let declare = |routine: Routine| {
            let (name, result) = (routine.name().to_uppercase(), routine.result_type()?.to_uppercase());
            Some(["", "P"].map(|twin| format!("      {result}, EXTERNAL :: {twin}{name}\n")).concat())
        };
        let text =
            self.classic_names(&self.routines(Binding::Classic).filter_map(declare).collect::<String>());
        assert!(text.lines().all(|line| line.len() <= FIXED_WIDTH), "a line of mpif.h is too long");
        text
    }

    /// The source of the modules `mpi_f08_types`, `mpi` and `mpi_f08`.
    pub fn fortran_modules(&self) -> String {
        let text = repeated(&self.template("fortran/mpi.F90.in"));
        let classic = self.routines(Binding::Classic).filter(|routine| !routine.is_removed());
        let f08: Vec<_> = self.routines(Binding::F08).collect();
        text.replace("@CLASSIC_NAMES@\n", &self.classic_names(""))
            .replace("@CLASSIC_ROUTINES@\n", &classic.map(|it| it.classic_interface()).collect::<String>())
            .replace("@F08_CONSTANTS@\n", &self.fortran_constants().map(f08_constant).collect::<String>())
            .replace("@F08_ROUTINES@\n", &f08.iter().map(|it| it.f08_interface(&f08)).collect::<String>())
            .replace("@UNCHECKED_BUF@", &UNCHECKED.replace('@', "buf"))
    }

    fn classic_names(&self, functions: &str) -> String {
        let declare = |constant: &Constant| {
            let kind = if constant.ctype.as_deref() == Some("MPI_Offset") { 8 } else { 4 };
            format!("      INTEGER({kind}), PARAMETER :: {}={}\n", constant.name, value(constant))
        };
        (self.template("fortran/mpif.h.in").replace("@FUNCTIONS@\n", functions))
            .replace("@CONSTANTS@\n", &self.fortran_constants().map(declare).collect::<String>())
    }
}

/// Writes the lines between `@EACH a=b c=d` and `@END` once for each word, whose halves replace `@1` and `@2`.
fn repeated(template: &str) -> String {
    let mut parts = template.split("@EACH ");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (words, rest) = part.split_once('\n').expect("lines follow");
        let (lines, rest) = rest.split_once("@END\n").expect("each repeated part ends");
        for (first, second) in words.split(' ').map(|word| word.split_once('=').unwrap_or((word, ""))) {
            text += &lines.replace("@1", first).replace("@2", second);
        }
        text += rest;
    }
    text
}

fn value(constant: &Constant) -> i32 {
    // C's limits on strings count the final zero, but for those of an info object.
    let counts_zero = constant.name.starts_with("MPI_MAX_") && !constant.name.starts_with("MPI_MAX_INFO_");
    constant.number() - i32::from(counts_zero)
}

fn f08_constant(constant: &Constant) -> String {
    let (name, value) = (&constant.name, value(constant));
    match constant.ctype.as_deref() {
        Some(handle) if handle != "MPI_Offset" => {
            format!("type({handle}), parameter :: {name} = {handle}({value})\n")
        }
        other => format!("{}, parameter :: {name} = {value}\n", Binding::F08.spell(other.unwrap_or("c_int"))),
    }
}

impl Routine<'_> {
    fn result_type(&self) -> Option<String> {
        self.function.returns.as_ref().map(|result| self.binding.spell(word(result)))
    }

    /// Only a buffer that outlives the call needs a descriptor. For the others a copy by the compiler is right.
    fn classic_interface(&self) -> String {
        let name = self.name();
        let plain = self.specific(name, Choice::Address, None);
        if !self.keeps_buffer() {
            return plain;
        }
        let described = self.specific(name, Choice::Descriptor, Some(&format!("{name}_fts")));
        format!("#if C_DESCRIPTORS\n{described}#else\n{plain}#endif\n")
    }

    fn f08_interface(&self, all: &[Routine]) -> String {
        let declarations = |it: &Routine| -> Vec<_> {
            let same_kinds = |text: String| text.replace("MPI_COUNT_KIND", "MPI_ADDRESS_KIND");
            it.arguments().into_iter().map(|argument| same_kinds(argument.declaration)).collect()
        };
        let name = self.name();
        let generic = match all.iter().find(|it| name.strip_suffix("_c") == Some(it.name())) {
            // Its counts are as wide as addresses already.
            Some(small) if declarations(small) == declarations(self) => return String::new(),
            // A callback's interface cannot tell two procedures apart.
            Some(small) if !self.arguments().iter().any(|it| it.declaration.starts_with("procedure")) => {
                small.name()
            }
            _ => name,
        };
        let with_generic = |specific: String, choice| {
            let label = (choice == Choice::Descriptor && self.keeps_buffer()).then_some(specific.as_str());
            let add =
                |twin| format!("interface {twin}{generic}\nprocedure {twin}{specific}\nend interface\n");
            self.specific(&specific, choice, label) + &add("") + &add("P")
        };
        let plain = with_generic(format!("{name}_f08"), Choice::Address);
        if !self.has_buffer() {
            return plain;
        }
        format!(
            "#if DESCRIPTORS\n{}#else\n{plain}#endif\n",
            with_generic(format!("{name}_f08ts"), Choice::Descriptor)
        )
    }

    /// The interface of the procedure `name` and of its twin. `label` is its symbol where it has C's binding.
    fn specific(&self, name: &str, choice: Choice, label: Option<&str>) -> String {
        let arguments: Vec<_> = self.arguments().into_iter().filter(Argument::is_in_fortran).collect();
        let mut names: Vec<_> = arguments.iter().map(|argument| argument.name.as_str()).collect();
        let mut lines: Vec<_> =
            arguments.iter().map(|it| self.declare(it, choice).replace('@', &it.name)).collect();
        if self.has_ierror() {
            names.push("ierror");
            let optional = if self.binding == Binding::F08 { ", optional" } else { "" };
            lines.push(format!("integer(4){optional} :: ierror"));
        }
        lines.extend(self.result_type().map(|result| format!("{result} :: {name}")));
        let unit = if self.function.returns.is_some() { "function" } else { "subroutine" };
        let list =
            names.chunks(4).map(|chunk| format!(" &\n{}", chunk.join(", "))).collect::<Vec<_>>().join(",");
        let [bound, twin_bound] = label
            .map(|label| [format!(" BOUND('{label}')"), format!(" ALSO_BOUND('P{label}')")])
            .unwrap_or_default();
        format!(
            "interface\n{unit} {name}({list} &\n){bound}\nimport\n{}\nend {unit}\nend interface\n\
             procedure({name}){twin_bound} :: &\nP{name}\n",
            lines.join("\n")
        )
    }

    fn declare(&self, argument: &Argument, choice: Choice) -> String {
        // Programs pass a scalar for an array that MPI_IN_PLACE makes unused, and an array for a datatype. The module of
        // MPICH 4.0 lets them.
        let is_loose = self.binding == Binding::Classic
            && self.function.chapter == "collectives"
            && (self.has("sdispls") || self.has("displs"))
            && (argument.declaration.ends_with("(*)") || argument.name.ends_with("type"));
        if is_loose {
            return format!("{UNCHECKED}\n{}", argument.declaration);
        }
        if argument.section.is_none() {
            return argument.declaration.clone();
        }
        // A compiler may assume that nobody keeps the address of an `intent(in)` argument.
        let is_kept = self.keeps_buffer();
        let intent = if argument.is_read_only && !is_kept { ", intent(in)" } else { "" };
        match choice {
            Choice::Address => format!("{UNCHECKED}\nreal{intent} :: @(*)"),
            Choice::Descriptor if is_kept => "type(*), asynchronous :: @(..)".to_owned(),
            Choice::Descriptor => format!("type(*){intent} :: @(..)"),
        }
    }
}
