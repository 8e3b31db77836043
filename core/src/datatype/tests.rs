//! Random nested datatypes against a model that lists every element.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::*;
use crate::ErrorKind;

/// Each basic element with its offset, and the bounds.
#[derive(Clone, Default)]
struct Model {
    elements: Vec<(isize, Predefined)>,
    bounds: Option<(isize, isize)>,
}

impl Model {
    fn extent(&self) -> isize {
        self.bounds.map_or(0, |(lb, ub)| ub - lb)
    }

    /// Adds `count` consecutive copies of `item` at `offset`.
    fn place(&mut self, item: &Self, offset: isize, count: usize) {
        for at in (0..count as isize).map(|index| offset + index * item.extent()) {
            self.elements.extend(item.elements.iter().map(|(offset, basic)| (at + offset, *basic)));
            let (lb, ub) = item.bounds.unwrap_or_default();
            let (low, high) = self.bounds.unwrap_or((at + lb, at + ub));
            self.bounds = Some((low.min(at + lb), high.max(at + ub)));
        }
    }

    fn blocks(item: &Datatype, unit: Unit, blocks: impl Iterator<Item = (isize, usize)>) -> Self {
        let (item, mut model) = (Self::of(item), Self::default());
        if !item.elements.is_empty() || item.extent() != 0 {
            let unit = if unit == Unit::Items { item.extent() } else { 1 };
            blocks.for_each(|(at, count)| model.place(&item, at * unit, count));
        }
        model
    }

    /// The cells of an array whose every coordinate is `chosen(axis, coordinate)`.
    fn cells(
        item: &Datatype,
        sizes: Vec<usize>,
        order: Order,
        chosen: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let total: usize = sizes.iter().product();
        let cells = (0..total).filter(|cell| {
            (0..sizes.len()).all(|axis| {
                let faster = if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
                chosen(axis, cell / faster.iter().product::<usize>() % sizes[axis])
            })
        });
        let model = Self::blocks(item, Unit::Items, cells.map(|cell| (cell as isize, 1)));
        Self { bounds: Some((0, total as isize * Self::of(item).extent())), ..model }
    }

    fn of(datatype: &Datatype) -> Self {
        let Some(constructor) = datatype.constructor() else {
            let which = datatype.as_predefined().unwrap();
            let elements = match which.pair() {
                Some((value, index)) => vec![(0, value), (value.size().max(index.size()) as isize, index)],
                None => vec![(0, which)],
            };
            return Self { elements, bounds: Some((0, which.extent() as isize)) };
        };
        match constructor.clone() {
            Constructor::Dup { item } | Constructor::FortranKind { item, .. } => Self::of(&item),
            Constructor::Contiguous { count, item } => {
                Self::blocks(&item, Unit::Items, [(0, count)].into_iter())
            }
            Constructor::Vector { count, block, stride, unit, item } => {
                Self::blocks(&item, unit, (0..count as isize).map(|index| (index * stride, block)))
            }
            Constructor::Indexed { blocks, displacements, unit, item } => {
                Self::blocks(&item, unit, displacements.into_iter().zip(blocks))
            }
            Constructor::IndexedBlock { block, displacements, unit, item } => {
                Self::blocks(&item, unit, displacements.into_iter().map(|at| (at, block)))
            }
            Constructor::Resized { lb, extent, item } => {
                Self { bounds: Some((lb, lb + extent)), ..Self::of(&item) }
            }
            Constructor::Struct { fields } => {
                let mut model = Self::default();
                fields
                    .iter()
                    .for_each(|field| model.place(&Self::of(&field.item), field.offset, field.count));
                let alignment = model.elements.iter().map(|(_, basic)| basic.alignment()).max().unwrap_or(1);
                let is_mixed = fields.iter().any(|field| !field.item.is_same(&fields[0].item));
                while is_mixed && model.extent() > 0 && model.extent() % alignment as isize != 0 {
                    model.bounds.as_mut().unwrap().1 += 1;
                }
                model
            }
            Constructor::Subarray { axes, order, item } => {
                Self::cells(&item, axes.iter().map(|axis| axis.size).collect(), order, |axis, at| {
                    (axes[axis].start..axes[axis].start + axes[axis].len).contains(&at)
                })
            }
            Constructor::Darray { rank, axes, order, item, .. } => {
                Self::cells(&item, axes.iter().map(|axis| axis.size).collect(), order, |axis, at| {
                    let GridAxis { size, distribution, block, ranks } = axes[axis];
                    let owner = match distribution {
                        Distribution::Block => at / block.unwrap_or(size.div_ceil(ranks)),
                        Distribution::Cyclic => at / block.unwrap_or(1) % ranks,
                        Distribution::None => 0,
                    };
                    owner == axes[axis + 1..].iter().fold(rank, |rank, later| rank / later.ranks) % ranks
                })
            }
        }
    }

    /// The offset of each packed byte.
    fn bytes(&self) -> Vec<isize> {
        self.elements.iter().flat_map(|(offset, basic)| *offset..offset + basic.size() as isize).collect()
    }
}

fn random_type(rng: &mut SmallRng, depth: u32) -> Datatype {
    use Predefined::*;
    if depth == 0 {
        let basics = [Char, Short, Int, Long, Double, Complex32, ShortInt, DoubleInt, TwoInt];
        return (*basics.choose(rng).unwrap()).into();
    }
    let item = random_type(rng, depth - 1);
    let unit = *[Unit::Items, Unit::Bytes].choose(rng).unwrap();
    let order = *[Order::C, Order::Fortran].choose(rng).unwrap();
    let small = |rng: &mut SmallRng| *[0usize, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5].choose(rng).unwrap();
    let distance =
        |rng: &mut SmallRng| rng.random_range(-6..if unit == Unit::Items { 9 } else { 60 }) as isize;
    let (count, block) = (if depth == 1 && rng.random_bool(0.2) { 20 } else { small(rng) }, small(rng));
    let displacements: Vec<_> = (0..count).map(|_| distance(rng)).collect();
    let constructor = match rng.random_range(0..9) {
        0 => Constructor::Dup { item },
        1 => Constructor::Contiguous { count, item },
        2 => Constructor::Vector { count, block, stride: distance(rng), unit, item },
        3 => Constructor::Indexed {
            blocks: (0..count).map(|_| small(rng)).collect(),
            displacements,
            unit,
            item,
        },
        4 => Constructor::IndexedBlock { block, displacements, unit, item },
        5 => Constructor::Resized { lb: distance(rng), extent: distance(rng), item },
        6 => {
            let field = |offset| {
                let depth = rng.random_range(0..depth);
                Field { count: small(rng), offset, item: random_type(rng, depth) }
            };
            Constructor::Struct { fields: displacements.into_iter().map(field).collect() }
        }
        7 => {
            let axis = |_| {
                let (start, len) = (rng.random_range(0..2), small(rng).min(3));
                SubarrayAxis { size: start + len + rng.random_range(0..2), len, start }
            };
            Constructor::Subarray { axes: (0..=block % 3).map(axis).collect(), order, item }
        }
        _ => {
            let axis = |_| {
                let (size, ranks, given) =
                    (rng.random_range(1..9usize), rng.random_range(1..4), rng.random_bool(0.5));
                let (distribution, block, ranks) = match rng.random_range(0..3) {
                    0 => (Distribution::Block, size.div_ceil(ranks) + 1, ranks),
                    1 => (Distribution::Cyclic, rng.random_range(1..4), ranks),
                    _ => (Distribution::None, 1, 1),
                };
                GridAxis { size, distribution, block: given.then_some(block), ranks }
            };
            let axes: Vec<_> = (0..=block % 2).map(axis).collect();
            let ranks = axes.iter().map(|axis| axis.ranks).product();
            Constructor::Darray { ranks, rank: rng.random_range(0..ranks), axes, order, item }
        }
    };
    Datatype::derive(constructor).unwrap()
}

/// Runs `check(rng, datatype, count, model of that many)` on many datatypes.
fn for_random_arrays(check: impl Fn(&mut SmallRng, &Datatype, usize, &Model)) {
    for seed in 0..3000 {
        println!("seed {seed}");
        let rng = &mut SmallRng::seed_from_u64(seed);
        let (datatype, count) = (random_type(rng, seed as u32 % 4), rng.random_range(1..4));
        let mut array = Model::default();
        array.place(&Model::of(&datatype), 0, count);
        check(rng, &datatype, count, &array);
    }
}

#[test]
fn a_datatype_within_a_section_has_the_bytes_that_a_contiguous_copy_would() {
    for_random_arrays(|rng, datatype, count, array| {
        let (element, rows) = (*[1, 4, 8, 12, 32].choose(rng).unwrap(), rng.random_range(1..5));
        let bytes = array.bytes();
        let needed = bytes.iter().max().map_or(0, |&last| last.max(0) as usize / (element * rows));
        let (columns, down) = (needed + 1, element as isize * *[1, 2, -3].choose(rng).unwrap());
        let across = 40 * element as isize * *[1, -1].choose(rng).unwrap();
        let section = |columns| {
            let dimensions =
                [(rows, down), (columns, across)].map(|(extent, stride)| Dimension { extent, stride });
            Section { element, dimensions: dimensions.into() }.datatype_for(count, datatype)
        };
        if bytes.iter().any(|&offset| offset < 0) {
            return assert_eq!(section(columns).unwrap_err().kind(), ErrorKind::Count);
        }
        let (element, rows) = (element as isize, rows as isize);
        let moved = |at: isize| at % element + at / element % rows * down + at / element / rows * across;
        assert_eq!(
            Model::of(&section(columns).unwrap()).bytes(),
            Vec::from_iter(bytes.into_iter().map(moved))
        );
        assert!(needed == 0 || section(needed).is_err());
    });
}

/// Random memory that covers `span`, and the index in it of offset 0.
fn memory(rng: &mut SmallRng, span: Range<isize>) -> (Vec<u8>, isize) {
    let mut memory = vec![0; span.len() + 16];
    rng.fill(&mut memory[..]);
    (memory, 8 - span.start)
}

#[test]
fn bounds_and_element_counts_match_the_model() {
    for_random_arrays(|rng, datatype, count, array| {
        let (model, bytes) = (Model::of(datatype), array.bytes());
        assert_eq!((datatype.lb(), datatype.extent()), (model.bounds.unwrap_or_default().0, model.extent()));
        assert_eq!((count * datatype.size(), datatype.elements()), (bytes.len(), model.elements.len()));
        let span = bytes.iter().min().map_or(0..0, |low| *low..bytes.iter().max().unwrap() + 1);
        assert_eq!(datatype.span(count), span);

        let some = rng.random_range(0..=array.elements.len());
        let size = array.elements[..some].iter().map(|(_, basic)| basic.size()).sum();
        assert_eq!((datatype.elements_in(size), datatype.size_of_elements(some)), (Some(some), Some(size)));
        if array.elements.get(some).is_some_and(|(_, basic)| basic.size() > 1) {
            assert_eq!(datatype.elements_in(size + 1), None);
        }
    });
}

#[test]
fn any_range_packs_unpacks_and_walks_as_the_model_does() {
    for_random_arrays(|rng, datatype, count, array| {
        let bytes = array.bytes();
        let (mut memory, origin) = memory(rng, datatype.span(count));
        let start = rng.random_range(0..=bytes.len());
        for range in [0..bytes.len(), start..rng.random_range(start..=bytes.len())] {
            let places = || bytes[range.clone()].iter().map(|offset| (origin + offset) as usize);
            let mut expected = memory.clone();
            let buffer = Buffer::new(memory.as_mut_ptr().wrapping_offset(origin), count, datatype);
            let mut packed = vec![0; range.len()];
            // SAFETY: the memory covers the span.
            unsafe { buffer.pack(range.start, &mut packed) };
            assert_eq!(packed, places().map(|at| expected[at]).collect::<Vec<_>>());

            rng.fill(&mut packed[..]);
            // SAFETY: as above.
            unsafe { buffer.unpack(range.start, &packed) };
            places().zip(packed).for_each(|(at, byte)| expected[at] = byte);
            assert_eq!(memory, expected);

            let mut walked = Vec::new();
            datatype.for_each_stride(range.clone(), |Stride { offset, len, step, count }| {
                walked.extend(
                    (0..count as isize).flat_map(|n| offset + n * step..offset + n * step + len as isize),
                );
            });
            assert_eq!(walked, bytes[range]);
        }
    });
}

#[test]
#[cfg(target_endian = "little")]
fn external32_is_big_endian_and_reads_back() {
    for_random_arrays(|rng, datatype, count, array| {
        let (mut memory, origin) = memory(rng, datatype.span(count));
        let longs = array.elements.iter().filter(|(_, basic)| *basic == Predefined::Long);
        let longs: Vec<_> = longs.map(|(offset, _)| (origin + offset) as usize).collect();
        longs.iter().for_each(|at| memory[at + 3..at + 8].fill(255));
        let mut expected = Vec::new();
        let mut restored = vec![0; memory.len()];
        for (offset, basic) in &array.elements {
            let place = (origin + offset) as usize..(origin + offset) as usize + basic.size();
            for number in memory[place.clone()].chunks(16) {
                expected.extend(number[..basic.external_size().min(16)].iter().rev());
            }
            restored[place.clone()].copy_from_slice(&memory[place.clone()]);
        }
        let mut external = vec![0; count * datatype.external_size()];
        let mut back = vec![0u8; memory.len()];
        // SAFETY: both memories cover the span.
        unsafe {
            datatype
                .pack_external(memory.as_ptr().wrapping_offset(origin), count, external.as_mut_ptr())
                .unwrap();
            datatype.unpack_external(&external, back.as_mut_ptr().wrapping_offset(origin), count).unwrap();
        }
        assert_eq!((external, back), (expected, restored));
        assert_eq!(datatype.in_external_file().unwrap().size(), datatype.external_size());
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_becomes_an_ieee_quad() {
    let minus_three = (0xdead << 80 | 0xc000_c000_0000_0000_0000_u128).to_ne_bytes();
    let (datatype, mut external, mut back) = (Datatype::from(Predefined::LongDouble), [0; 16], [0; 16]);
    // SAFETY: each array holds one long double.
    unsafe {
        datatype.pack_external(minus_three.as_ptr(), 1, external.as_mut_ptr()).unwrap();
        datatype.unpack_external(&external, back.as_mut_ptr(), 1).unwrap();
    }
    assert_eq!(u128::from_be_bytes(external), 0xc000_8000 << 96);
    assert_eq!(back[..10], minus_three[..10]);
    // The largest would round to infinity, and the smallest to zero.
    for quad in [(0x7fff << 112) - 1, 1u128] {
        // SAFETY: as above.
        let refused = unsafe { datatype.unpack_external(&quad.to_be_bytes(), back.as_mut_ptr(), 1) };
        assert!(refused.unwrap_err().cause().contains("outside the range"));
    }
}

fn vector(count: usize, stride: isize, item: Datatype) -> Result<Datatype> {
    Datatype::derive(Constructor::Vector { count, block: 1, stride, unit: Unit::Items, item })
}

#[test]
fn an_index_list_is_reported_with_touching_blocks_joined_at_any_distance() {
    for far in [900, 1 << 40] {
        let displacements: Vec<_> = (0..40).map(|at| at * at).chain([far * 2]).collect();
        let item = Predefined::Double.into();
        let list = Constructor::IndexedBlock {
            block: 1,
            displacements: displacements.clone(),
            unit: Unit::Items,
            item,
        };
        let mut runs = Vec::new();
        Datatype::derive(list).unwrap().for_each_stride(0..41 * 8, |it| runs.push((it.offset, it.len)));
        let apart = displacements[2..].iter().map(|at| (8 * at, 8));
        assert_eq!(runs, [(0, 16)].into_iter().chain(apart).collect::<Vec<_>>());
    }
}

#[test]
fn a_huge_datatype_is_built_and_entered_at_once() {
    let plane = vector(1 << 28, 3, vector(1 << 28, 2, Datatype::BYTE).unwrap()).unwrap();
    assert_eq!(plane.size(), 1 << 56);
    assert_eq!(plane.offset_of((1 << 56) - 1), plane.extent() - 1);
}

#[test]
fn overflow_and_endless_nesting_are_refused() {
    for (count, stride) in [(1 << 61, 1), (3, isize::MAX / 8), (usize::MAX, 0), (2, isize::MIN)] {
        assert_eq!(vector(count, stride, Predefined::Double.into()).unwrap_err().kind(), ErrorKind::Arg);
    }
    let wrap = |item| {
        let fields =
            [(item, 0), (Predefined::Char.into(), 1)].map(|(item, offset)| Field { count: 1, offset, item });
        Datatype::derive(Constructor::Struct { fields: fields.into() })
    };
    let seed = vector(20, 2, Datatype::BYTE).unwrap();
    let deepest = (1..MAX_DEPTH).try_fold(seed, |item, _| wrap(item)).unwrap();
    assert_eq!((deepest.offset_of(1), deepest.elements_in(3)), (2, Some(3)));
    assert_eq!(deepest.in_external_file().unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(wrap(deepest).unwrap_err().kind(), ErrorKind::Type);
}
