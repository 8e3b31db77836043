//! Choosing the NUMA node of shared pages, which is otherwise that of whoever touches them first.

use std::ffi::{c_int, c_ulong};
use std::ptr::null_mut;

/// A set of nodes, as large as the kernel's can be.
type Nodes = [c_ulong; 1024 / WORD];

const WORD: usize = c_ulong::BITS as usize;
/// The kernel takes one from the count that it is given.
const NODE_COUNT: usize = 8 * size_of::<Nodes>() + 1;

/// What `get_mempolicy` can be asked for.
const OF_THREAD: c_ulong = 0;
const ALLOWED_NODES: c_ulong = 4;

fn policy(question: c_ulong, address: *mut u8) -> Option<(c_int, Nodes)> {
    let (mut mode, mut nodes) = (0, Nodes::default());
    // SAFETY: it fills the mode and the set, and only looks the address up.
    let status = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut mode,
            nodes.as_mut_ptr(),
            NODE_COUNT,
            address,
            question,
        )
    };
    (status == 0).then_some((mode, nodes))
}

/// The node that the caller runs on, if its memory could be on others too and the user has not said where. On a host
/// of one node that takes one system call.
pub fn node_of_caller() -> Option<usize> {
    let (_, allowed) = policy(ALLOWED_NODES, null_mut())?;
    let has_choice = allowed.iter().map(|word| word.count_ones()).sum::<u32>() > 1;
    if !has_choice || policy(OF_THREAD, null_mut())?.0 != libc::MPOL_DEFAULT {
        return None;
    }
    let mut node: libc::c_uint = 0;
    // SAFETY: it fills the node, and skips the null pointers.
    let status =
        unsafe { libc::syscall(libc::SYS_getcpu, null_mut::<u32>(), &raw mut node, null_mut::<u8>()) };
    (status == 0).then_some(node as usize)
}

/// Has the whole pages among these bytes of shared memory come from `node` while it has room, whoever touches them.
pub(crate) fn prefer(bytes: *mut [u8], node: usize) {
    let (start, page) = (bytes.cast::<u8>().addr(), crate::page_size());
    let (first, end) = (start.next_multiple_of(page), (start + bytes.len()) / page * page);
    let mut nodes = Nodes::default();
    if let Some(word) = nodes.get_mut(node / WORD).filter(|_| first < end) {
        *word = 1 << (node % WORD);
        let mode = libc::MPOL_PREFERRED as c_ulong;
        // SAFETY: it reads the set, and changes no byte. If it is refused, pages come as they would have.
        unsafe {
            libc::syscall(libc::SYS_mbind, first, end - first, mode, nodes.as_ptr(), NODE_COUNT, 0_usize)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::DataLayout;
    use crate::{Segment, SharedMemory};

    const OF_ADDRESS: c_ulong = 2;

    #[test]
    fn a_sender_finds_only_what_leads_to_the_reader_placed() {
        // Without NUMA in the kernel there is nothing to place.
        let Some((_, allowed)) = policy(ALLOWED_NODES, null_mut()) else { return };
        let readers = Segment::create(3).unwrap();
        let senders =
            Segment::open(SharedMemory::open(readers.memory().file().try_clone().unwrap()), 3).unwrap();
        readers.place_inbound_on(1, allowed[0].trailing_zeros() as usize);
        let is_placed = |address: *mut u8| policy(OF_ADDRESS, address).unwrap().0 == libc::MPOL_PREFERRED;
        for (sender, receiver) in (0..9).map(|pair| (pair / 3, pair % 3)) {
            let ring = senders.ring(sender, receiver);
            let middle = std::ptr::from_ref(ring).cast::<u8>().cast_mut().wrapping_add(size_of_val(ring) / 2);
            let arena = senders.fragment(DataLayout { ranks: 3 }.arena(sender, receiver), 1);
            assert_eq!([is_placed(middle), is_placed(arena.cast())], [receiver == 1; 2]);
        }
    }
}
