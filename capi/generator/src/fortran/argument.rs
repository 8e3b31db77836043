//! How Fortran declares each kind of parameter, and how its entry point hands it to C.

use super::{Binding, Routine};
use crate::Param;
use crate::ctype::CType;

/// The lines that make a compiler accept any type and rank for `@`, and pass its address.
pub const UNCHECKED: &str = "!GCC$ ATTRIBUTES NO_ARG_CHECK :: @\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: @\n\
                             !DIR$ IGNORE_TKR @\n!IBM* IGNORE_TKR @";

#[derive(Default)]
pub struct Argument {
    /// As the standard calls it, since a program may pass it by keyword.
    pub name: String,
    /// Its Fortran declaration, with `@` for the name. It is empty if only C has the parameter.
    pub declaration: String,
    /// The Rust expression for C's argument, with `@` for the address that Fortran passed.
    pub conversion: String,
    pub is_read_only: bool,
    /// Only a buffer has one.
    pub section: Option<Section>,
}

/// What to do with a buffer whose elements are not contiguous.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// Replace its count and datatype, which follow it.
    Typed,
    Copied,
    FirstElement,
    /// Its first item, which must have no gap.
    WholeItem,
    Refused,
}

impl Argument {
    fn new(declaration: impl Into<String>, conversion: impl Into<String>) -> Self {
        Self { declaration: declaration.into(), conversion: conversion.into(), ..Self::default() }
    }

    fn read_only(self) -> Self {
        let declaration = self.declaration.replacen(" ::", ", intent(in) ::", 1);
        Self { declaration, is_read_only: true, ..self }
    }

    pub fn is_in_fortran(&self) -> bool {
        !self.declaration.is_empty()
    }

    /// Whether the compiler passes its length after all the arguments.
    pub fn has_length(&self) -> bool {
        self.declaration.starts_with("character")
    }
}

/// The C type behind any pointers.
pub fn word(ctype: &CType) -> &str {
    match ctype {
        CType::Pointer { to: inner, .. } | CType::Array(inner, _) => word(inner),
        CType::Named(name) | CType::Callback(name) => name,
    }
}

/// The Rust type in which C takes or returns it.
pub fn machine_type(ctype: &CType) -> &'static str {
    match (ctype, word(ctype)) {
        (CType::Named(_), "MPI_Aint" | "MPI_Count" | "MPI_Offset") => "i64",
        (CType::Named(_), "c_double") => "f64",
        (CType::Named(_), name) if name != "MPI_File" => "i32",
        _ => "Address",
    }
}

impl Binding {
    /// Sizes are spelled out, so that flags which widen the default kinds cannot change them.
    pub fn spell(self, ctype: &str) -> String {
        match ctype {
            "MPI_Aint" => "integer(MPI_ADDRESS_KIND)".into(),
            "MPI_Count" => "integer(MPI_COUNT_KIND)".into(),
            "MPI_Offset" => "integer(MPI_OFFSET_KIND)".into(),
            "c_double" => "real(8)".into(),
            handle if self == Self::F08 && handle.starts_with("MPI_") => format!("type({handle})"),
            _ => "integer(4)".into(),
        }
    }
}

impl Routine<'_> {
    pub fn argument(&self, index: usize) -> Argument {
        let param = &self.function.params[index];
        let argument = match param.wrapper.as_str() {
            "Buf" | "BufMut" => Argument {
                is_read_only: param.wrapper == "Buf",
                section: Some(self.section(index)),
                ..Argument::new("type(*) :: @", "marker::buffer(@)")
            },
            _ => (self.exception(param).or_else(|| self.pointer(param)))
                .unwrap_or_else(|| self.integer_or_handle(param)),
        };
        let name = match param.name.as_str() {
            "indx" => "index",
            name if self.is_old() => name.trim_start_matches("comm_"),
            name => name,
        };
        Argument {
            name: name.replace("_attr_fn", if self.is_old() { "_fn" } else { "_attr_fn" }),
            ..argument
        }
    }

    /// The Rust type of an attribute, or of a callback's state.
    pub fn attribute_type(&self) -> &'static str {
        if self.is_old() { "i32" } else { "i64" }
    }

    fn conversion_count(&self) -> &'static str {
        if self.name().ends_with("_c") { "i64" } else { "i32" }
    }

    /// The parameters that mean something else in Fortran than their C type says.
    fn exception(&self, param: &Param) -> Option<Argument> {
        let (is_classic, width) = (self.binding == Binding::Classic, self.attribute_type());
        let attribute =
            format!("{} :: @", self.binding.spell(if self.is_old() { "c_int" } else { "MPI_Aint" }));
        let integers = |conversion: &str| Argument::new("integer(4) :: @(*)", conversion);
        let unchecked = format!("{UNCHECKED}\ninteger :: @(*)");
        Some(match (param.name.as_str(), param.wrapper.as_str()) {
            ("argc" | "argv", "") => Argument::new("", format!("0 as {}", machine_type(&param.ctype))),
            ("index", _) => Argument::new("integer(4) :: @", "Indices::one(@).raw()"),
            ("array_of_indices", _) => integers("Indices::some(@, outcount).raw()"),
            ("array_of_errcodes", _) => integers("marker::errcodes(@)"),
            (name, "Array") if name.ends_with("weights") => integers("marker::weights(@)").read_only(),
            (name, _) if name.ends_with("weights") => integers("marker::weights(@)"),
            ("buflen" | "pset_len", _) => Argument::new("integer(4) :: @", "TextLength::new(@).raw()"),
            ("attribute_val", "AddressOut") if self.is_old() => {
                Argument::new(attribute, "Narrowed::new(@).raw()")
            }
            ("attribute_val", "AddressOut") => Argument::new(attribute, "@"),
            ("extra_state", _) if self.has("query_fn") => Argument::new(attribute, "@"),
            ("extra_state", _) if self.has("datarep") => {
                let state =
                    "datarep::state(read_conversion_fn, write_conversion_fn, dtype_file_extent_fn, @)";
                Argument::new(attribute, state).read_only()
            }
            ("attribute_val" | "extra_state", _) => {
                Argument::new(attribute, format!("read::<{width}>(@) as Address")).read_only()
            }
            // It may be an integer, a `c_ptr` or a Cray pointer.
            ("baseptr", _) if is_classic => Argument::new(unchecked, "@"),
            // Programs pass the buffer itself, which an address would overwrite.
            ("buffer_addr", _) if is_classic => {
                Argument::new(unchecked, "(&mut 0_usize as *mut usize).cast()")
            }
            ("f_status", "Array") => Argument::new("integer(4) :: @(MPI_STATUS_SIZE)", "@").read_only(),
            (_, "In") if self.is_removed() && word(&param.ctype) == "MPI_Aint" => {
                Argument::new("integer(4) :: @", "read::<i32>(@).into()")
            }
            (_, "Out") if self.is_removed() && word(&param.ctype) == "MPI_Aint" => {
                Argument::new("integer(4) :: @", "Narrowed::new(@).raw()")
            }
            (_, "Array") if self.is_removed() && word(&param.ctype) == "MPI_Aint" => {
                integers("widened(@, count).as_mut_ptr().cast()")
            }
            _ => return None,
        })
    }

    /// Strings, statuses, callbacks and the like.
    fn pointer(&self, param: &Param) -> Option<Argument> {
        let text = |shape, conversion: &str| Argument::new(format!("character(*) :: @{shape}"), conversion);
        let is_several = param.name.starts_with("array_of_");
        let status = match (self.binding, is_several) {
            (Binding::Classic, false) => "integer(4) :: @(MPI_STATUS_SIZE)",
            (Binding::Classic, true) => "integer(4) :: @(MPI_STATUS_SIZE, *)",
            (Binding::F08, false) => "type(MPI_Status) :: @",
            (Binding::F08, true) => "type(MPI_Status) :: @(*)",
        };
        let keeps_indent = self.name().ends_with("_set_name") || param.name == "string";
        Some(match param.wrapper.as_str() {
            "Text" if keeps_indent => text("", "Text::indented(@, @_length).raw()").read_only(),
            "Text" => text("", "Text::new(@, @_length).raw()").read_only(),
            "TextOut" => text("", "TextOut::new(@, @_length).raw()"),
            "Words" if is_several => {
                text("(*)", "Words::commands(@, @_length, at_root(root, comm, count)).raw()").read_only()
            }
            "Words" => text("(*)", "Words::arguments(@, @_length, is_root(root, comm)).raw()").read_only(),
            "WordLists" => {
                text("(count, *)", "WordLists::new(@, @_length, at_root(root, comm, count)).raw()")
                    .read_only()
            }
            "StatusIn" => Argument::new(status, "marker::status(@)").read_only(),
            "StatusOut" => Argument::new(status, "marker::status(@)"),
            "F08StatusIn" => Argument::new("type(MPI_Status) :: @", "marker::status(@)").read_only(),
            "F08StatusOut" => Argument::new("type(MPI_Status) :: @", "marker::status(@)"),
            "AddressOut" => Argument::new("type(c_ptr) :: @", "@"),
            "Ranges" => Argument::new("integer(4) :: @(3, *)", "@").read_only(),
            _ if matches!(param.ctype, CType::Callback(_)) => self.callback(param),
            _ => return None,
        })
    }

    fn callback(&self, param: &Param) -> Argument {
        let declaration = match (self.binding, word(&param.ctype)) {
            (Binding::Classic, _) => "external :: @".to_owned(),
            (_, "MPI_Copy_function") => "procedure(MPI_Comm_copy_attr_function) :: @".to_owned(),
            (_, "MPI_Delete_function") => "procedure(MPI_Comm_delete_attr_function) :: @".to_owned(),
            (_, interface) => format!("procedure({interface}) :: @"),
        };
        let conversion = match param.name.as_str() {
            "read_conversion_fn" => format!("datarep::converter::<{}, 0>(@)", self.conversion_count()),
            "write_conversion_fn" => format!("datarep::converter::<{}, 1>(@)", self.conversion_count()),
            "dtype_file_extent_fn" => "datarep::extent as Address".to_owned(),
            _ => "@".to_owned(),
        };
        Argument::new(declaration, conversion)
    }

    /// None is `intent(out)`, which would let the compiler discard a variable that is also passed as an input.
    fn integer_or_handle(&self, param: &Param) -> Argument {
        let Param { name, ctype, wrapper, kind, .. } = param;
        let spelling = if kind == "Flag" { "logical(4)".into() } else { self.binding.spell(word(ctype)) };
        // C declares these as arrays because they may be null.
        let is_array =
            wrapper.starts_with("Array") && !["provided", "fh", "request"].contains(&name.as_str());
        let declaration = format!("{spelling} :: @{}", if is_array { "(*)" } else { "" });
        match (ctype, kind.as_str()) {
            (CType::Named(_), "File") => Argument::new(declaration, "read::<i32>(@) as Address").read_only(),
            (CType::Named(_), _) => Argument::new(declaration, "read(@)").read_only(),
            (_, "File") => Argument::new(declaration, "Narrowed::new(@).raw()"),
            (_, "") => panic!("{}: Fortran has no spelling for the parameter `{name}`", self.name()),
            _ if wrapper == "Array" => Argument::new(declaration, "@").read_only(),
            _ => Argument::new(declaration, "@"),
        }
    }
}
