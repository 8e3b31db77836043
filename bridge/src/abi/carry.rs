//! Values as sequences of words, which mean the same whatever compiled each side.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::ptr::with_exposed_provenance_mut;
use std::task::Poll;
use std::time::Duration;

use smallvec::SmallVec;

/// Most calls fit without allocating.
pub type Words = SmallVec<[u64; 32]>;

/// The words that the other side has put, from the next one on.
pub struct Reader(pub(super) *const u64);

impl Reader {
    /// # Safety
    /// A `T` was put next.
    #[inline(always)]
    pub unsafe fn take<T: Carry>(&mut self) -> T::Taken {
        // SAFETY: the caller's promise.
        unsafe { T::take(self) }
    }
}

/// What can cross. An implementation takes exactly what it has put.
pub trait Carry {
    /// What it is on the other side.
    type Taken;

    fn put(self, words: &mut Words);

    /// # Safety
    /// The next words were put by this implementation, and are taken only once.
    unsafe fn take(words: &mut Reader) -> Self::Taken;
}

impl Carry for u64 {
    type Taken = Self;

    #[inline(always)]
    fn put(self, words: &mut Words) {
        words.push(self);
    }

    #[inline(always)]
    unsafe fn take(words: &mut Reader) -> Self {
        let word = words.0;
        words.0 = word.wrapping_add(1);
        // SAFETY: the caller's promise.
        unsafe { *word }
    }
}

/// Has a type cross as another. The second conversion is an unsafe block, which may assume that it gets what the first
/// gave.
#[macro_export]
macro_rules! carry_as {
    ($(impl$(<$($life:lifetime)? $($generic:ident $(: $bound:path)?)?>)? for $type:ty as $via:ty => $taken:ty {
        |$value:pat_param| $to:expr, |$arrived:pat_param| $from:expr $(,)?
    })*) => {$(
        impl$(<$($life)? $($generic $(: $bound)?)?>)? $crate::abi::Carry for $type {
            type Taken = $taken;

            #[inline]
            fn put(self, words: &mut $crate::abi::Words) {
                let $value = self;
                <$via as $crate::abi::Carry>::put($to, words);
            }

            #[inline]
            unsafe fn take(words: &mut $crate::abi::Reader) -> $taken {
                // SAFETY: the caller's promise, by which the other side has converted a valid value.
                unsafe {
                    let $arrived = words.take::<$via>();
                    $from
                }
            }
        }
    )*};
}

/// Has structs cross field by field. All fields must be named.
#[macro_export]
macro_rules! carry_structs {
    ($($type:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        impl $crate::abi::Carry for $type {
            type Taken = Self;

            #[inline]
            fn put(self, words: &mut $crate::abi::Words) {
                $(<$kind as $crate::abi::Carry>::put(self.$field, words);)*
            }

            #[inline]
            unsafe fn take(words: &mut $crate::abi::Reader) -> Self {
                // SAFETY: the caller's promise.
                unsafe { Self { $($field: words.take::<$kind>()),* } }
            }
        }
    )*};
}

/// Has enums cross as a variant's place in this list, and its fields. Those of a tuple get names here.
#[macro_export]
macro_rules! carry_enums {
    ($($type:ident { $(
        $variant:ident $(($($item:ident: $item_kind:ty),*))? $({ $($field:ident: $kind:ty),* $(,)? })?
    ),* $(,)? })*) => {$(const _: () = {
        enum Place { $($variant),* }

        impl $crate::abi::Carry for $type {
            type Taken = Self;

            #[inline]
            fn put(self, words: &mut $crate::abi::Words) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        words.push(Place::$variant as u64);
                        $($(<$item_kind as $crate::abi::Carry>::put($item, words);)*)?
                        $($(<$kind as $crate::abi::Carry>::put($field, words);)*)?
                    }
                )*}
            }

            #[inline]
            unsafe fn take(words: &mut $crate::abi::Reader) -> Self {
                // SAFETY: the caller's promise.
                unsafe {
                    match words.take::<u64>() {
                        $(place if place == Place::$variant as u64 => Self::$variant
                            $(($(words.take::<$item_kind>()),*))? $({ $($field: words.take::<$kind>()),* })?,)*
                        _ => unreachable!("both sides have the same variants"),
                    }
                }
            }
        }
    };)*};
}

macro_rules! integers {
    ($($type:ty),*) => {
        carry_as! { $(impl for $type as u64 => Self { |number| number as u64, |word| word as Self })* }
    };
}

integers!(u8, u32, i32, i64, usize, isize);

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        #[allow(unused, clippy::unused_unit, reason = "one of them is empty")]
        impl<$($item: Carry),*> Carry for ($($item,)*) {
            type Taken = ($($item::Taken,)*);

            #[inline(always)]
            fn put(self, words: &mut Words) {
                $(self.$index.put(words);)*
            }

            #[inline(always)]
            unsafe fn take(words: &mut Reader) -> Self::Taken {
                // SAFETY: the caller's promise.
                unsafe { ($(words.take::<$item>(),)*) }
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
}

impl<T: Carry, E: Carry> Carry for Result<T, E> {
    type Taken = Result<T::Taken, E::Taken>;

    #[inline]
    fn put(self, words: &mut Words) {
        self.is_ok().put(words);
        match self {
            Ok(value) => value.put(words),
            Err(error) => error.put(words),
        }
    }

    #[inline]
    unsafe fn take(words: &mut Reader) -> Self::Taken {
        // SAFETY: the caller's promise.
        unsafe { if words.take::<bool>() { Ok(words.take::<T>()) } else { Err(words.take::<E>()) } }
    }
}

impl<T: Carry> Carry for Vec<T> {
    type Taken = Vec<T::Taken>;

    fn put(self, words: &mut Words) {
        self.len().put(words);
        self.into_iter().for_each(|item| item.put(words));
    }

    unsafe fn take(words: &mut Reader) -> Self::Taken {
        // SAFETY: the caller's promise.
        unsafe { (0..words.take::<usize>()).map(|_| words.take::<T>()).collect() }
    }
}

impl<T: Carry, const N: usize> Carry for [T; N] {
    type Taken = [T::Taken; N];

    fn put(self, words: &mut Words) {
        self.into_iter().for_each(|item| item.put(words));
    }

    unsafe fn take(words: &mut Reader) -> Self::Taken {
        // SAFETY: the caller's promise.
        std::array::from_fn(|_| unsafe { words.take::<T>() })
    }
}

carry_as! {
    impl for bool as u64 => Self { |flag| flag.into(), |word| word != 0 }
    impl<T> for *mut T as usize => Self { |it| it.expose_provenance(), |it| with_exposed_provenance_mut(it) }
    impl<T: Carry> for Option<T> as Result<T, ()> => Option<T::Taken> { |it| it.ok_or(()), |it| it.ok() }
    impl<T: Carry> for Poll<T> as Option<T> => Poll<T::Taken> {
        |poll| if let Poll::Ready(value) = poll { Some(value) } else { None },
        |value| value.map_or(Poll::Pending, Poll::Ready),
    }
    impl for Duration as (u64, u32) => Self {
        |time| (time.as_secs(), time.subsec_nanos()),
        |(seconds, nanoseconds)| Self::new(seconds, nanoseconds),
    }
    impl for OsString as Vec<u8> => Self { |text| text.into_vec(), |bytes| Self::from_vec(bytes) }
    impl for String as Vec<u8> => Self { |text| text.into_bytes(), |bytes| Self::from_utf8_unchecked(bytes) }
    // It stays where it is, since neither side is unloaded.
    impl for &'static str as (*mut u8, usize) => Self {
        |text| (text.as_ptr().cast_mut(), text.len()),
        |(start, length)| str::from_utf8_unchecked(std::slice::from_raw_parts(start, length)),
    }
}
