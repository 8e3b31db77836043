//! The constructors of derived datatypes.

#![forbid(unsafe_code)]

use super::array::{self, GridAxis, Order, SubarrayAxis};
use super::typemap::{TypeMap, scale};
use super::{Datatype, Predefined};
use crate::{Result, fail};

/// What a stride or displacement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Extents of the item.
    Items,
    /// Bytes, as in MPI's constructors whose names have an `h`.
    Bytes,
}

/// A member of a struct: `count` items at byte `offset`.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Field {
    pub count: usize,
    pub offset: isize,
    pub item: Datatype,
}

/// A call to one of MPI's datatype constructors. A `block` is a number of consecutive items.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Constructor {
    Dup {
        item: Datatype,
    },
    Contiguous {
        count: usize,
        item: Datatype,
    },
    Vector {
        count: usize,
        block: usize,
        stride: isize,
        unit: Unit,
        item: Datatype,
    },
    Indexed {
        blocks: Vec<usize>,
        displacements: Vec<isize>,
        unit: Unit,
        item: Datatype,
    },
    IndexedBlock {
        block: usize,
        displacements: Vec<isize>,
        unit: Unit,
        item: Datatype,
    },
    Struct {
        fields: Vec<Field>,
    },
    Subarray {
        axes: Vec<SubarrayAxis>,
        order: Order,
        item: Datatype,
    },
    Darray {
        ranks: usize,
        rank: usize,
        axes: Vec<GridAxis>,
        order: Order,
        item: Datatype,
    },
    Resized {
        lb: isize,
        extent: isize,
        item: Datatype,
    },
    /// Made by [`Datatype::fortran_kind`].
    FortranKind {
        class: super::TypeClass,
        precision: Option<u32>,
        range: Option<u32>,
        item: Datatype,
    },
}

/// Matches a constructor, binding either its one item or its fields.
macro_rules! by_ingredients {
    ($constructor:expr, $item:ident => $one:expr, $fields:ident => $many:expr) => {
        match $constructor {
            Constructor::Dup { $item }
            | Constructor::Contiguous { $item, .. }
            | Constructor::Vector { $item, .. }
            | Constructor::Indexed { $item, .. }
            | Constructor::IndexedBlock { $item, .. }
            | Constructor::Subarray { $item, .. }
            | Constructor::Darray { $item, .. }
            | Constructor::Resized { $item, .. }
            | Constructor::FortranKind { $item, .. } => $one,
            Constructor::Struct { $fields } => $many,
        }
    };
}

impl Constructor {
    /// The datatypes that this one is built from.
    #[inline]
    pub fn ingredients(&self) -> impl Iterator<Item = &Datatype> {
        let (item, fields) =
            by_ingredients!(self, item => (Some(item), &[][..]), fields => (None, &fields[..]));
        item.into_iter().chain(fields.iter().map(|field| &field.item))
    }

    pub(super) fn ingredients_mut(&mut self) -> Vec<&mut Datatype> {
        by_ingredients!(self, item => vec![item], fields => fields.iter_mut().map(|field| &mut field.item).collect())
    }

    /// The signature as ingredients and how many of each, given that the result holds `size` bytes.
    #[inline]
    pub(super) fn parts(&self, size: usize) -> impl Iterator<Item = (&Datatype, usize)> {
        let (item, fields) =
            by_ingredients!(self, item => (Some(item), &[][..]), fields => (None, &fields[..]));
        let whole = item.and_then(|item| Some((item, size.checked_div(item.size())?)));
        let parts = whole.into_iter().chain(fields.iter().map(|field| (&field.item, field.count)));
        parts.filter(|(item, count)| *count > 0 && item.size() > 0)
    }

    pub(super) fn type_map(&self) -> Result<TypeMap> {
        match self {
            Self::Dup { item } | Self::FortranKind { item, .. } => Ok(TypeMap::of(item)),
            Self::Contiguous { count, item } => placed(item).array(*count),
            Self::Vector { count, block, stride, unit, item } => {
                placed(item).array(*block)?.repeated(*count, unit.to_bytes(*stride, item)?)
            }
            Self::Indexed { blocks, displacements, unit, item } => {
                if blocks.len() != displacements.len() {
                    fail!(Arg, "there are {} blocks but {} displacements", blocks.len(), displacements.len());
                }
                let blocks = blocks.iter().copied().zip(displacements.iter().copied());
                placed(item).blocks(blocks, unit.to_bytes(1, item)?)
            }
            Self::IndexedBlock { block, displacements, unit, item } => {
                let blocks = displacements.iter().map(|&at| (1, at));
                placed(item).array(*block)?.blocks(blocks, unit.to_bytes(1, item)?)
            }
            Self::Struct { fields } => structure(fields),
            Self::Subarray { axes, order, item } => array::subarray(axes, *order, item),
            Self::Darray { ranks, rank, axes, order, item } => {
                array::darray(*ranks, *rank, axes, *order, item)
            }
            Self::Resized { lb, extent, item } => TypeMap::of(item).resized(*lb, *extent as i128),
        }
    }
}

#[inline(always)]
fn placed(item: &Datatype) -> TypeMap {
    TypeMap::of(item).unless_void()
}

impl Unit {
    #[inline]
    fn to_bytes(self, distance: isize, item: &Datatype) -> Result<isize> {
        match self {
            Self::Items => scale(distance, item.extent()),
            Self::Bytes => Ok(distance),
        }
    }
}

/// The bounds follow MPICH, so that its programs find their data: `MPI_LB` and `MPI_UB` set the bounds of the
/// struct that lists them, and otherwise a struct that mixes datatypes is padded as a C compiler would pad it.
fn structure(fields: &[Field]) -> Result<TypeMap> {
    let is_marker =
        |field: &Field| matches!(field.item.as_predefined(), Some(Predefined::Lb | Predefined::Ub));
    let placed = fields.iter().map(
        #[inline(always)]
        |field| match is_marker(field) {
            true => Ok(TypeMap::empty()),
            false => TypeMap::of(&field.item).array(field.count)?.shifted(field.offset),
        },
    );
    let map = TypeMap::sequence(placed)?;
    let present = || fields.iter().filter(|field| field.count > 0);
    let markers =
        |which| present().filter(move |it| it.item.as_predefined() == Some(which)).map(|it| it.offset);
    let (lb, extent) = match (markers(Predefined::Lb).min(), markers(Predefined::Ub).max()) {
        (None, None) if map.extent() <= 0 || fields.iter().all(|it| it.item.is_same(&fields[0].item)) => {
            return Ok(map);
        }
        (None, None) => {
            let alignment = present().map(|field| field.item.alignment()).max().unwrap_or(1);
            (map.lb(), (map.extent() as usize).next_multiple_of(alignment) as i128)
        }
        (lb, ub) => {
            let lb = lb.unwrap_or(map.lb());
            (lb, ub.unwrap_or(map.ub()) as i128 - lb as i128)
        }
    };
    map.resized(lb, extent)
}
