//! Which C functions Fortran has, and in which of its interfaces. `capi/fortran` has the templates, and what the entry
//! points call.

mod argument;
mod entries;
mod interfaces;

use argument::{Argument, Section};

use crate::{Api, Constant, Function};

/// MPI has removed these, so no module declares them. They take addresses in default integers.
const REMOVED: [&str; 10] = [
    "MPI_Address",
    "MPI_Errhandler_create",
    "MPI_Errhandler_get",
    "MPI_Errhandler_set",
    "MPI_Type_extent",
    "MPI_Type_hindexed",
    "MPI_Type_hvector",
    "MPI_Type_lb",
    "MPI_Type_struct",
    "MPI_Type_ub",
];

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// `mpif.h` and the module `mpi`, whose handles are integers.
    Classic,
    F08,
}

/// A C function as one binding has it.
struct Routine<'a> {
    function: &'a Function,
    binding: Binding,
}

impl Api {
    fn routines(&self, binding: Binding) -> impl Iterator<Item = Routine<'_>> {
        self.functions.iter().map(move |function| Routine { function, binding }).filter(Routine::exists)
    }

    fn fortran_constants(&self) -> impl Iterator<Item = &Constant> {
        self.constants.iter().filter(|it| !it.name.starts_with("MPI_T_") && !it.name.starts_with("MPI_F_"))
    }
}

impl Constant {
    /// Its value in MPICH's ABI.
    fn number(&self) -> i32 {
        let text = self.mpich.trim_matches(['(', ')']);
        let number = match text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).map(u32::cast_signed),
            None => text.parse(),
        };
        number.unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }
}

impl Routine<'_> {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn exists(&self) -> bool {
        let Function { name, chapter, params, .. } = self.function;
        let is_for_c = ["tools", "bindings"].contains(&chapter.as_str())
            || ["_c2f", "2c", "_toint", "_fromint", "MPIX_Delete_"].iter().any(|part| name.contains(part))
            || params.iter().any(|param| param.wrapper == "StaticTextOut");
        !is_for_c
            && match self.binding {
                Binding::Classic => !name.ends_with("_c"),
                Binding::F08 => !self.is_old(),
            }
    }

    fn is_removed(&self) -> bool {
        REMOVED.contains(&self.name())
    }

    /// Whether it is from before Fortran had integers as wide as an address.
    fn is_old(&self) -> bool {
        self.is_removed() || ["MPI_Attr_", "MPI_Keyval_"].iter().any(|start| self.name().starts_with(start))
    }

    fn has_ierror(&self) -> bool {
        self.function.returns.is_none() && self.name() != "MPI_Pcontrol"
    }

    fn has(&self, param: &str) -> bool {
        self.function.params.iter().any(|it| it.name == param)
    }

    fn arguments(&self) -> Vec<Argument> {
        (0..self.function.params.len()).map(|index| self.argument(index)).collect()
    }

    fn has_buffer(&self) -> bool {
        self.arguments().iter().any(|argument| argument.section.is_some())
    }

    /// Whether a buffer, or its address, is still in use after the call. A copy that the compiler made would not do.
    fn keeps_buffer(&self) -> bool {
        let name = self.name();
        self.has_buffer()
            && (self.has("request")
                || self.function.chapter == "one_sided"
                || ["_begin", "_end", "attach", "Get_address"].iter().any(|part| name.contains(part)))
    }

    /// What becomes of an array section that is passed as the buffer with this index.
    fn section(&self, index: usize) -> Section {
        let (name, params) = (self.name(), &self.function.params);
        let kinds: Vec<_> = params[index + 1..].iter().take(2).map(|param| param.kind.as_str()).collect();
        // The other collectives have one datatype for several blocks, or for two buffers.
        let is_shared = (self.function.chapter == "collectives" && params[index].name != "buffer")
            || name.starts_with("MPI_Reduce_local");
        if kinds == ["Count", "Datatype"] && !is_shared {
            Section::Typed
        } else if is_shared || name.to_lowercase().contains("pack") {
            Section::Copied
        } else if self.has("size") || self.has("partitions") {
            Section::Refused
        } else if self.has("compare_addr") {
            Section::WholeItem
        } else {
            Section::FirstElement
        }
    }
}
