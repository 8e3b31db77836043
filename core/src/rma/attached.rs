//! The memory of a dynamic window.

use std::collections::BTreeMap;

use super::alloc_mem::Anchor;
use super::{Flavour, Window};
use crate::datatype::Stride;
use crate::{Result, fail};

/// The end of each attached piece, by its start.
#[derive(Default)]
pub struct Attached(BTreeMap<usize, usize>);

impl Attached {
    /// Whether these bytes are attached, in one piece or in several that touch.
    pub fn covers(&self, mut start: usize, len: usize) -> bool {
        let Some(end) = start.checked_add(len) else { return false };
        while start < end {
            match self.0.range(..=start).next_back() {
                Some((_, &reach)) if reach > start => start = reach,
                _ => return false,
            }
        }
        true
    }

    /// Whether all the runs of a stride from `base` are attached.
    pub fn covers_stride(&self, base: usize, Stride { offset, len, step, count }: Stride) -> bool {
        let run =
            |index: usize| base.wrapping_add_signed(offset.wrapping_add(step.wrapping_mul(index as isize)));
        let (first, last) = (run(0), run(count - 1));
        self.covers(first.min(last), first.abs_diff(last).saturating_add(len))
            || (0..count).all(|index| self.covers(run(index), len))
    }
}

impl Window {
    fn check_dynamic(&self) -> Result<()> {
        if self.flavour() != Flavour::Dynamic {
            fail!(RmaFlavour, "the window is not dynamic, so its memory is fixed");
        }
        Ok(())
    }

    /// Adds memory to a dynamic window.
    ///
    /// # Safety
    /// It stays valid for as long as other ranks access it.
    pub unsafe fn attach(&self, address: usize, size: usize) -> Result<()> {
        self.check_dynamic()?;
        let (pieces, end) = (&mut self.shared.attached.lock().0, address.saturating_add(size));
        let before = pieces.range(..end).next_back();
        if let Some((start, reach)) = before.filter(|(_, reach)| size > 0 && **reach > address) {
            fail!(
                RmaAttach,
                "{size} bytes at {address:#x} overlap the {} attached at {start:#x}",
                reach - start
            );
        }
        // An empty piece inside another would hide the rest of that one.
        if size > 0 {
            pieces.insert(address, end);
            // No page moves in between, since that takes all other threads to be asleep.
            if self.shared.control.show_attached(address, end) {
                self.shared.anchors.lock().push((address, Anchor::new(address..end)));
            }
        }
        Ok(())
    }

    /// Takes away the memory that was attached at `address`, if there was any.
    pub fn detach(&self, address: usize) -> Result<()> {
        self.check_dynamic()?;
        let pieces = &mut self.shared.attached.lock().0;
        if pieces.remove(&address).is_some() {
            self.shared.control.hide_attached(address);
            self.shared.anchors.lock().retain(|&(start, _)| start != address);
        }
        Ok(())
    }
}
