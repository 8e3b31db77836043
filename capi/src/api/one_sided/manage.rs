//! Making, describing and freeing windows.

use lull_core::rma::{Flavour, Memory, Region, Window};

use super::target;
use crate::prelude::*;

fn bytes(size: In<Aint>) -> Result<usize> {
    usize::try_from(size.get()?).map_err(|_| refuse(ErrorKind::Size, size.name(), size.raw(), "0 or more"))
}

fn region(address: usize, size: In<Aint>, unit: In<Displacement>) -> Result<Region> {
    if unit.get()? < 1 {
        return Err(refuse(ErrorKind::Displacement, unit.name(), unit.raw(), "1 or more"));
    }
    Ok(Region { address, size: bytes(size)?, unit: unit.raw() as usize })
}

/// Gives out a new window, and returns the address of the caller's memory in it.
fn make(flavour: Flavour, region: Region, info: In<Info>, comm: In<Comm>, win: Out<Win>) -> Result<usize> {
    win.set_raw(MPI_WIN_NULL)?;
    // SAFETY: the program keeps the memory that it brings valid.
    let window = unsafe { Window::new(comm.intra()?, Memory { flavour, region }, &info.hints()?) }?;
    let address = window.own().address;
    win.set(window).map(|()| address)
}

pub fn MPI_Win_create(
    base: BufMut,
    size: In<Aint>,
    disp_unit: In<Displacement>,
    info: In<Info>,
    comm: In<Comm>,
    win: Out<Win>,
) -> Result<()> {
    // A null base is MPI_BOTTOM, with which displacements are addresses. No program has memory below this one.
    const LOWEST_ADDRESS: usize = 4 << 20;
    if base.address().is_null() && (1..=LOWEST_ADDRESS).contains(&bytes(size)?) {
        return Err(refuse(ErrorKind::Buffer, "base", "NULL", "the address of the window's memory"));
    }
    make(Flavour::Created, region(base.address().expose_provenance(), size, disp_unit)?, info, comm, win)
        .map(drop)
}

pub fn MPI_Win_allocate(
    size: In<Aint>,
    disp_unit: In<Displacement>,
    info: In<Info>,
    comm: In<Comm>,
    baseptr: AddressOut,
    win: Out<Win>,
) -> Result<()> {
    baseptr.set(0)?;
    baseptr.set(make(Flavour::Allocated, region(0, size, disp_unit)?, info, comm, win)?)
}

pub fn MPI_Win_allocate_shared(
    size: In<Aint>,
    disp_unit: In<Displacement>,
    info: In<Info>,
    comm: In<Comm>,
    baseptr: AddressOut,
    win: Out<Win>,
) -> Result<()> {
    baseptr.set(0)?;
    baseptr.set(make(Flavour::Shared, region(0, size, disp_unit)?, info, comm, win)?)
}

pub fn MPI_Win_create_dynamic(info: In<Info>, comm: In<Comm>, win: Out<Win>) -> Result<()> {
    make(Flavour::Dynamic, Region { address: 0, size: 0, unit: 1 }, info, comm, win).map(drop)
}

pub fn MPI_Win_free(win: InOut<Win>) -> Result<(), Failure> {
    win.free()
}

pub fn MPI_Win_attach(win: In<Win>, base: BufMut, size: In<Aint>) -> Result<()> {
    // SAFETY: the program keeps the memory that it attaches valid.
    unsafe { win.window()?.attach(base.address().expose_provenance(), bytes(size)?) }
}

pub fn MPI_Win_detach(win: In<Win>, base: Buf) -> Result<()> {
    win.window()?.detach(base.address().addr())
}

pub fn MPI_Win_shared_query(
    win: In<Win>,
    rank: In<Rank>,
    size: Out<Aint>,
    disp_unit: Out<Displacement>,
    baseptr: AddressOut,
) -> Result<()> {
    let window = win.window()?;
    let region = window.mapped(target(rank, window)?)?;
    size.set(region.size as isize)?;
    disp_unit.set(region.unit as isize)?;
    baseptr.set(region.address)
}

pub fn MPI_Win_get_group(win: In<Win>, group: Out<Group>) -> Result<()> {
    group.set(win.window()?.comm().group().clone())
}

pub fn MPI_Win_get_info(win: In<Win>, info_used: Out<Info>) -> Result<()> {
    info_used.set(win.window()?.hints())
}

pub fn MPI_Win_set_info(win: In<Win>, info: In<Info>) -> Result<()> {
    win.window()?.set_hints(&info.hints()?)
}
