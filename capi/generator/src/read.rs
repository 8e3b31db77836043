//! Finds the declarations, parameter types and constants in the library's source.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use syn::{Expr, FnArg, ImplItem, Item, ItemConst, ItemFn, ItemImpl, Lit, LitStr, Pat, ReturnType, Type};

use crate::ctype::{CType, split};
use crate::{Api, Constant, Function, Param};

impl Api {
    /// Reads the package `lull-capi` in the folder `root`.
    pub fn read(root: &Path) -> Self {
        let source = root.join("src");
        let (mut types, mut declarations, mut constants) = (Types::default(), Vec::new(), Vec::new());
        for file in files(&source) {
            // The compiler explains a syntax error better.
            let Ok(parsed) = syn::parse_file(&contents(&file)) else { continue };
            let relative = file.strip_prefix(&source).expect("found there").with_extension("");
            let module: Vec<_> =
                relative.iter().map(|part| part.display().to_string()).filter(|part| part != "mod").collect();
            for item in parsed.items {
                match item {
                    Item::Impl(block) => types.learn(&block),
                    Item::Const(item) if module == ["abi", "constants"] => constants.extend(constant(&item)),
                    Item::Const(item) if module == ["abi", "mpich_only"] => {
                        constants.extend(constant(&item).map(|it| Constant { standard: None, ..it }));
                    }
                    Item::Fn(item) if module[0] == "api" && item.sig.ident.to_string().starts_with("MPI") => {
                        declarations.push((module.clone(), item));
                    }
                    _ => {}
                }
            }
        }
        let functions: Vec<_> =
            declarations.iter().flat_map(|(module, item)| types.expand(module, item)).collect();
        Self { functions, constants, root: root.to_owned() }
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.is_dir() || path.extension().is_some_and(|ending| ending == "rs"));
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

pub fn contents(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// A constant that is one integer, or an `PerAbi` of two.
fn constant(item: &ItemConst) -> Option<Constant> {
    fn value(expr: &Expr) -> Option<String> {
        match expr {
            Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => {
                Some(number.to_string().trim_end_matches("u32").replace('_', ""))
            }
            Expr::Unary(negated) => Some(format!("(-{})", value(&negated.expr)?)),
            Expr::Cast(cast) => value(&cast.expr),
            _ => None,
        }
    }
    let (ctype, [mpich, standard]) = match (&*item.expr, split(&item.ty)?) {
        (Expr::Call(per_abi), (_, of)) => (of.and_then(CType::of), [&per_abi.args[0], &per_abi.args[1]]),
        (same, _) => (CType::of(&item.ty), [same; 2]),
    };
    let ctype = ctype.map(|ctype| ctype.rust()).filter(|name| name != "c_int");
    Some(Constant { name: item.ident.to_string(), ctype, mpich: value(mpich)?, standard: value(standard) })
}

/// The C types that implementations of `Kind` and `Pointer` name, by implementor and associated type.
#[derive(Default)]
struct Types(HashMap<(String, String), CType>);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Blocking,
    Immediate,
    Persistent,
}

impl Types {
    fn learn(&mut self, block: &ItemImpl) {
        for item in &block.items {
            if let ImplItem::Type(associated) = item
                && let Some((implementor, _)) = split(&block.self_ty)
                && let Some(ctype) = CType::of(&associated.ty)
            {
                self.0.insert((implementor, associated.ident.to_string()), ctype);
            }
        }
    }

    fn get(&self, implementor: &str, associated: &str) -> Option<CType> {
        self.0.get(&(implementor.to_owned(), associated.to_owned())).cloned()
    }

    /// Every C function that one declaration stands for.
    fn expand(&self, module: &[String], item: &ItemFn) -> Vec<Function> {
        let name = item.sig.ident.to_string();
        let build = |name: &str, form, large| self.function(module, item, name.to_owned(), form, large);
        let mut forms = vec![(name.clone(), Form::Blocking)];
        if parameters(item).any(|(_, ty)| split(ty).is_some_and(|(name, _)| name == "Form")) {
            forms.push((format!("MPI_I{}", name["MPI_".len()..].to_lowercase()), Form::Immediate));
            forms.push((format!("{name}_init"), Form::Persistent));
        }
        let mut functions = Vec::new();
        for (name, form) in forms {
            let (small, large) = (build(&name, form, false), build(&format!("{name}_c"), form, true));
            let differs =
                small.params.iter().zip(&large.params).any(|(a, b)| a.ctype.rust() != b.ctype.rust());
            functions.push(small);
            functions.extend(differs.then_some(large));
        }
        functions
            .extend(aliases(item).iter().map(|alias| build(alias, Form::Blocking, alias.ends_with("_c"))));
        functions
    }

    fn function(&self, module: &[String], item: &ItemFn, name: String, form: Form, large: bool) -> Function {
        let (mut params, mut arguments) = (Vec::new(), Vec::new());
        for (param, ty) in parameters(item) {
            let mut add = |param: &str, ty: &Type| {
                let (param, argument) = self.param(param, ty, large).unwrap_or_else(|| {
                    panic!("{name}: the type of the parameter `{param}` has no C spelling")
                });
                params.push(param);
                argument
            };
            let mut implied = |param, ty| add(param, &syn::parse_str(ty).expect("a type"));
            arguments.push(match (split(ty).is_some_and(|(name, _)| name == "Form"), form) {
                (false, _) => add(&param, ty),
                (true, Form::Blocking) => "Form::Blocking".to_owned(),
                (true, Form::Immediate) => format!("Form::Immediate({})", implied("request", "Out<Request>")),
                (true, Form::Persistent) => {
                    let info = implied("info", "In<Info>");
                    format!("Form::Persistent({info}, {})", implied("request", "Out<Request>"))
                }
            });
        }
        let returns = match &item.sig.output {
            ReturnType::Type(_, ty) => CType::of(ty),
            ReturnType::Default => panic!("{name} must return a Result or a C value"),
        };
        let body = format!("crate::{}::{}", module.join("::"), item.sig.ident);
        Function { name, chapter: module[1].clone(), body, params, arguments, returns }
    }

    /// The C parameter, and the expression that wraps it for the body.
    fn param(&self, name: &str, ty: &Type, large: bool) -> Option<(Param, String)> {
        let declared = |ctype, wrapper: &str, kind: &str| {
            let [name, wrapper, kind] = [name, wrapper, kind].map(str::to_owned);
            Param { name, ctype, wrapper, kind, required: false, errhandler_owner: None }
        };
        if let Some(raw) = CType::of(ty) {
            return Some((declared(raw, "", ""), name.to_owned()));
        }
        let (wrapper, kind) = split(ty)?;
        let Some(kind) = kind else {
            let param = declared(self.get(&wrapper, "Raw")?, &wrapper, "");
            return Some((param, format!("Pointer::new({name}, c\"{name}\")")));
        };
        let (kind, _) = split(kind)?;
        let param = |ctype| declared(ctype, &wrapper, &kind);
        let word = self.get(&kind, if large { "Large" } else { "Small" })?;
        let has_handler = ["Comm", "File", "Win", "Session"].contains(&kind.as_str());
        let errhandler_owner =
            |handle: String| has_handler.then(|| format!("ErrhandlerOwner::{kind}(({handle}) as _)"));
        let wrapped = format!("{wrapper}::new({name} as _, {large}, c\"{name}\")");
        Some(match wrapper.as_str() {
            "In" => {
                let wrapped = format!("In::new({name} as _, c\"{name}\")");
                (Param { errhandler_owner: errhandler_owner(name.to_owned()), ..param(word) }, wrapped)
            }
            "Out" => (Param { required: true, ..param(word.pointer(false)) }, wrapped),
            "InOut" => {
                let errhandler_owner = errhandler_owner(format!(
                    "if {name}.is_null() {{ 0 }} else {{ Out::<{kind}>::new({name} as _, false, c\"\").input().raw() }}"
                ));
                (Param { required: true, errhandler_owner, ..param(word.pointer(false)) }, wrapped)
            }
            "Array" => (param(word.pointer(true)), wrapped),
            "ArrayOut" => (param(word.pointer(false)), wrapped),
            _ => return None,
        })
    }
}

fn parameters(item: &ItemFn) -> impl Iterator<Item = (String, &Type)> {
    item.sig.inputs.iter().map(|input| {
        if let FnArg::Typed(typed) = input
            && let Pat::Ident(pattern) = &*typed.pat
        {
            return (pattern.ident.to_string().trim_start_matches('_').to_owned(), &*typed.ty);
        }
        panic!("{}: each parameter needs a plain name", item.sig.ident)
    })
}

/// The names given by `#[doc(alias = "...")]`.
fn aliases(item: &ItemFn) -> Vec<String> {
    let mut names = Vec::new();
    for attribute in item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")) {
        // Doc comments are `doc` attributes too, and fail to parse as a list.
        let _ = attribute.parse_nested_meta(|entry| {
            names.push(entry.value()?.parse::<LitStr>()?.value());
            Ok(())
        });
    }
    names
}
