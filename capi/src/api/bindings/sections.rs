//! What lull's Fortran library needs for array sections. It raises errors itself, so these only give their codes.

use std::sync::Arc;

use lull_core::datatype::{Dimension, Section};

use crate::failure::code::{class_of_kind, record};
use crate::prelude::*;

pub fn lossy(text: &Text) -> String {
    text.get().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn MPII_Error_code(class: c_int, message: Text) -> c_int {
    record(class, lossy(&message))
}

/// A datatype of which one item is `count` items of `datatype` within the section that `call` got as `name`.
/// `dimensions` has an extent and a stride in bytes for each.
pub fn MPII_Section_type(
    call: Text,
    name: Text,
    element: In<Aint>,
    rank: In<Natural>,
    dimensions: Array<Aint>,
    count: In<LargeCount>,
    datatype: In<Datatype>,
    newtype: Out<Datatype>,
) -> c_int {
    let build = || {
        let numbers = dimensions.to_vec(2 * rank.get()?)?;
        let dimensions = numbers.chunks(2).map(|it| Dimension { extent: it[0] as usize, stride: it[1] });
        let section = Section { element: element.get()? as usize, dimensions: dimensions.collect() };
        let within = section.datatype_for(count.get()? as usize, datatype.committed()?)?;
        newtype.set_raw(crate::api::datatypes::fortran::committed_handle(within)?.raw())
    };
    build().err().map_or(MPI_SUCCESS, |error: Error| {
        record(
            class_of_kind(error.kind()),
            format!("{} of {}: {}", lossy(&call), lossy(&name), error.cause()),
        )
    })
}

/// Makes a request that has just been given out call `before` at each `MPI_Start`, and `after` at the end of each run.
pub fn MPII_Request_surround(
    request: In<Request>,
    before: Option<MPIX_Destructor_function>,
    after: Option<MPIX_Destructor_function>,
    destructor: Option<MPIX_Destructor_function>,
    extra_state: *mut c_void,
) -> Result<()> {
    let state = Arc::new(ExtraState::new(extra_state, destructor));
    let step = |function: Option<MPIX_Destructor_function>| {
        let state = state.clone();
        // SAFETY: the binding gave this callback for this use, on any thread.
        move || function.into_iter().for_each(|function| unsafe { function(state.address()) })
    };
    request.real()?.surround(progress()?, step(before), step(after));
    Ok(())
}
