//! The datatypes that describe elements to the core. Each thread keeps its latest, since making one takes as long as
//! sending several messages.

#![forbid(unsafe_code)]

use std::any::TypeId;
use std::cell::RefCell;

use super::element::Wire;
use super::span::{Axes, Axis};
use crate::Result;
use lull_core::datatype::{Constructor, Field, Unit};
use lull_core::{Datatype, Predefined};

/// Enough for the faces, edges and corners of a few arrays.
const KEPT: usize = 32;

thread_local! {
    static LATEST: RefCell<Vec<(TypeId, Axes, Datatype)>> = const { RefCell::new(Vec::new()) };
}

/// Uses the datatype that is kept for the type `K` and the axes, or else one that it makes.
#[inline(always)]
fn with_kept<K: 'static, R>(
    axes: &[Axis],
    make: impl FnOnce() -> Result<Datatype>,
    action: impl Fn(&Datatype) -> R,
) -> Result<R> {
    let key = TypeId::of::<K>();
    let found = LATEST.try_with(|latest| {
        let latest = latest.borrow();
        latest.iter().rfind(|kept| kept.0 == key && kept.1[..] == *axes).map(|kept| action(&kept.2))
    });
    match found {
        Ok(Some(result)) => Ok(result),
        _ => Ok(action(&keep(key, axes, make()?))),
    }
}

#[cold]
fn keep(key: TypeId, axes: &[Axis], datatype: Datatype) -> Datatype {
    let _the_thread_is_ending = LATEST.try_with(|latest| {
        let mut latest = latest.borrow_mut();
        if latest.len() == KEPT {
            latest.remove(0);
        }
        latest.push((key, axes.into(), datatype.clone()));
    });
    datatype
}

/// Uses the datatype of the elements that the axes reach in memory. Without axes, it is that of one element.
#[inline(always)]
pub fn with_memory_datatype<T: Wire, R>(axes: &[Axis], action: impl Fn(&Datatype) -> R) -> Result<R> {
    with_kept::<T, R>(axes, || describe(T::list_wire_runs, size_of::<T>().cast_signed(), axes), action)
}

#[cold]
fn describe(
    list_runs: fn(usize, &mut Vec<(usize, usize)>),
    extent: isize,
    axes: &[Axis],
) -> Result<Datatype> {
    let mut runs = Vec::new();
    list_runs(0, &mut runs);
    let fields = runs.chunk_by(|a, b| a.0 + a.1 == b.0).map(|joined| Field {
        count: joined.iter().map(|run| run.1).sum(),
        offset: joined[0].0.cast_signed(),
        item: Datatype::BYTE,
    });
    let item = Datatype::derive(Constructor::Struct { fields: fields.collect() })?;
    let element = Datatype::derive(Constructor::Resized { lb: 0, extent, item })?;
    axes.iter().rev().filter(|axis| axis.length != 1).try_fold(element, |item, axis| {
        let (count, stride) = (axis.length, axis.stride * extent);
        Datatype::derive(Constructor::Vector { count, block: 1, stride, unit: Unit::Bytes, item })
    })
}

/// A datatype with the size that an element has in a message, or of one byte if it has none.
#[inline(always)]
pub fn wire_datatype<T: Wire>() -> Result<Datatype> {
    Ok(Datatype::predefined(match T::WIRE_SIZE {
        0 | 1 => Predefined::Uint8,
        2 => Predefined::Uint16,
        4 => Predefined::Uint32,
        8 => Predefined::Uint64,
        16 => Predefined::Integer16,
        count => {
            let make = || Datatype::derive(Constructor::Contiguous { count, item: Datatype::BYTE });
            return with_kept::<fn(T), _>(&[], make, Datatype::clone);
        }
    }))
}
