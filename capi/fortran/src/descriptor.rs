//! What a compiler passes for an assumed-rank array: C's descriptor, as gfortran and flang lay it out, or gfortran's own.

use crate::Address;

/// `CFI_cdesc_t`. A lower bound, an extent and a stride in bytes follow for each dimension.
#[repr(C)]
struct Standard {
    base: Address,
    element: usize,
    version: i32,
    rank: u8,
    type_and_attributes: [u8; 3],
}

/// A stride in spans, a lower bound and an upper bound follow for each dimension.
#[repr(C)]
struct Gnu {
    base: Address,
    offset: isize,
    element: usize,
    version: i32,
    rank: u8,
    type_and_attributes: [u8; 3],
    span: isize,
}

/// Where gfortran's own has the size of an element, the other has a type that is never 0, and so reads as at least this.
const NO_ELEMENT: usize = 1 << 40;

/// The types that gfortran gives a `class(*)` array, whose size of an element is then wrong. Its own descriptor has that
/// as the span. C's has it nowhere, so the first dimension must be taken to have no gaps.
const VOID_TYPE: u8 = 10;
const OTHER_TYPE: u8 = 0xff;

/// An array whose elements are not contiguous.
pub struct Section {
    pub first: Address,
    /// The bytes in an element.
    pub element: usize,
    /// Each dimension's extent, and its stride in bytes.
    pub dimensions: Vec<[isize; 2]>,
}

impl Section {
    /// `None` if the array is contiguous, empty, of assumed size or not allocated.
    pub unsafe fn of(descriptor: Address) -> Option<Self> {
        // SAFETY: the caller's promise. The shorter kind of descriptor has the word that tells them apart.
        unsafe {
            let (standard, gnu) = (descriptor.cast::<Standard>(), descriptor.cast::<Gnu>());
            if (*gnu).element >= NO_ELEMENT {
                let bounds: &[[isize; 3]] =
                    std::slice::from_raw_parts(standard.add(1).cast(), (*standard).rank.into());
                let is_unlimited = (*standard).version == 1
                    && matches!((*standard).type_and_attributes, [_, OTHER_TYPE, OTHER_TYPE]);
                let element = match bounds.first() {
                    Some(&[_, _, stride]) if is_unlimited => isize::unsigned_abs(stride),
                    _ => (*standard).element,
                };
                Self::new((*standard).base, element, bounds, |[_, extent, stride]| [extent, stride])
            } else {
                let bounds = std::slice::from_raw_parts(gnu.add(1).cast(), (*gnu).rank.into());
                let is_unlimited = (*gnu).type_and_attributes[0] == VOID_TYPE && (*gnu).span > 0;
                let element = if is_unlimited { (*gnu).span as usize } else { (*gnu).element };
                let span = (*gnu).span.max(element as isize);
                let dimension = |[stride, lower, upper]: [isize; 3]| [upper - lower + 1, stride * span];
                Self::new((*gnu).base, element, bounds, dimension)
            }
        }
    }

    fn new(
        first: Address,
        element: usize,
        bounds: &[[isize; 3]],
        dimension: impl Fn([isize; 3]) -> [isize; 2],
    ) -> Option<Self> {
        let dimensions = || bounds.iter().copied().map(&dimension);
        if first.is_null() || element == 0 || dimensions().any(|[extent, _]| extent <= 0) {
            return None;
        }
        let longer = || dimensions().filter(|&[extent, _]| extent > 1);
        let contiguous_bytes = longer()
            .try_fold(element as isize, |bytes, [extent, stride]| (stride == bytes).then(|| bytes * extent));
        contiguous_bytes.is_none().then(|| Self { first, element, dimensions: longer().collect() })
    }

    pub fn bytes(&self) -> usize {
        self.dimensions.iter().fold(self.element, |bytes, &[extent, _]| bytes * extent as usize)
    }

    /// Visits the elements in their order in the array.
    pub fn for_each(&self, mut visit: impl FnMut(*mut u8)) {
        fn walk(first: *mut u8, dimensions: &[[isize; 2]], visit: &mut impl FnMut(*mut u8)) {
            let Some((&[extent, stride], inner)) = dimensions.split_last() else { return };
            let starts = (0..extent).map(|index| first.wrapping_offset(index * stride));
            if inner.is_empty() {
                starts.for_each(visit)
            } else {
                starts.for_each(|start| walk(start, inner, visit))
            }
        }
        walk(self.first.cast(), &self.dimensions, &mut visit);
    }
}
