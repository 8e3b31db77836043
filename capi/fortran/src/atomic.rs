//! Array sections as the buffers of the atomic calls, which have no count to replace. One item, such as a pair for
//! `MPI_MAXLOC`, may still take several of a section's elements.

use std::ffi::CStr;

use crate::section::{Typed, refusal, unless_no_op};
use crate::{Address, read};

unsafe extern "C" {
    fn PMPI_Get_accumulate(
        origin: Address,
        origin_count: i32,
        origin_datatype: i32,
        result: Address,
        result_count: i32,
        result_datatype: i32,
        rank: i32,
        displacement: i64,
        count: i32,
        datatype: i32,
        op: i32,
        win: i32,
    ) -> i32;
    fn PMPI_Type_size(datatype: i32, size: Address) -> i32;
    fn PMPI_Type_get_true_extent(datatype: i32, lb: Address, extent: Address) -> i32;
}

static ONE: i32 = 1;

fn one() -> Address {
    (&raw const ONE).cast_mut().cast()
}

/// The first item of a buffer, and whether that lies across a gap.
unsafe fn first_item(
    (call, name): (&CStr, &CStr),
    descriptor: Address,
    count: Address,
    datatype: Address,
) -> Result<(Typed<i32>, bool), i32> {
    // SAFETY: the caller's promise. A section's datatype is valid.
    unsafe {
        let mut item = Typed::new(call, name, descriptor, count, datatype)?;
        let (mut size, mut lb, mut extent) = (0_i32, 0_i64, 0_i64);
        let made = read(item.arguments().2);
        if made != read::<i32>(datatype) {
            PMPI_Type_size(made, (&raw mut size).cast());
            PMPI_Type_get_true_extent(made, (&raw mut lb).cast(), (&raw mut extent).cast());
        }
        Ok((item, lb != 0 || extent != size.into()))
    }
}

/// Does an `MPI_Fetch_and_op` whose item lies across a gap, and gives its code. Any other is left to the caller.
pub unsafe fn fetch_across_gaps(
    [origin, result, datatype, rank, displacement, op, win]: [Address; 7],
) -> Result<Option<i32>, i32> {
    let call = c"MPI_Fetch_and_op";
    // SAFETY: the caller's promise.
    unsafe {
        let (mut origin, is_split) =
            first_item((call, c"origin_addr"), origin, unless_no_op(op, one()), datatype)?;
        let (mut result, is_split_too) = first_item((call, c"result_addr"), result, one(), datatype)?;
        let (origin, result) = (origin.arguments(), result.arguments());
        Ok((is_split || is_split_too).then(|| {
            let (rank, at, item) = (read(rank), read(displacement), read(datatype));
            let [own, old] = [origin.2, result.2].map(|datatype| read(datatype));
            PMPI_Get_accumulate(origin.0, 1, own, result.0, 1, old, rank, at, 1, item, read(op), read(win))
        }))
    }
}

/// The address of an integer of `MPI_Compare_and_swap`, which no other call could swap if it lay across a gap.
pub unsafe fn whole_item(name: &CStr, descriptor: Address, datatype: Address) -> Result<Address, i32> {
    let call = c"MPI_Compare_and_swap";
    // SAFETY: the caller's promise.
    match unsafe { first_item((call, name), descriptor, one(), datatype) }? {
        (mut item, false) => Ok(item.arguments().0),
        (_, true) => Err(refusal(format!(
            "{}: the integer in {} lies across a gap of the section",
            call.to_string_lossy(),
            name.to_string_lossy()
        ))),
    }
}
