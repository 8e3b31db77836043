//! Type signatures, and the names behind them.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use parking_lot::Mutex;

/// The names that peers have given signatures.
static NAMES: Mutex<BTreeMap<u64, Vec<u8>>> = Mutex::new(BTreeMap::new());

/// The type of a message's elements.
#[derive(Clone, Copy, Debug)]
pub struct TypeTag {
    /// Below [`Self::LIMIT`]. Zero stands for any type, as in all that C sends.
    pub signature: u64,
    /// What to call it in errors.
    pub name: &'static str,
}

impl TypeTag {
    /// No type in particular.
    pub const NONE: Self = Self { signature: 0, name: "untyped data" };
    /// Every rank knows the names of the signatures below this one.
    pub const FIRST_INTRODUCED: u64 = 32;
    /// Signatures leave a byte of a word free.
    pub const LIMIT: u64 = 1 << 56;

    /// Whether a message with this signature can be received as this type.
    #[inline(always)]
    pub fn accepts(self, signature: u64) -> bool {
        signature == self.signature || signature == 0 || self.signature == 0
    }
}

/// The types that every rank can name. Each has its place here, from 1, as its signature.
const WELL_KNOWN: [&str; 17] = [
    "i8",
    "i16",
    "i32",
    "i64",
    "i128",
    "isize",
    "u8",
    "u16",
    "u32",
    "u64",
    "u128",
    "usize",
    "f32",
    "f64",
    "bool",
    "char",
    TypeTag::LENGTHS_NAME,
];

impl TypeTag {
    const LENGTHS_NAME: &str = "data whose length varies";
    /// Marks the step in which a collective's ranks tell each other their lengths.
    pub const LENGTHS: Self =
        Self { signature: Self::well_known(Self::LENGTHS_NAME), name: Self::LENGTHS_NAME };

    /// The signature of a primitive type.
    pub const fn well_known(name: &str) -> u64 {
        let mut place = 0;
        while !WELL_KNOWN[place].eq_ignore_ascii_case(name) {
            place += 1;
        }
        place as u64 + 1
    }

    /// The signature of any other type, from its name and what else tells it apart: their FNV-1a hash.
    pub const fn hashed(name: &str, traits: &[u64]) -> u64 {
        let (name, mut hash, mut at) = (name.as_bytes(), 0xcbf2_9ce4_8422_2325_u64, 0);
        while at < name.len() + 8 * traits.len() {
            let item = match at.checked_sub(name.len()) {
                None => name[at],
                Some(at) => traits[at / 8].to_le_bytes()[at % 8],
            };
            hash = (hash ^ item as u64).wrapping_mul(0x0100_0000_01b3);
            at += 1;
        }
        Self::FIRST_INTRODUCED + hash % (Self::LIMIT - Self::FIRST_INTRODUCED)
    }

    /// What to call the type of a message that has arrived with another signature, and what to call this one.
    pub fn contrast(self, signature: u64) -> (String, String) {
        let theirs = name_of(signature);
        let ours =
            if theirs == self.name { format!("a {theirs} with other fields") } else { self.name.into() };
        (theirs, ours)
    }
}

/// Notes a piece of a signature's name. Several peers may tell the same one at once, so each piece has its place.
pub(crate) fn hear_name(signature: u64, start: usize, piece: &[u8]) {
    let mut names = NAMES.lock();
    let name = names.entry(signature).or_default();
    name.resize(name.len().max(start + piece.len()), 0);
    name[start..][..piece.len()].copy_from_slice(piece);
}

/// The name of the type of a message that has arrived with this signature.
pub(super) fn name_of(signature: u64) -> String {
    let known = WELL_KNOWN.get((signature as usize).wrapping_sub(1)).map(|&name| name.into());
    let names = NAMES.lock();
    let heard = || Some(String::from_utf8_lossy(names.get(&signature)?).trim_end_matches('\0').into());
    known.or_else(heard).unwrap_or_else(|| TypeTag::NONE.name.into())
}
