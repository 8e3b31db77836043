//! An operation tied to a datatype.

use super::{Builtin, Operand, User};
use crate::datatype::{Buffer, Class, Datatype, Kernel, Predefined};
use crate::sys::Counted;

/// About how much scratch memory a reduction takes, where it needs any.
const SCRATCH: usize = 64 << 10;

/// Its tag fills a word, since a byte would be copied in pieces that stall.
#[derive(Clone)]
#[repr(usize)]
pub(super) enum Method {
    /// A built-in operation on a predefined datatype.
    Direct(Kernel),
    /// A built-in operation on a derived datatype that is made of one predefined type.
    ByElement(Kernel, Predefined),
    User(Counted<User>),
    Loop(Loop),
    KeepLeft,
    KeepRight,
}

/// It has C's ABI, since the program may have been compiled apart from the runtime.
pub type LoopFunction = unsafe extern "C-unwind" fn(*const (), *mut u8, *mut u8, *mut u8, usize);

/// A Rust program's function, compiled for its elements. Unlike a C program's, it needs no alignment or scratch memory.
#[derive(Clone, Copy)]
pub struct Loop {
    /// What `function` is given first.
    pub context: *const (),
    /// Takes the left operands, the right ones and the results, and their count, as [`BoundOp::combine`] does.
    pub function: LoopFunction,
    /// Whether the operands may change places.
    pub is_commutative: bool,
}

// SAFETY: the promise made to `BoundOp::looping`.
unsafe impl Send for Loop {}
// SAFETY: as above.
unsafe impl Sync for Loop {}

/// Reduces arrays of one datatype. Pointers are buffer addresses as MPI means them, and counts are in items.
#[derive(Clone)]
pub struct BoundOp {
    method: Method,
    datatype: Datatype,
    meaning: Option<Builtin>,
}

impl BoundOp {
    #[inline]
    pub(super) fn new(method: Method, datatype: Datatype, meaning: Option<Builtin>) -> Self {
        Self { method, datatype, meaning }
    }

    /// An operation on items of a datatype without gaps.
    ///
    /// # Safety
    /// The function may be called with its context whenever and wherever the result is used.
    #[inline(always)]
    pub unsafe fn looping(body: Loop, datatype: Datatype) -> Self {
        Self::new(Method::Loop(body), datatype, None)
    }

    /// The built-in operation that it is, or stands for. Ranks compare that.
    #[inline]
    pub fn meaning(&self) -> Option<Builtin> {
        self.meaning
    }

    /// What it takes the elements for.
    #[inline(always)]
    pub(crate) fn operand(&self) -> Operand {
        match (self.meaning, self.datatype.element()) {
            (Some(op), Some(element)) => Operand::of(op, element),
            _ => Operand::default(),
        }
    }

    /// The same function, as the way to do a built-in operation on these elements.
    #[inline]
    pub fn standing_for(self, meaning: Builtin) -> Self {
        Self { meaning: Some(meaning), ..self }
    }

    /// Its loop, if it is a Rust program's.
    #[inline]
    pub fn as_loop(&self) -> Option<Loop> {
        if let Method::Loop(body) = self.method { Some(body) } else { None }
    }

    /// Whether the operands may change places.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match &self.method {
            Method::Direct(_) | Method::ByElement(..) => true,
            Method::User(user) => user.is_commutative,
            Method::Loop(body) => body.is_commutative,
            Method::KeepLeft | Method::KeepRight => false,
        }
    }

    /// Whether the order of combination cannot show in the result, as it can with floats or a user's function.
    #[inline]
    pub(crate) fn is_exact(&self) -> bool {
        let is_integer = |element: Predefined| {
            matches!(element.class(), Class::Signed | Class::Unsigned | Class::Logical | Class::Byte)
        };
        !self.is_user() && self.datatype.element().is_some_and(is_integer)
    }

    /// Whether reducing runs a user's code, which may panic or call MPI.
    #[inline]
    pub fn is_user(&self) -> bool {
        matches!(self.method, Method::User(_) | Method::Loop(_))
    }

    /// Whether it needs aligned arrays in the rank's own memory, and may store to their padding.
    #[inline]
    pub(crate) fn needs_own_arrays(&self) -> bool {
        matches!(self.method, Method::User(_))
    }

    /// The loop that does all the work, if there is one.
    #[inline]
    pub(crate) fn kernel(&self) -> Option<Kernel> {
        if let Method::Direct(kernel) = self.method { Some(kernel) } else { None }
    }

    /// The datatype of the operands.
    #[inline]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    /// `inout = input op inout`.
    ///
    /// # Safety
    /// Both must hold `count` items and not overlap. A user's function may need them aligned.
    #[inline]
    pub unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.combine(input, inout, inout, count) }
    }

    /// `out = left op right`.
    ///
    /// # Safety
    /// All three must hold `count` items, and `out` is exactly `left`, exactly `right`, or overlaps neither.
    /// A user's function may need them aligned.
    #[inline]
    pub unsafe fn combine(&self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: the caller's promise is the one that each of these asks for.
        unsafe {
            match &self.method {
                Method::Direct(kernel) => kernel(left, right, out, count),
                Method::ByElement(kernel, element) => {
                    self.by_element(*kernel, *element, [left, right, out], count)
                }
                Method::User(user) => self.by_user(user, left, right, out, count),
                Method::Loop(body) => {
                    (body.function)(body.context, left.cast_mut(), right.cast_mut(), out, count)
                }
                Method::KeepLeft => self.copy(left, out, count),
                Method::KeepRight => self.copy(right, out, count),
            }
        }
    }

    fn buffer(&self, base: *const u8, count: usize) -> Buffer {
        Buffer::new(base.cast_mut(), count, &self.datatype)
    }

    unsafe fn copy(&self, from: *const u8, to: *mut u8, count: usize) {
        if from != to {
            // SAFETY: both hold `count` items, and they differ, so they do not overlap.
            unsafe { self.buffer(to, count).copy_from(&self.buffer(from, count)) }
        }
    }

    /// Gathers the operands into plain arrays, a piece at a time, unless they are such already.
    unsafe fn by_element(&self, kernel: Kernel, element: Predefined, bases: [*const u8; 3], count: usize) {
        let [left, right, out] = bases.map(|base| self.buffer(base, count));
        let total = out.size() / element.size();
        if let (Some(left), Some(right), Some(out), false) =
            (left.contiguous(), right.contiguous(), out.contiguous(), element.has_padding())
        {
            // SAFETY: each is an array of `total` elements.
            return unsafe { kernel(left, right, out, total) };
        }
        let piece = total.clamp(1, SCRATCH / 4 / element.extent());
        let mut scratch = [(); 3].map(|()| vec![0u8; piece * element.extent()]);
        let [packed, a, b] = scratch.each_mut().map(|bytes| bytes.as_mut_ptr());
        for first in (0..total).step_by(piece) {
            let elements = piece.min(total - first);
            let (offset, len) = (first * element.size(), elements * element.size());
            let array = |base| Buffer::new(base, elements, &element.into());
            // SAFETY: the range is within the operands, and each scratch array holds `piece` elements.
            unsafe {
                for (operand, plain) in [(&left, a), (&right, b)] {
                    operand.pack_raw(offset, packed, len);
                    array(plain).unpack_raw(0, packed, len);
                }
                kernel(a, b, b, elements);
                array(b).pack_raw(0, packed, len);
                out.unpack_raw(offset, packed, len);
            }
        }
    }

    unsafe fn by_user(&self, user: &User, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        if out.cast_const() == right && right != left && (1..=user.max_count).contains(&count) {
            return (user.function)(left, out, count, &self.datatype);
        }
        let extent = self.datatype.extent();
        let in_pieces = |piece: usize| {
            (0..count).step_by(piece).map(move |first| (first as isize * extent, piece.min(count - first)))
        };
        if out.cast_const() != left {
            // SAFETY: `out` is `right` or overlaps neither operand.
            unsafe { self.copy(right, out, count) };
            for (at, items) in in_pieces(user.max_count) {
                (user.function)(left.wrapping_offset(at), out.wrapping_offset(at), items, &self.datatype);
            }
            return;
        }
        // The function overwrites its right operand. Swapping the two would do if it commutes, but could give
        // ranks different bits.
        let piece = (SCRATCH / extent.unsigned_abs().max(1)).min(count).clamp(1, user.max_count);
        let span = self.datatype.span(piece);
        // The function may store whole items, padding included.
        let margin = extent.unsigned_abs().min(SCRATCH);
        let mut scratch = Vec::<u8>::with_capacity(span.len() + 2 * margin + CACHE_LINE);
        let base = scratch.as_mut_ptr().wrapping_add(margin).wrapping_offset(-span.start);
        for (at, items) in in_pieces(piece) {
            let out = out.wrapping_offset(at);
            let aligned_as_out = base.wrapping_add(out.addr().wrapping_sub(base.addr()) % CACHE_LINE);
            // SAFETY: the scratch covers the span of `items` at any shift below a cache line.
            unsafe {
                self.copy(right.wrapping_offset(at), aligned_as_out, items);
                (user.function)(out, aligned_as_out, items, &self.datatype);
                self.copy(aligned_as_out, out, items);
            }
        }
    }
}

const CACHE_LINE: usize = 64;
