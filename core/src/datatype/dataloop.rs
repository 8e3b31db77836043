//! Where the bytes of a datatype lie, in a form whose size follows the description, not the element count.
//!
//! The constructors simplify as they build: adjacent bytes merge, and regular offsets become strides.
//! Offsets wrap, since they may be absolute addresses. Sizes were checked by whoever asks for a dataloop.

#![forbid(unsafe_code)]

use crate::sys::Counted;

/// A list of solid runs is spliced into its parent's list up to this length.
const SPLICE_LIMIT: usize = 16;

/// An ordered set of bytes, relative to some origin.
#[derive(Clone, Debug)]
pub(super) struct Dataloop {
    offset: isize,
    size: usize,
    shape: Shape,
}

#[derive(Clone, Debug)]
enum Shape {
    Solid,
    /// Solid runs of one length, a fixed distance apart.
    Strided {
        len: usize,
        steps: Steps,
    },
    /// The same for copies of anything else.
    Repeat {
        item: Counted<Dataloop>,
        steps: Steps,
    },
    /// Many solid runs of one length, which may touch, by their offsets.
    Indexed {
        len: usize,
        offsets: Counted<Vec<i32>>,
    },
    /// Any solid runs.
    Runs(Counted<Vec<Run>>),
    /// Anything else. Each part comes with the packed position at which it ends.
    Parts(Counted<Vec<(Dataloop, usize)>>),
}

/// `count` places, `stride` apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steps {
    pub count: usize,
    pub stride: isize,
}

impl Steps {
    pub const ONE: Self = Self { count: 1, stride: 0 };
}

/// Solid bytes in a list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub offset: isize,
    /// The packed position at which the run ends. It starts where the one before it ends.
    pub end: usize,
}

/// Is shown the bytes of a dataloop, in order.
pub(super) trait Visitor {
    /// `len` bytes at `offset`. Never empty.
    fn run(&mut self, offset: isize, len: usize);

    /// A run of `len` bytes at each of `steps`.
    #[inline]
    fn strided(&mut self, offset: isize, len: usize, steps: Steps) {
        (0..steps.count).for_each(|index| self.run(step(offset, index, steps.stride), len));
    }

    /// Such runs at each of `rows`.
    #[inline]
    fn rows(&mut self, offset: isize, len: usize, steps: Steps, rows: Steps) {
        (0..rows.count).for_each(|row| self.strided(step(offset, row, rows.stride), len, steps));
    }

    /// A run of `len` bytes at each of `offsets` from `origin`.
    fn indexed(&mut self, origin: isize, len: usize, offsets: &[i32]) {
        for touching in offsets.chunk_by(|&last, &next| i64::from(next) - i64::from(last) == len as i64) {
            self.run(origin.wrapping_add(touching[0] as isize), touching.len() * len);
        }
    }
}

/// `origin + index * stride`.
#[inline]
pub(super) fn step(origin: isize, index: usize, stride: isize) -> isize {
    origin.wrapping_add((index as isize).wrapping_mul(stride))
}

impl Dataloop {
    #[inline(always)]
    pub fn solid(size: usize) -> Self {
        Self { offset: 0, size, shape: Shape::Solid }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Where the bytes start, if they are all in one run.
    #[inline]
    pub fn solid_at(&self) -> Option<isize> {
        matches!(self.shape, Shape::Solid).then_some(self.offset)
    }

    #[inline(always)]
    pub fn shifted(mut self, by: isize) -> Self {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    /// `count` copies, `stride` apart.
    #[inline(always)]
    pub fn repeated(mut self, count: usize, stride: isize) -> Self {
        let (len, steps) = (self.size, Steps { count, stride });
        match &mut self.shape {
            _ if len == 0 || count == 0 => return Self::solid(0),
            _ if count == 1 => {}
            Shape::Solid if stride == len as isize => {}
            Shape::Solid => self.shape = Shape::Strided { len, steps },
            Shape::Strided { steps: inner, .. } | Shape::Repeat { steps: inner, .. }
                if step(0, inner.count, inner.stride) == stride =>
            {
                inner.count *= count;
            }
            _ => {
                let item = Counted::new(Self { offset: 0, size: len, shape: self.shape });
                self.shape = Shape::Repeat { item, steps };
            }
        }
        self.size = len * count;
        self
    }

    /// At most `most` solid runs, each given by its offset and its length, one after another. None is empty.
    pub fn of_runs(most: usize, runs: impl Iterator<Item = (isize, usize)> + Clone) -> Self {
        Self::indexed(most, runs.clone()).unwrap_or_else(|| {
            let mut list = RunList { runs: Vec::with_capacity(most), ..RunList::default() };
            runs.for_each(|(offset, len)| list.run(offset, len));
            list.into_dataloop().unwrap_or(Self::solid(0))
        })
    }

    /// The same if they have one length, and neither merging them nor a stride would serve better.
    fn indexed(most: usize, runs: impl Iterator<Item = (isize, usize)> + Clone) -> Option<Self> {
        let (first, len) = runs.clone().next().filter(|_| most > SPLICE_LIMIT)?;
        let fits = |(offset, own_len): (isize, usize)| {
            own_len == len && i32::try_from(offset.wrapping_sub(first)).is_ok()
        };
        if !runs.clone().all(fits) {
            return None;
        }
        let (mut offsets, mut count) = (vec![0; most], 0);
        for (place, (offset, _)) in offsets.iter_mut().zip(runs) {
            (*place, count) = (offset.wrapping_sub(first) as i32, count + 1);
        }
        offsets.truncate(count);
        let gaps = offsets.iter().zip(&offsets[1..]).map(|(last, next)| next.wrapping_sub(*last));
        let touching = gaps.clone().filter(|&gap| gap == len as i32).count();
        (2 * touching + 1 < count && gaps.clone().any(|gap| gap != offsets[1])).then(|| Self {
            offset: first,
            size: count * len,
            shape: Shape::Indexed { len, offsets: Counted::new(offsets) },
        })
    }

    /// One dataloop after another.
    pub fn sequence(dataloops: impl Iterator<Item = Self>) -> Self {
        let mut sequence = Sequence::default();
        dataloops.for_each(|dataloop| sequence.push(dataloop));
        sequence.finish()
    }

    /// Visits `len` packed bytes, starting at packed position `from`, of endless copies `stride` apart.
    #[inline]
    pub fn walk_copies<V: Visitor>(&self, origin: isize, stride: isize, from: usize, len: usize, to: &mut V) {
        match (from, len) {
            (_, 0) => {}
            (0, _) if len == self.size => self.walk_whole(origin, to),
            _ => self.walk_cut_copies(origin, stride, from, len, to),
        }
    }

    #[inline(never)]
    fn walk_cut_copies<V: Visitor>(
        &self,
        origin: isize,
        stride: isize,
        from: usize,
        mut len: usize,
        to: &mut V,
    ) {
        let mut origin = step(origin, from / self.size, stride);
        let inside = from % self.size;
        if inside > 0 {
            let head = len.min(self.size - inside);
            self.walk(origin, inside, head, to);
            origin = origin.wrapping_add(stride);
            len -= head;
        }
        let (whole, tail) = (len / self.size, len % self.size);
        self.walk_whole_copies(origin, Steps { count: whole, stride }, to);
        if tail > 0 {
            self.walk(step(origin, whole, stride), 0, tail, to);
        }
    }

    #[inline]
    fn walk_whole<V: Visitor>(&self, origin: isize, to: &mut V) {
        let first = origin.wrapping_add(self.offset);
        match &self.shape {
            Shape::Strided { len, steps } => to.strided(first, *len, *steps),
            Shape::Repeat { item, steps } => item.walk_whole_copies(first, *steps, to),
            _ => self.walk_whole_copies(origin, Steps::ONE, to),
        }
    }

    #[inline(never)]
    fn walk_whole_copies<V: Visitor>(&self, origin: isize, copies: Steps, to: &mut V) {
        let first = origin.wrapping_add(self.offset);
        let origins = (0..copies.count).map(|index| step(first, index, copies.stride));
        match &self.shape {
            Shape::Solid => to.strided(first, self.size, copies),
            Shape::Strided { len, steps } => to.rows(first, *len, *steps, copies),
            Shape::Repeat { item, steps } => {
                for origin in origins {
                    item.walk_whole_copies(origin, *steps, to);
                }
            }
            Shape::Indexed { len, offsets } => origins.for_each(|origin| to.indexed(origin, *len, offsets)),
            Shape::Runs(runs) => walk_runs(origins, runs, to),
            Shape::Parts(parts) => {
                for origin in origins {
                    for (part, _) in parts.iter() {
                        part.walk_whole_copies(origin, Steps::ONE, to);
                    }
                }
            }
        }
    }

    /// Visits the packed bytes `from..from + len`, which are within the dataloop and not empty.
    fn walk<V: Visitor>(&self, origin: isize, from: usize, len: usize, to: &mut V) {
        let origin = origin.wrapping_add(self.offset);
        let (mut at, end) = (from, from + len);
        match &self.shape {
            Shape::Solid => to.run(origin.wrapping_add_unsigned(from), len),
            Shape::Strided { len: each, steps } => {
                Self::solid(*each).walk_cut_copies(origin, steps.stride, from, len, to);
            }
            Shape::Repeat { item, steps } => item.walk_cut_copies(origin, steps.stride, from, len, to),
            Shape::Indexed { len: each, offsets } => {
                while at < end {
                    let (index, inside, whole) = (at / each, at % each, (end - at) / each);
                    if inside == 0 && whole > 0 {
                        to.indexed(origin, *each, &offsets[index..][..whole]);
                        at += whole * each;
                    } else {
                        let (offset, len) =
                            (origin.wrapping_add(offsets[index] as isize), (each - inside).min(end - at));
                        to.run(offset.wrapping_add_unsigned(inside), len);
                        at += len;
                    }
                }
            }
            Shape::Runs(runs) => {
                let mut index = runs.partition_point(|run| run.end <= from);
                let mut inside = from - index.checked_sub(1).map_or(0, |before| runs[before].end);
                while at < end {
                    let run = runs[index];
                    let offset = origin.wrapping_add(run.offset).wrapping_add_unsigned(inside);
                    to.run(offset, run.end.min(end) - at);
                    (at, index, inside) = (run.end, index + 1, 0);
                }
            }
            Shape::Parts(parts) => {
                let mut index = parts.partition_point(|(_, part_end)| *part_end <= from);
                while at < end {
                    let (part, part_end) = &parts[index];
                    part.walk(origin, at - (part_end - part.size), end.min(*part_end) - at, to);
                    (at, index) = (*part_end, index + 1);
                }
            }
        }
    }
}

/// An array of structs, without a call or a search for each.
#[inline(never)]
fn walk_runs(origins: impl Iterator<Item = isize>, runs: &[Run], to: &mut impl Visitor) {
    for origin in origins {
        let mut start = 0;
        for run in runs {
            to.run(origin.wrapping_add(run.offset), run.end - start);
            start = run.end;
        }
    }
}

/// Gathers dataloops that follow one another.
#[derive(Default)]
pub(super) struct Sequence {
    parts: Vec<Dataloop>,
    /// What has come since the last part.
    runs: RunList,
}

impl Sequence {
    #[inline(always)]
    pub fn push(&mut self, dataloop: Dataloop) {
        match dataloop.shape {
            _ if dataloop.size == 0 => {}
            Shape::Solid => self.runs.run(dataloop.offset, dataloop.size),
            _ => self.push_scattered(dataloop),
        }
    }

    #[inline(never)]
    fn push_scattered(&mut self, dataloop: Dataloop) {
        if matches!(&dataloop.shape, Shape::Runs(few) if few.len() <= SPLICE_LIMIT) {
            return dataloop.walk_whole(0, &mut self.runs);
        }
        self.parts.extend(std::mem::take(&mut self.runs).into_dataloop());
        self.parts.push(dataloop);
    }

    pub fn finish(self) -> Dataloop {
        let Self { mut parts, runs } = self;
        if parts.is_empty() {
            return runs.into_dataloop().unwrap_or(Dataloop::solid(0));
        }
        parts.extend(runs.into_dataloop());
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let mut size = 0;
        let ended = parts.into_iter().map(|part| {
            size += part.size;
            (part, size)
        });
        let shape = Shape::Parts(Counted::new(ended.collect()));
        Dataloop { offset: 0, size, shape }
    }
}

/// Gathers runs, merging those that touch.
#[derive(Default)]
struct RunList {
    runs: Vec<Run>,
    size: usize,
    /// The offset just past the last run.
    next: isize,
}

impl Visitor for RunList {
    #[inline]
    fn run(&mut self, offset: isize, len: usize) {
        self.size += len;
        match self.runs.last_mut() {
            Some(last) if offset == self.next => last.end = self.size,
            _ => self.runs.push(Run { offset, end: self.size }),
        }
        self.next = offset.wrapping_add_unsigned(len);
    }
}

impl RunList {
    fn into_dataloop(self) -> Option<Dataloop> {
        let first = *self.runs.first()?;
        let stride = self.runs.get(1).map_or(0, |second| second.offset.wrapping_sub(first.offset));
        let is_regular = self.runs.windows(2).all(|pair| {
            pair[1].end - pair[0].end == first.end && pair[1].offset.wrapping_sub(pair[0].offset) == stride
        });
        // Two runs are more often a struct than a vector, and arrays of lists are walked faster.
        Some(if is_regular && self.runs.len() != 2 {
            Dataloop::solid(first.end).shifted(first.offset).repeated(self.runs.len(), stride)
        } else {
            Dataloop { offset: 0, size: self.size, shape: Shape::Runs(Counted::new(self.runs)) }
        })
    }
}
