//! Keeping a process to one runtime, though each program or library that has the Rust API has a copy of this crate.
//!
//! The copies share no symbol. So each has an ELF note that leads to its flag, and looks for the others' notes.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::{Result, fail};

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// All of the note but its last field. It is the same in every release.
const HEAD: [u32; 4] = [4, 4, 1, u32::from_ne_bytes(*b"lul\0")];

// The sizes of the name and of the contents, the type, the name, and the distance from there to the flag.
std::arch::global_asm!(
    ".pushsection .note.lull, \"a\", %note",
    ".balign 4",
    ".long {}, {}, {}, {}, {} - .",
    ".popsection",
    const HEAD[0],
    const HEAD[1],
    const HEAD[2],
    const HEAD[3],
    sym HAS_BEGUN,
);

/// Makes this copy the process's runtime, which can be done once.
#[inline(never)]
pub(crate) fn claim_process() -> Result<()> {
    if HAS_BEGUN.swap(true, SeqCst) {
        fail!(Other, "this process has been initialised before, which can be done only once");
    }
    let mut rival: Option<String> = None;
    // SAFETY: `rival` outlives the call, and has the type that `visit` writes.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut rival).cast()) };
    let Some(rival) = rival else { return Ok(()) };
    HAS_BEGUN.store(false, SeqCst);
    fail!(
        Other,
        "{} has started a runtime of lull, and a process can have only one; build all its Rust code with the \
         feature `ffi` of lull-mpi, which shares the C library's",
        if rival.is_empty() { "the program itself" } else { &rival }
    )
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, rival: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid entry, whose notes are mapped, and the pointer that it was given. A note with
    // this head leads to a flag in the same object.
    unsafe {
        let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        let notes = headers.iter().filter(|it| it.p_type == libc::PT_NOTE && it.p_vaddr % 4 == 0).map(|it| {
            let start = ((*object).dlpi_addr as usize).wrapping_add(it.p_vaddr as usize);
            std::slice::from_raw_parts(
                std::ptr::with_exposed_provenance::<u32>(start),
                it.p_memsz as usize / 4,
            )
        });
        let ours =
            notes.flat_map(|words| words.windows(HEAD.len() + 1)).filter(|note| note.starts_with(&HEAD));
        let mut flags = ours.map(|note| {
            let distance = &note[HEAD.len()];
            let address = (&raw const *distance).addr().wrapping_add_signed(distance.cast_signed() as isize);
            &*std::ptr::with_exposed_provenance::<AtomicBool>(address)
        });
        let is_rival = flags.any(|flag| !std::ptr::eq(flag, &HAS_BEGUN) && flag.load(SeqCst));
        *rival.cast() = is_rival.then(|| CStr::from_ptr((*object).dlpi_name).to_string_lossy().into_owned());
        is_rival.into()
    }
}
