//! Making and freeing datatypes.

#![forbid(unsafe_code)]

use lull_core::datatype::{Constructor, Distribution, Field, GridAxis, Order, SubarrayAxis, Unit};

use crate::prelude::*;

pub(super) const ORDERS: Choices<Order> =
    &[(MPI_ORDER_C, "MPI_ORDER_C", Order::C), (MPI_ORDER_FORTRAN, "MPI_ORDER_FORTRAN", Order::Fortran)];

pub(super) const DISTRIBUTIONS: Choices<Distribution> = &[
    (MPI_DISTRIBUTE_BLOCK, "MPI_DISTRIBUTE_BLOCK", Distribution::Block),
    (MPI_DISTRIBUTE_CYCLIC, "MPI_DISTRIBUTE_CYCLIC", Distribution::Cyclic),
    (MPI_DISTRIBUTE_NONE, "MPI_DISTRIBUTE_NONE", Distribution::None),
];

#[inline(always)]
fn build(newtype: Out<Datatype>, constructor: Constructor) -> Result<()> {
    newtype.set(Datatype::derive_with_counts(constructor, newtype.is_large())?)
}

pub fn MPI_Type_commit(datatype: InOut<Datatype>) -> Result<()> {
    datatype.input().commit()
}

pub fn MPI_Type_free(datatype: InOut<Datatype>) -> Result<(), Failure> {
    if let Some(Constructor::FortranKind { .. }) = datatype.get()?.constructor() {
        return Err(refuse(ErrorKind::Type, "datatype", "a Fortran kind", "a derived datatype").into());
    }
    datatype.free()
}

pub fn MPI_Type_dup(oldtype: In<Datatype>, newtype: Out<Datatype>) -> Result<(), Failure> {
    newtype.set_duplicate(oldtype, Datatype::derive(Constructor::Dup { item: oldtype.get()?.clone() })?)
}

pub fn MPI_Type_contiguous(count: In<Count>, oldtype: In<Datatype>, newtype: Out<Datatype>) -> Result<()> {
    build(newtype, Constructor::Contiguous { count: count.get()?, item: oldtype.get()?.clone() })
}

#[inline(always)]
fn vector(
    count: In<Count>,
    block: In<Size>,
    stride: isize,
    unit: Unit,
    item: In<Datatype>,
) -> Result<Constructor> {
    Ok(Constructor::Vector {
        count: count.get()?,
        block: block.get()?,
        stride,
        unit,
        item: item.get()?.clone(),
    })
}

pub fn MPI_Type_vector(
    count: In<Count>,
    blocklength: In<Size>,
    stride: In<Stride>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    build(newtype, vector(count, blocklength, stride.get()?, Unit::Items, oldtype)?)
}

#[doc(alias = "MPI_Type_hvector")]
pub fn MPI_Type_create_hvector(
    count: In<Count>,
    blocklength: In<Size>,
    stride: In<Bytes>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    build(newtype, vector(count, blocklength, stride.get()?, Unit::Bytes, oldtype)?)
}

fn indexed(
    blocks: Array<Size>,
    displacements: Vec<isize>,
    unit: Unit,
    item: In<Datatype>,
) -> Result<Constructor> {
    Ok(Constructor::Indexed {
        blocks: blocks.to_vec(displacements.len())?,
        displacements,
        unit,
        item: item.get()?.clone(),
    })
}

pub fn MPI_Type_indexed(
    count: In<Count>,
    array_of_blocklengths: Array<Size>,
    array_of_displacements: Array<Stride>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let displacements = array_of_displacements.to_vec(count.get()?)?;
    build(newtype, indexed(array_of_blocklengths, displacements, Unit::Items, oldtype)?)
}

#[doc(alias = "MPI_Type_hindexed")]
pub fn MPI_Type_create_hindexed(
    count: In<Count>,
    array_of_blocklengths: Array<Size>,
    array_of_displacements: Array<Bytes>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let displacements = array_of_displacements.to_vec(count.get()?)?;
    build(newtype, indexed(array_of_blocklengths, displacements, Unit::Bytes, oldtype)?)
}

fn indexed_block(
    block: In<Size>,
    displacements: Vec<isize>,
    unit: Unit,
    item: In<Datatype>,
) -> Result<Constructor> {
    Ok(Constructor::IndexedBlock { block: block.get()?, displacements, unit, item: item.get()?.clone() })
}

pub fn MPI_Type_create_indexed_block(
    count: In<Count>,
    blocklength: In<Size>,
    array_of_displacements: Array<Stride>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    build(
        newtype,
        indexed_block(blocklength, array_of_displacements.to_vec(count.get()?)?, Unit::Items, oldtype)?,
    )
}

pub fn MPI_Type_create_hindexed_block(
    count: In<Count>,
    blocklength: In<Size>,
    array_of_displacements: Array<Bytes>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    build(
        newtype,
        indexed_block(blocklength, array_of_displacements.to_vec(count.get()?)?, Unit::Bytes, oldtype)?,
    )
}

#[doc(alias = "MPI_Type_struct")]
pub fn MPI_Type_create_struct(
    count: In<Count>,
    array_of_blocklengths: Array<Size>,
    array_of_displacements: Array<Bytes>,
    array_of_types: Array<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let field = |index| {
        let (count, offset) = (array_of_blocklengths.get(index)?, array_of_displacements.get(index)?);
        Ok(Field { count, offset, item: array_of_types.get(index)?.clone() })
    };
    build(newtype, Constructor::Struct { fields: tabulate(count.get()?, field)? })
}

pub fn MPI_Type_create_resized(
    oldtype: In<Datatype>,
    lb: In<Bytes>,
    extent: In<Bytes>,
    newtype: Out<Datatype>,
) -> Result<()> {
    build(
        newtype,
        Constructor::Resized { lb: lb.get()?, extent: extent.get()?, item: oldtype.get()?.clone() },
    )
}

pub fn MPI_Type_create_subarray(
    ndims: In<Natural>,
    array_of_sizes: Array<Size>,
    array_of_subsizes: Array<Size>,
    array_of_starts: Array<Size>,
    order: In<Int>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let axis = |index| {
        let (size, len) = (array_of_sizes.get(index)?, array_of_subsizes.get(index)?);
        Ok(SubarrayAxis { size, len, start: array_of_starts.get(index)? })
    };
    let axes = tabulate(ndims.get()?, axis)?;
    build(newtype, Constructor::Subarray { axes, order: order.among(ORDERS)?, item: oldtype.get()?.clone() })
}

pub fn MPI_Type_create_darray(
    size: In<Natural>,
    rank: In<Natural>,
    ndims: In<Natural>,
    array_of_gsizes: Array<Size>,
    array_of_distribs: Array<Int>,
    array_of_dargs: Array<Int>,
    array_of_psizes: Array<Natural>,
    order: In<Int>,
    oldtype: In<Datatype>,
    newtype: Out<Datatype>,
) -> Result<()> {
    let axis = |index| {
        let distribution = array_of_distribs.at(index)?.input().among(DISTRIBUTIONS)?;
        let block = match array_of_dargs.get(index)? {
            block if block == MPI_DISTRIBUTE_DFLT_DARG => None,
            // The argument of an axis that is not distributed is ignored.
            ..0 if distribution == Distribution::None => None,
            given => Some(Natural::read(given.into(), array_of_dargs.element_name(index))?),
        };
        Ok(GridAxis {
            size: array_of_gsizes.get(index)?,
            distribution,
            block,
            ranks: array_of_psizes.get(index)?,
        })
    };
    let axes = tabulate(ndims.get()?, axis)?;
    let (ranks, rank, order) = (size.get()?, rank.get()?, order.among(ORDERS)?);
    build(newtype, Constructor::Darray { ranks, rank, axes, order, item: oldtype.get()?.clone() })
}
