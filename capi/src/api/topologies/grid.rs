//! Cartesian topologies.

#![forbid(unsafe_code)]

use lull_core::coll::topology::{Axis, Grid, Shape, fill_dims};
use smallvec::SmallVec;

use super::{check_capacity, create, map};
use crate::prelude::*;

pub fn MPI_Dims_create(nnodes: In<Natural>, ndims: In<Int>, dims: ArrayOut<Int>) -> Result<()> {
    let mut lengths = lengths(ndims, dims)?;
    fill_dims(nnodes.get()? as u32, &mut lengths)?;
    dims.fill(lengths.into_iter().map(|length| length as c_int))
}

pub fn MPI_Cart_create(
    comm_old: In<Comm>,
    ndims: In<Int>,
    dims: Array<Int>,
    periods: Array<Flag>,
    reorder: In<Flag>,
    comm_cart: Out<Comm>,
) -> Result<()> {
    comm_cart.set_raw(MPI_COMM_NULL)?;
    create(comm_old, Shape::Grid(grid(comm_old, ndims, dims, periods)?), reorder, comm_cart)
}

pub fn MPI_Cart_map(
    comm: In<Comm>,
    ndims: In<Int>,
    dims: Array<Int>,
    periods: Array<Flag>,
    newrank: Out<Rank>,
) -> Result<()> {
    map(comm, grid(comm, ndims, dims, periods)?.size(), newrank)
}

pub fn MPI_Cart_sub(comm: In<Comm>, remain_dims: Array<Flag>, newcomm: Out<Comm>) -> Result<()> {
    let keep = remain_dims.to_vec(comm.get()?.grid()?.axes().len())?;
    newcomm.set_child(comm, progress()?.block_on(comm.get()?.section(&keep))?)
}

pub fn MPI_Cartdim_get(comm: In<Comm>, ndims: Out<Natural>) -> Result<()> {
    ndims.set(comm.get()?.grid()?.axes().len())
}

pub fn MPI_Cart_get(
    comm: In<Comm>,
    maxdims: In<Natural>,
    dims: ArrayOut<Natural>,
    periods: ArrayOut<Flag>,
    coords: ArrayOut<Natural>,
) -> Result<()> {
    let (grid, rank) = (comm.get()?.grid()?, comm.get()?.rank());
    check_capacity(maxdims, grid.axes().len())?;
    dims.fill(grid.axes().iter().map(|axis| axis.length))?;
    periods.fill(grid.axes().iter().map(|axis| axis.is_periodic))?;
    give_coordinates(grid, rank, coords)
}

pub fn MPI_Cart_coords(
    comm: In<Comm>,
    rank: In<Rank>,
    maxdims: In<Natural>,
    coords: ArrayOut<Natural>,
) -> Result<()> {
    let grid = comm.get()?.grid()?;
    check_capacity(maxdims, grid.axes().len())?;
    give_coordinates(grid, rank.below(grid.size())?, coords)
}

#[inline]
fn give_coordinates(grid: &Grid, rank: usize, coords: ArrayOut<Natural>) -> Result<()> {
    grid.coordinates_from_last(rank).try_for_each(|(axis, place)| coords.at(axis)?.set(place))
}

pub fn MPI_Cart_rank(comm: In<Comm>, coords: Array<Int>, rank: Out<Rank>) -> Result<()> {
    let grid = comm.get()?.grid()?;
    let mut coordinates = SmallVec::<[i64; 8]>::new();
    for axis in 0..grid.axes().len() {
        coordinates.push(coords.get(axis)?.into());
    }
    rank.set(grid.rank(&coordinates)?)
}

pub fn MPI_Cart_shift(
    comm: In<Comm>,
    direction: In<Natural>,
    disp: In<Int>,
    rank_source: Out<Int>,
    rank_dest: Out<Int>,
) -> Result<()> {
    let comm = comm.get()?;
    let ranks = comm.grid()?.shift(comm.rank(), direction.get()?, disp.get()?)?;
    let [source, destination] = ranks.map(|rank| rank.map_or(MPI_PROC_NULL.get(), |rank| rank as c_int));
    rank_source.set(source)?;
    rank_dest.set(destination)
}

fn lengths(ndims: In<Int>, dims: Array<Int>) -> Result<Vec<u32>> {
    let not_negative = |value: c_int, name: &dyn std::fmt::Display| {
        u32::try_from(value).map_err(|_| refuse(ErrorKind::Dims, name, value, "0 or more"))
    };
    let count = not_negative(ndims.get()?, &ndims.name())? as usize;
    (0..count).map(|index| not_negative(dims.get(index)?, &dims.element_name(index))).collect()
}

fn grid(comm: In<Comm>, ndims: In<Int>, dims: Array<Int>, periods: Array<Flag>) -> Result<Grid> {
    let (size, lengths) = (comm.intra()?.size(), lengths(ndims, dims)?);
    let axes = periods.to_vec(lengths.len())?.into_iter().zip(lengths);
    Grid::new(axes.map(|(is_periodic, length)| Axis { length: length as usize, is_periodic }).collect(), size)
}
