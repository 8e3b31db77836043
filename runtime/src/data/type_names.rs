//! Signatures for types of which only the name is known.

#![forbid(unsafe_code)]

use std::cell::Cell;

use lull_core::TypeTag;

thread_local! {
    static LATEST: Cell<(&'static str, u64)> = const { Cell::new(("", 0)) };
}

/// The signature of the type with this name, which is told from others of that name by `kind`.
#[inline]
pub fn signature_of(name: &'static str, kind: u64) -> u64 {
    if !std::ptr::eq(LATEST.get().0, name) {
        LATEST.set((name, signature(name)));
    }
    (LATEST.get().1 ^ kind) | TypeTag::FIRST_INTRODUCED
}

/// Hashes the words of a type's name that are the same in every program, and for its borrowed forms.
fn signature(name: &str) -> u64 {
    let is_in_path = |letter: char| letter.is_alphanumeric() || letter == '_' || letter == ':';
    name.split_inclusive(|letter| !is_in_path(letter)).fold(0, |hash, piece| {
        let path = piece.trim_end_matches(|letter| !is_in_path(letter));
        let word = match path.rsplit(':').next().unwrap_or(path) {
            _ if piece.ends_with('[') => "Vec",
            _ if piece.ends_with(';') => piece,
            "str" => "String",
            "" | "mut" | "_" => return hash,
            word => word,
        };
        TypeTag::hashed(word.rsplit(':').next().unwrap_or(word), &[hash])
    }) | TypeTag::FIRST_INTRODUCED
}

#[cfg(test)]
mod tests {
    use std::any::type_name;
    use std::collections::HashMap;

    use super::*;

    fn of<T: ?Sized>() -> u64 {
        signature(type_name::<T>())
    }

    #[test]
    fn borrowed_types_count_as_their_owned_forms() {
        assert_eq!(of::<&str>(), of::<String>());
        assert_eq!(of::<&mut [(&u8, &str)]>(), of::<Vec<(u8, String)>>());
        assert_eq!(of::<&HashMap<&str, &[f64]>>(), of::<HashMap<String, Vec<f64>>>());
    }

    #[test]
    fn other_types_differ() {
        let all =
            [of::<()>(), of::<u8>(), of::<i8>(), of::<Vec<u8>>(), of::<Vec<Vec<u8>>>(), of::<[u8; 2]>()];
        let all =
            [&all[..], &[of::<[u8; 3]>(), of::<(u8, i8)>(), of::<(i8, u8)>(), of::<Option<u8>>()]].concat();
        assert_eq!(std::collections::HashSet::<&u64>::from_iter(&all).len(), all.len());
        assert!(all.iter().all(|signature| (TypeTag::FIRST_INTRODUCED..TypeTag::LIMIT).contains(signature)));
    }
}
