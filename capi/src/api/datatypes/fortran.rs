//! Predefined datatypes that are looked up by their properties.

#![forbid(unsafe_code)]

use lull_core::Predefined;
use lull_core::datatype::{Constructor, TypeClass};
use parking_lot::Mutex;

use crate::prelude::*;

type Request = (TypeClass, c_int, c_int);

/// The kinds that have been asked for. Each keeps one handle for good, as a predefined datatype does.
static KINDS: Mutex<Vec<(Request, In<Datatype>)>> = Mutex::new(Vec::new());

pub fn committed_handle(datatype: Datatype) -> Result<In<Datatype>> {
    let handle = In::<Datatype>::new(Datatype::emit(datatype)?, c"datatype");
    handle.commit().map(|()| handle)
}

/// Gives the program a datatype that it passed in earlier. A derived one gets a new, committed handle.
pub fn return_datatype(place: Out<Datatype>, datatype: &Datatype) -> Result<()> {
    if let Some(Constructor::FortranKind { .. }) = datatype.constructor()
        && let Some((_, handle)) =
            KINDS.lock().iter().find(|kind| kind.1.get().is_ok_and(|it| it.is_same(datatype)))
    {
        return place.set_raw(handle.raw());
    }
    place.set_raw(committed_handle(datatype.clone())?.raw())
}

fn kind(request: Request, newtype: Out<Datatype>) -> Result<()> {
    let mut kinds = KINDS.lock();
    if let Some((_, handle)) = kinds.iter().find(|kind| kind.0 == request) {
        return newtype.set_raw(handle.raw());
    }
    let given = |value: c_int| (value != MPI_UNDEFINED).then_some(value.max(0).cast_unsigned());
    let handle = committed_handle(Datatype::fortran_kind(request.0, given(request.1), given(request.2))?)?;
    kinds.push((request, handle));
    newtype.set_raw(handle.raw())
}

pub fn MPI_Type_create_f90_integer(r: In<Int>, newtype: Out<Datatype>) -> Result<()> {
    kind((TypeClass::Integer, MPI_UNDEFINED, r.get()?), newtype)
}

pub fn MPI_Type_create_f90_real(p: In<Int>, r: In<Int>, newtype: Out<Datatype>) -> Result<()> {
    kind((TypeClass::Real, p.get()?, r.get()?), newtype)
}

pub fn MPI_Type_create_f90_complex(p: In<Int>, r: In<Int>, newtype: Out<Datatype>) -> Result<()> {
    kind((TypeClass::Complex, p.get()?, r.get()?), newtype)
}

pub fn MPI_Type_match_size(typeclass: In<Int>, size: In<Natural>, datatype: Out<Datatype>) -> Result<()> {
    let class = typeclass.among(&[
        (MPI_TYPECLASS_INTEGER, "MPI_TYPECLASS_INTEGER", TypeClass::Integer),
        (MPI_TYPECLASS_REAL, "MPI_TYPECLASS_REAL", TypeClass::Real),
        (MPI_TYPECLASS_COMPLEX, "MPI_TYPECLASS_COMPLEX", TypeClass::Complex),
    ])?;
    datatype.set(class.match_size(size.get()?)?.into())
}

pub fn MPI_Type_get_value_index(
    value_type: In<Datatype>,
    index_type: In<Datatype>,
    pair_type: Out<Datatype>,
) -> Result<()> {
    let wanted = value_type.get()?.as_predefined().zip(index_type.get()?.as_predefined());
    match Predefined::ALL.iter().find(|which| wanted.is_some() && which.pair() == wanted) {
        Some(&pair) => pair_type.set(pair.into()),
        None => pair_type.set_raw(MPI_DATATYPE_NULL),
    }
}
