//! Contiguous copies of array sections, for the calls whose datatype cannot describe the gaps: a collective applies one
//! to several blocks, or to two buffers.

use std::slice;

use crate::descriptor::Section;
use crate::section::first_element;
use crate::{Address, read};

type Step = unsafe extern "C" fn(Address);

unsafe extern "C" {
    fn PMPII_Request_surround(request: i32, before: Step, after: Step, free: Step, state: Address) -> i32;
}

struct Packed {
    section: Section,
    /// Aligned for any element.
    bytes: Vec<u128>,
    /// What the section held when the operation began, if that may write. Only what differs from this goes back, since
    /// the program may meanwhile use the elements that the operation does not.
    original: Option<Vec<u8>>,
}

impl Packed {
    unsafe fn load(&mut self) {
        let (element, start) = (self.section.element, self.bytes.as_mut_ptr().cast::<u8>());
        let mut next = start;
        // SAFETY: the section is valid, and `bytes` has room for all its elements.
        unsafe {
            self.section.for_each(|place| {
                next.copy_from_nonoverlapping(place, element);
                next = next.add(element);
            });
            if let Some(original) = &mut self.original {
                slice::from_raw_parts(start, self.section.bytes()).clone_into(original);
            }
        }
    }

    unsafe fn store(&self) {
        let Some(original) = &self.original else { return };
        // SAFETY: `load` filled that many.
        let bytes = unsafe { slice::from_raw_parts(self.bytes.as_ptr().cast::<u8>(), original.len()) };
        let mut pairs = bytes.iter().zip(original);
        self.section.for_each(|place| {
            for (at, (&new, &old)) in pairs.by_ref().take(self.section.element).enumerate() {
                if new != old {
                    // SAFETY: the section is valid.
                    unsafe { place.add(at).write(new) };
                }
            }
        });
    }
}

/// Those of one call.
#[derive(Default)]
pub struct Copies(Vec<Packed>);

impl Copies {
    /// The address of a buffer, or of its copy if it needs one.
    pub unsafe fn add(&mut self, descriptor: Address, is_read_only: bool) -> Address {
        // SAFETY: the caller's promise.
        unsafe {
            let Some(section) = Section::of(descriptor) else { return first_element(descriptor) };
            let bytes = vec![0; section.bytes().div_ceil(size_of::<u128>())];
            let packed = self.0.push_mut(Packed { section, bytes, original: (!is_read_only).then(Vec::new) });
            packed.load();
            packed.bytes.as_mut_ptr().cast()
        }
    }

    /// Gives the sections what a finished operation has written.
    pub unsafe fn store(&self) {
        // SAFETY: the caller's promise.
        self.0.iter().for_each(|packed| unsafe { packed.store() });
    }

    /// Makes a request store them whenever it completes, and load them whenever it starts again.
    pub unsafe fn hand_to(self, request: Address) {
        unsafe extern "C" fn load(copies: Address) {
            // SAFETY: the request owns them, and takes one step at a time.
            unsafe { (*copies.cast::<Copies>()).0.iter_mut().for_each(|packed| packed.load()) }
        }
        unsafe extern "C" fn store(copies: Address) {
            // SAFETY: as above.
            unsafe { (*copies.cast::<Copies>()).store() }
        }
        unsafe extern "C" fn free(copies: Address) {
            // SAFETY: it is the request's last step.
            drop(unsafe { Box::from_raw(copies.cast::<Copies>()) });
        }
        if !self.0.is_empty() {
            // SAFETY: the caller's promise.
            unsafe {
                PMPII_Request_surround(read(request), load, store, free, Box::into_raw(Box::new(self)).cast())
            };
        }
    }
}
