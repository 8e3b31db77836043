//! Sizes, bounds, addresses and element counts.

#![forbid(unsafe_code)]

use crate::prelude::*;

pub fn MPI_Type_size(datatype: In<Datatype>, size: Out<Count>) -> Result<()> {
    size.set_or_undefined(Some(datatype.get()?.size()))
}

pub fn MPI_Type_size_x(datatype: In<Datatype>, size: Out<LargeCount>) -> Result<()> {
    size.set(datatype.get()?.size() as isize)
}

pub fn MPI_Type_get_extent(datatype: In<Datatype>, lb: Out<Bytes>, extent: Out<Bytes>) -> Result<()> {
    lb.set(datatype.get()?.lb())?;
    extent.set(datatype.get()?.extent())
}

pub fn MPI_Type_get_extent_x(
    datatype: In<Datatype>,
    lb: Out<LargeCount>,
    extent: Out<LargeCount>,
) -> Result<()> {
    lb.set(datatype.get()?.lb())?;
    extent.set(datatype.get()?.extent())
}

pub fn MPI_Type_get_true_extent(
    datatype: In<Datatype>,
    true_lb: Out<Bytes>,
    true_extent: Out<Bytes>,
) -> Result<()> {
    true_lb.set(datatype.get()?.true_lb())?;
    true_extent.set(datatype.get()?.true_extent())
}

pub fn MPI_Type_get_true_extent_x(
    datatype: In<Datatype>,
    true_lb: Out<LargeCount>,
    true_extent: Out<LargeCount>,
) -> Result<()> {
    true_lb.set(datatype.get()?.true_lb())?;
    true_extent.set(datatype.get()?.true_extent())
}

pub fn MPI_Type_extent(datatype: In<Datatype>, extent: Out<Aint>) -> Result<()> {
    extent.set(datatype.get()?.extent())
}

pub fn MPI_Type_lb(datatype: In<Datatype>, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.get()?.lb())
}

pub fn MPI_Type_ub(datatype: In<Datatype>, displacement: Out<Aint>) -> Result<()> {
    displacement.set(datatype.get()?.lb() + datatype.get()?.extent())
}

#[doc(alias = "MPI_Address")]
pub fn MPI_Get_address(location: Buf, address: Out<Aint>) -> Result<()> {
    address.set(location.address().expose_provenance() as isize)
}

pub fn MPI_Aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

pub fn MPI_Aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}

pub fn MPI_Get_count(status: StatusIn, datatype: In<Datatype>, count: Out<Count>) -> Result<()> {
    let (bytes, size) = (status.get()?.bytes, datatype.get()?.size());
    // Most sizes need no division.
    count.set_or_undefined(match size.is_power_of_two() {
        true => (bytes & (size - 1) == 0).then(|| bytes >> size.trailing_zeros()),
        false => bytes.is_multiple_of(size).then(|| bytes / size.max(1)),
    })
}

pub fn MPI_Get_elements(status: StatusIn, datatype: In<Datatype>, count: Out<Count>) -> Result<()> {
    count.set_or_undefined(datatype.get()?.elements_in(status.get()?.bytes))
}

pub fn MPI_Get_elements_x(status: StatusIn, datatype: In<Datatype>, count: Out<LargeCount>) -> Result<()> {
    count.set_or_undefined(datatype.get()?.elements_in(status.get()?.bytes).map(usize::cast_signed))
}

fn set_elements(status: StatusOut, datatype: In<Datatype>, count: i64) -> Result<()> {
    let Some(bytes) = datatype.get()?.size_of_elements(Count::read(count, "count")?) else {
        return Err(refuse(
            ErrorKind::Count,
            "count",
            count,
            "a number of elements that the datatype can hold",
        ));
    };
    status.update(|status| status.bytes = bytes)
}

pub fn MPI_Status_set_elements(status: StatusOut, datatype: In<Datatype>, count: In<Count>) -> Result<()> {
    set_elements(status, datatype, count.raw())
}

pub fn MPI_Status_set_elements_x(
    status: StatusOut,
    datatype: In<Datatype>,
    count: In<LargeCount>,
) -> Result<()> {
    set_elements(status, datatype, count.raw())
}
