//! The fields that a value has under serde, which postcard's bytes do not tell.
//!
//! A sender's type may only be able to serialize, so the outline is drawn from a value as it is serialized. It holds a
//! mark for each field and variant that occurs, and for each kind of number or text in it.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

/// A hash of the way from the nearest struct or enum to a part of it.
pub type Mark = u32;

/// Where in a value the serializer is.
#[derive(Clone, Copy)]
struct Place {
    /// Zero outside all structs and enums, where the type's name tells enough.
    mark: Mark,
    owner: &'static str,
    field: &'static str,
}

impl Place {
    #[inline(always)]
    fn then(self, word: &str, index: u32) -> Self {
        if self.mark == 0 {
            return self;
        }
        let mix = |hash: u32, item: u32| (hash.rotate_left(5) ^ item).wrapping_mul(0x9e37_79b9);
        Self { mark: mix(word.bytes().map(u32::from).fold(self.mark, mix), index) | 1 << 31, ..self }
    }
}

const RECENT: usize = 32;

/// The marks of one value, each once.
#[derive(Default)]
pub struct Outline {
    /// In the order of their marks.
    places: RefCell<Vec<Place>>,
    recent: [Cell<Mark>; RECENT],
}

impl Outline {
    /// Serializes as `value` does, and draws this outline meanwhile.
    pub fn drawing<'a, T: Serialize>(&'a self, value: &'a T) -> impl Serialize + 'a {
        Watched { inner: value, place: Place { mark: 0, owner: "", field: "" }, outline: self }
    }

    /// In ascending order.
    pub fn into_marks(self) -> impl ExactSizeIterator<Item = Mark> {
        self.places.into_inner().into_iter().map(|place| place.mark)
    }

    /// Names a part whose mark is not `known`, if there is one.
    pub fn stranger(self, known: impl Fn(Mark) -> bool) -> Option<String> {
        let strangers = self.places.into_inner().into_iter().filter(|place| !known(place.mark));
        let Place { owner, field, .. } =
            strangers.min_by_key(|it| (it.field.is_empty(), it.owner, it.field))?;
        Some(if field.is_empty() { format!("`{owner}`") } else { format!("`{field}` of `{owner}`") })
    }

    #[inline(always)]
    fn note(&self, place: Place) -> Place {
        if place.mark != 0
            && self.recent[(place.mark >> 16) as usize % RECENT].replace(place.mark) != place.mark
        {
            self.insert(place);
        }
        place
    }

    fn insert(&self, place: Place) {
        let mut places = self.places.borrow_mut();
        if let Err(at) = places.binary_search_by_key(&place.mark, |it| it.mark) {
            places.insert(at, place);
        }
    }
}

/// A value, or a serializer, that notes what passes through it.
struct Watched<'a, T> {
    inner: T,
    place: Place,
    outline: &'a Outline,
}

impl<'a, T> Watched<'a, T> {
    #[inline(always)]
    fn beside<U>(&self, inner: U, place: Place) -> Watched<'a, U> {
        Watched { inner, place, outline: self.outline }
    }

    /// The place of a struct or an enum. It starts afresh, so that a recursive type has few.
    #[inline(always)]
    fn enter(&self, owner: &'static str) -> Place {
        self.outline.note(self.place.then(owner, 0));
        Place { mark: 1, owner, field: "" }.then(owner, 0)
    }

    #[inline(always)]
    fn enter_variant(&self, owner: &'static str, index: u32, variant: &'static str) -> Place {
        self.outline.note(Place { field: variant, ..self.enter(owner).then(variant, index) })
    }

    #[inline(always)]
    fn open<U, E>(self, place: Place, open: impl FnOnce(T) -> Result<U, E>) -> Result<Members<'a, U>, E> {
        Ok(Members(Watched { inner: open(self.inner)?, place, outline: self.outline }, 0))
    }
}

impl<T: Serialize + ?Sized> Serialize for Watched<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(self.beside(serializer, self.place))
    }
}

macro_rules! leaves {
    ($($method:ident($leaf:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $leaf) -> Result<S::Ok, S::Error> {
            self.outline.note(self.place.then(stringify!($leaf), 0));
            self.inner.$method(value)
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Watched<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Members<'a, S::SerializeSeq>;
    type SerializeTuple = Members<'a, S::SerializeTuple>;
    type SerializeTupleStruct = Members<'a, S::SerializeTupleStruct>;
    type SerializeTupleVariant = Members<'a, S::SerializeTupleVariant>;
    type SerializeMap = Members<'a, S::SerializeMap>;
    type SerializeStruct = Members<'a, S::SerializeStruct>;
    type SerializeStructVariant = Members<'a, S::SerializeStructVariant>;

    leaves! {
        serialize_bool(bool), serialize_char(char), serialize_f32(f32), serialize_f64(f64), serialize_str(&str),
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64), serialize_i128(i128),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64), serialize_u128(u128)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.outline.note(self.place.then(stringify!(&str), 0));
        self.inner.collect_str(value)
    }

    /// Postcard writes them as it does a sequence.
    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        if !bytes.is_empty() {
            self.outline.note(self.place.then("[", 0).then("u8", 0));
        }
        self.inner.serialize_bytes(bytes)
    }

    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.inner.serialize_none()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        let value = self.beside(value, self.place.then("?", 0));
        self.inner.serialize_some(&value)
    }

    fn serialize_unit(self) -> Result<S::Ok, S::Error> {
        self.inner.serialize_unit()
    }

    fn serialize_unit_struct(self, name: Name) -> Result<S::Ok, S::Error> {
        self.enter(name);
        self.inner.serialize_unit_struct(name)
    }

    #[inline]
    fn serialize_unit_variant(self, name: Name, index: u32, variant: Name) -> Result<S::Ok, S::Error> {
        self.enter_variant(name, index, variant);
        self.inner.serialize_unit_variant(name, index, variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = self.beside(value, self.enter(name));
        self.inner.serialize_newtype_struct(name, &value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = self.beside(value, self.enter_variant(name, index, variant));
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        let place = self.place.then("[", 0);
        self.open(place, |inner| inner.serialize_seq(length))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Self::SerializeTuple, S::Error> {
        let place = self.place.then("(", length as u32);
        self.open(place, |inner| inner.serialize_tuple(length))
    }

    #[inline]
    fn serialize_tuple_struct(
        self,
        name: Name,
        length: usize,
    ) -> Result<Self::SerializeTupleStruct, S::Error> {
        let place = self.enter(name);
        self.open(place, |inner| inner.serialize_tuple_struct(name, length))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        length: usize,
    ) -> Result<Self::SerializeTupleVariant, S::Error> {
        let place = self.enter_variant(name, index, variant);
        self.open(place, |inner| inner.serialize_tuple_variant(name, index, variant, length))
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        let place = self.place;
        self.open(place, |inner| inner.serialize_map(length))
    }

    #[inline]
    fn serialize_struct(self, name: Name, length: usize) -> Result<Self::SerializeStruct, S::Error> {
        let place = self.enter(name);
        self.open(place, |inner| inner.serialize_struct(name, length))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        name: Name,
        index: u32,
        variant: Name,
        length: usize,
    ) -> Result<Self::SerializeStructVariant, S::Error> {
        let place = self.enter_variant(name, index, variant);
        self.open(place, |inner| inner.serialize_struct_variant(name, index, variant, length))
    }
}

/// The serializer of a compound value, and how many members it has had.
struct Members<'a, S>(Watched<'a, S>, u32);

/// Later members of a tuple share a place, since serde takes long arrays for tuples.
const TOLD_APART: u32 = 16;

impl<S> Members<'_, S> {
    #[inline(always)]
    fn next(&mut self, name: Name) -> Place {
        self.1 = self.1.saturating_add(1);
        let place = self.0.place;
        match name {
            "" => place.then(name, self.1.min(TOLD_APART)),
            _ => self.0.outline.note(Place { field: name, ..place.then(name, self.1) }),
        }
    }
}

macro_rules! members {
    ($($compound:ident { $($method:ident($($name:ident)?) at |$this:ident| $place:expr;)* })*) => {$(
        impl<S: ser::$compound> ser::$compound for Members<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), S::Error> {
                let $this = self;
                let place = $place;
                let value = $this.0.beside(value, place);
                $this.0.inner.$method($($name,)? &value)
            })*

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.inner.end()
            }
        }
    )*};
}

members! {
    SerializeSeq { serialize_element() at |it| it.0.place; }
    SerializeTuple { serialize_element() at |it| it.next(""); }
    SerializeTupleStruct { serialize_field() at |it| it.next(""); }
    SerializeTupleVariant { serialize_field() at |it| it.next(""); }
    SerializeStruct { serialize_field(name) at |it| it.next(name); }
    SerializeStructVariant { serialize_field(name) at |it| it.next(name); }
    SerializeMap {
        serialize_key() at |it| it.0.place.then("{", 0);
        serialize_value() at |it| it.0.place.then("{", 1);
    }
}
