//! `#[derive(Element)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Ident, Result, parse_quote, parse_quote_spanned};

const INTEGERS: [&str; 12] =
    ["i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128", "usize"];

pub fn derive(mut input: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        return Err(Error::new_spanned(lifetime, "an element cannot borrow, since it leaves the process"));
    }
    let mut checks = TokenStream::new();
    let body = match &input.data {
        Data::Struct(data) => {
            // As bounds, they serve generic fields and put the error for any other at that field.
            let bounds = &mut input.generics.make_where_clause().predicates;
            for ty in data.fields.iter().map(|field| &field.ty) {
                bounds.push(parse_quote_spanned!(ty.span()=> #ty: ::lull_mpi::__private::wire::Wire));
            }
            of_struct(&input.ident, &data.fields)
        }
        Data::Enum(data) => {
            let body = of_enum(&input, data)?;
            checks.extend(data.variants.iter().map(|variant| check_fit(&input, &variant.ident)));
            body
        }
        Data::Union(data) => {
            let cause = "a union cannot be an element, since nothing tells which of its bytes hold a value";
            return Err(Error::new_spanned(data.union_token, cause));
        }
    };
    if !input.generics.params.is_empty() {
        input.generics.make_where_clause().predicates.push(parse_quote! {
            Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
        });
    }
    let reduction =
        if let Data::Struct(data) = &input.data { reducible(&input, &data.fields) } else { quote!() };
    let (name, (parameters, arguments, bounds)) = (&input.ident, input.generics.split_for_impl());
    Ok(quote! {
        #checks
        #reduction

        #[automatically_derived]
        impl #parameters ::lull_mpi::__private::wire::Single for #name #arguments #bounds {}

        #[automatically_derived]
        unsafe impl #parameters ::lull_mpi::__private::wire::Wire for #name #arguments #bounds {
            type Leaf = Self;
            #body
        }
    })
}

/// Lets each operator apply that applies to all the fields.
fn reducible(input: &DeriveInput, fields: &Fields) -> TokenStream {
    let (wire, name, mut generics) =
        (quote!(::lull_mpi::__private::wire), &input.ident, input.generics.clone());
    let (members, types): (Vec<_>, Vec<_>) =
        fields.members().zip(fields.iter().map(|field| &field.ty)).unzip();
    generics.params.push(parse_quote!(__Op));
    let ((parameters, ..), (_, arguments, _)) = (generics.split_for_impl(), input.generics.split_for_impl());
    let bounds = input.generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let own_bounds =
        types.iter().map(|ty| quote_spanned!(ty.span()=> #ty: ::lull_mpi::__private::wire::Reducible<__Op>));
    quote! {
        #[automatically_derived]
        impl #parameters #wire::Reducible<__Op> for #name #arguments
        where
            #(#bounds,)*
            #(#own_bounds,)*
        {
            const WIRE_NUMBER: ::core::option::Option<#wire::Predefined> = #wire::common_number(&[
                #((<#types as #wire::Wire>::WIRE_SIZE, <#types as #wire::Reducible<__Op>>::WIRE_NUMBER)),*
            ]);

            #[inline]
            fn combine_numbers(__a: Self, __b: Self) -> Self {
                Self { #(#members: #wire::Reducible::<__Op>::combine_numbers(__a.#members, __b.#members)),* }
            }
        }
    }
}

fn of_struct(name: &Ident, fields: &Fields) -> TokenStream {
    let wire = quote!(::lull_mpi::__private::wire);
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).map(|ty| quote!(<#ty as #wire::Wire>)).collect();
    let description =
        members.iter().fold(name.to_string(), |text, member| format!("{text} {}", quote!(#member)));
    quote! {
        const WIRE_SIGNATURE: u64 =
            #wire::TypeTag::hashed(#description, &[#(#types::WIRE_SIGNATURE, #types::WIRE_SIZE as u64),*]);
        const WIRE_SIZE: usize = 0 #(+ #types::WIRE_SIZE)*;
        const WIRE_IS_PLAIN: bool = #wire::is_plain_struct(
            ::core::mem::size_of::<Self>(),
            &[#((::core::mem::offset_of!(Self, #members), #types::WIRE_SIZE, #types::WIRE_IS_PLAIN)),*],
        );
        const WIRE_TAKES_ANY_BITS: bool = true #(&& #types::WIRE_TAKES_ANY_BITS)*;

        fn list_wire_runs(__offset: usize, __runs: &mut ::std::vec::Vec<(usize, usize)>) {
            #(#types::list_wire_runs(__offset + ::core::mem::offset_of!(Self, #members), __runs);)*
        }

        #[inline]
        fn to_wire(&self, mut __bytes: &mut [u8]) {
            #(#wire::put_field(self.#members, &mut __bytes);)*
        }

        #[inline]
        fn from_wire(mut __bytes: &[u8]) -> ::core::option::Option<Self> {
            ::core::option::Option::Some(Self { #(#members: #wire::take_field(&mut __bytes)?),* })
        }

        fn list_wire_numbers(__numbers: &mut ::std::vec::Vec<#wire::Predefined>) {
            #(#types::list_wire_numbers(__numbers);)*
        }
    }
}

fn of_enum(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    if let Some(variant) = data.variants.iter().find(|variant| !matches!(variant.fields, Fields::Unit)) {
        let cause = "an enum with fields cannot be an element; send it as `Serde(value)`";
        return Err(Error::new_spanned(&variant.fields, cause));
    }
    if !input.generics.params.is_empty() {
        return Err(Error::new_spanned(&input.generics, "an enum that is an element has no parameters"));
    }
    if data.variants.is_empty() {
        return Err(Error::new_spanned(&input.ident, "an enum without variants has no value to send"));
    }
    let (wire, name, integer) = (quote!(::lull_mpi::__private::wire), &input.ident, representation(input));
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let description =
        variants.iter().fold(format!("{name} {integer}"), |text, variant| format!("{text} {variant}"));
    Ok(quote! {
        const WIRE_SIGNATURE: u64 = #wire::TypeTag::hashed(#description, &[#(Self::#variants as u64),*]);
        const WIRE_SIZE: usize = ::core::mem::size_of::<#integer>();
        const WIRE_IS_PLAIN: bool = false;

        #[inline]
        fn to_wire(&self, __bytes: &mut [u8]) {
            #wire::Wire::to_wire(&(*self as #integer), __bytes);
        }

        #[inline]
        fn from_wire(__bytes: &[u8]) -> ::core::option::Option<Self> {
            match <#integer as #wire::Wire>::from_wire(__bytes)? {
                #(__number if __number == Self::#variants as #integer => ::core::option::Option::Some(Self::#variants),)*
                _ => ::core::option::Option::None,
            }
        }

        fn list_wire_numbers(__numbers: &mut ::std::vec::Vec<#wire::Predefined>) {
            <#integer as #wire::Wire>::list_wire_numbers(__numbers);
        }
    })
}

fn check_fit(input: &DeriveInput, variant: &Ident) -> TokenStream {
    let (name, integer) = (&input.ident, representation(input));
    let fits = quote!(#name::#variant as #integer as i128 == #name::#variant as i128);
    quote_spanned! {variant.span()=>
        const _: () = ::core::assert!(#fits, "the value does not fit an i32; give the enum a #[repr(i64)]");
    }
}

/// The integer that an enum's `repr` names, or that of a C enum.
fn representation(input: &DeriveInput) -> Ident {
    let lists =
        input.attrs.iter().filter(|it| it.path().is_ident("repr")).flat_map(|it| it.meta.require_list());
    let mut words = lists.flat_map(|list| list.tokens.clone()).map(|token| token.to_string());
    format_ident!("{}", words.find(|word| INTEGERS.contains(&word.as_str())).unwrap_or("i32".into()))
}
