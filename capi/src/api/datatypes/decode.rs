//! Asking how a datatype was made.

#![forbid(unsafe_code)]

use lull_core::datatype::{Combiner, Contents, Integer, TypeClass, Unit};

use super::construct::{DISTRIBUTIONS, ORDERS};
use super::fortran::return_datatype;
use crate::prelude::*;

fn combiner_constant(combiner: Combiner) -> PerAbi {
    match combiner {
        Combiner::Named => MPI_COMBINER_NAMED,
        Combiner::Dup => MPI_COMBINER_DUP,
        Combiner::Contiguous => MPI_COMBINER_CONTIGUOUS,
        Combiner::Vector(Unit::Items) => MPI_COMBINER_VECTOR,
        Combiner::Vector(Unit::Bytes) => MPI_COMBINER_HVECTOR,
        Combiner::Indexed(Unit::Items) => MPI_COMBINER_INDEXED,
        Combiner::Indexed(Unit::Bytes) => MPI_COMBINER_HINDEXED,
        Combiner::IndexedBlock(Unit::Items) => MPI_COMBINER_INDEXED_BLOCK,
        Combiner::IndexedBlock(Unit::Bytes) => MPI_COMBINER_HINDEXED_BLOCK,
        Combiner::Struct => MPI_COMBINER_STRUCT,
        Combiner::Subarray => MPI_COMBINER_SUBARRAY,
        Combiner::Darray => MPI_COMBINER_DARRAY,
        Combiner::Resized => MPI_COMBINER_RESIZED,
        Combiner::FortranKind(TypeClass::Integer) => MPI_COMBINER_F90_INTEGER,
        Combiner::FortranKind(TypeClass::Real) => MPI_COMBINER_F90_REAL,
        Combiner::FortranKind(TypeClass::Complex) => MPI_COMBINER_F90_COMPLEX,
    }
}

fn integer_constant(integer: Integer) -> c_int {
    match integer {
        // It came in as an int.
        Integer::Number(number) => number as c_int,
        Integer::Order(order) => constant_for(ORDERS, order),
        Integer::Distribution(distribution) => constant_for(DISTRIBUTIONS, distribution),
        Integer::DefaultBlock => MPI_DISTRIBUTE_DFLT_DARG.get(),
        Integer::Undefined => MPI_UNDEFINED,
    }
}

fn small_contents(datatype: In<Datatype>) -> Result<Contents> {
    let contents = datatype.get()?.contents();
    if !contents.large_counts.is_empty() {
        fail!(
            Type,
            "datatype was made by a large-count constructor, so only this function's _c form can decode it"
        );
    }
    Ok(contents)
}

pub fn MPI_Type_get_envelope(
    datatype: In<Datatype>,
    num_integers: Out<Natural>,
    num_addresses: Out<Natural>,
    num_datatypes: Out<Natural>,
    combiner: Out<Int>,
) -> Result<()> {
    let contents = small_contents(datatype)?;
    num_integers.set(contents.integers.len())?;
    num_addresses.set(contents.addresses.len())?;
    num_datatypes.set(contents.datatypes.len())?;
    combiner.set_raw(combiner_constant(contents.combiner))
}

pub fn MPI_Type_get_envelope_c(
    datatype: In<Datatype>,
    num_integers: Out<LargeCount>,
    num_addresses: Out<LargeCount>,
    num_large_counts: Out<LargeCount>,
    num_datatypes: Out<LargeCount>,
    combiner: Out<Int>,
) -> Result<()> {
    let contents = datatype.get()?.contents();
    num_integers.set(contents.integers.len() as isize)?;
    num_addresses.set(contents.addresses.len() as isize)?;
    num_large_counts.set(contents.large_counts.len() as isize)?;
    num_datatypes.set(contents.datatypes.len() as isize)?;
    combiner.set_raw(combiner_constant(contents.combiner))
}

fn check_capacity<K: Kind>(capacity: In<K>, needed: usize) -> Result<()> {
    if capacity.raw() < needed as i64 {
        return Err(refuse(
            ErrorKind::Arg,
            capacity.name(),
            capacity.raw(),
            format_args!("{needed} or more for this datatype"),
        ));
    }
    Ok(())
}

fn list<K: Kind>(
    contents: Contents,
    integers: (In<K>, ArrayOut<Int>),
    addresses: (In<K>, ArrayOut<Aint>),
    datatypes: (In<K>, ArrayOut<Datatype>),
) -> Result<()> {
    if contents.combiner == Combiner::Named {
        return Err(refuse(ErrorKind::Type, "datatype", "predefined", "a derived datatype"));
    }
    check_capacity(integers.0, contents.integers.len())?;
    check_capacity(addresses.0, contents.addresses.len())?;
    check_capacity(datatypes.0, contents.datatypes.len())?;
    integers.1.fill(contents.integers.into_iter().map(integer_constant))?;
    addresses.1.fill(contents.addresses)?;
    contents
        .datatypes
        .iter()
        .enumerate()
        .try_for_each(|(index, item)| return_datatype(datatypes.1.at(index)?, item))
}

pub fn MPI_Type_get_contents(
    datatype: In<Datatype>,
    max_integers: In<Natural>,
    max_addresses: In<Natural>,
    max_datatypes: In<Natural>,
    array_of_integers: ArrayOut<Int>,
    array_of_addresses: ArrayOut<Aint>,
    array_of_datatypes: ArrayOut<Datatype>,
) -> Result<()> {
    list(
        small_contents(datatype)?,
        (max_integers, array_of_integers),
        (max_addresses, array_of_addresses),
        (max_datatypes, array_of_datatypes),
    )
}

pub fn MPI_Type_get_contents_c(
    datatype: In<Datatype>,
    max_integers: In<LargeCount>,
    max_addresses: In<LargeCount>,
    max_large_counts: In<LargeCount>,
    max_datatypes: In<LargeCount>,
    array_of_integers: ArrayOut<Int>,
    array_of_addresses: ArrayOut<Aint>,
    array_of_large_counts: ArrayOut<LargeCount>,
    array_of_datatypes: ArrayOut<Datatype>,
) -> Result<()> {
    let contents = datatype.get()?.contents();
    check_capacity(max_large_counts, contents.large_counts.len())?;
    array_of_large_counts.fill(contents.large_counts.iter().copied())?;
    list(
        contents,
        (max_integers, array_of_integers),
        (max_addresses, array_of_addresses),
        (max_datatypes, array_of_datatypes),
    )
}
