//! A type that can be spelt in both languages.

use syn::{Expr, GenericArgument, Lit, PathArguments, Type};

const HANDLES: [&str; 10] =
    ["Comm", "Datatype", "Errhandler", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

#[derive(Clone)]
pub enum CType {
    /// `c_int`, `MPI_Comm` and the like, by their Rust name.
    Named(String),
    Pointer {
        to: Box<CType>,
        constant: bool,
    },
    Array(Box<CType>, String),
    /// A pointer to a function, which may be null.
    Callback(String),
}

/// The last name in a type's path, and its type argument if it has one.
pub fn split(ty: &Type) -> Option<(String, Option<&Type>)> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last()?;
    let argument = match &last.arguments {
        PathArguments::AngleBracketed(list) => match list.args.first() {
            Some(GenericArgument::Type(inner)) => Some(inner),
            _ => None,
        },
        _ => None,
    };
    Some((last.ident.to_string(), argument))
}

impl CType {
    /// `None` if C has no such type.
    pub fn of(ty: &Type) -> Option<Self> {
        match ty {
            Type::Ptr(pointer) => Some(
                Self::of(&pointer.elem)?
                    .pointer(matches!(pointer.mutability, syn::PointerMutability::Const(_))),
            ),
            Type::Array(array) => {
                let Expr::Lit(syn::ExprLit { lit: Lit::Int(length), .. }) = &array.len else { return None };
                Some(Self::Array(Box::new(Self::of(&array.elem)?), length.to_string()))
            }
            _ => match split(ty)? {
                (option, Some(function)) if option == "Option" => Some(Self::Callback(split(function)?.0)),
                (name, None) if name.starts_with("c_") || name.starts_with("MPI") => Some(Self::Named(name)),
                _ => None,
            },
        }
    }

    /// Whether it is an `int` in MPICH's ABI and a pointer in the standard one.
    pub fn is_handle(&self) -> bool {
        matches!(self, Self::Named(name) if HANDLES.iter().any(|kind| name.strip_prefix("MPI_") == Some(kind)))
    }

    pub fn pointer(self, constant: bool) -> Self {
        Self::Pointer { to: Box::new(self), constant }
    }

    pub fn rust(&self) -> String {
        match self {
            Self::Named(name) => name.clone(),
            Self::Pointer { to, constant } => {
                format!("*{} {}", if *constant { "const" } else { "mut" }, to.rust())
            }
            Self::Array(of, length) => format!("[{}; {length}]", of.rust()),
            Self::Callback(name) => format!("Option<{name}>"),
        }
    }

    /// The C declaration of `name` as this type.
    pub fn declare(&self, name: &str) -> String {
        match self {
            Self::Named(base) => format!("{} {name}", base.trim_start_matches("c_")),
            Self::Pointer { to, constant } => {
                let qualifier = if *constant { "const " } else { "" };
                let inner =
                    if matches!(**to, Self::Array(..)) { format!("{name}[]") } else { format!("*{name}") };
                format!("{qualifier}{}", to.declare(&inner))
            }
            Self::Array(of, length) => of.declare(&format!("{name}[{length}]")),
            Self::Callback(function) => format!("{function} *{name}"),
        }
    }
}
