//! Where the bytes of a datatype lie, in a form whose size follows the description, not the element count.
//!
//! The constructors simplify as they build: adjacent bytes merge, and regular offsets become strides.
//! Offsets wrap, since they may be absolute addresses. Sizes were checked by whoever asks for a dataloop.

#![forbid(unsafe_code)]

use std::sync::Arc;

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
    /// Copies of one item, a fixed distance apart.
    Repeat {
        stride: isize,
        item: Arc<Dataloop>,
    },
    /// Solid runs.
    Runs(Arc<[Run]>),
    /// Anything else. Each part comes with the packed position at which it ends.
    Parts(Arc<[(Dataloop, usize)]>),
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

    /// `count` runs of `len` bytes, `stride` apart.
    #[inline]
    fn strided(&mut self, mut offset: isize, len: usize, stride: isize, count: usize) {
        for _ in 0..count {
            self.run(offset, len);
            offset = offset.wrapping_add(stride);
        }
    }
}

/// `origin + index * stride`.
#[inline]
pub(super) fn step(origin: isize, index: usize, stride: isize) -> isize {
    origin.wrapping_add((index as isize).wrapping_mul(stride))
}

impl Dataloop {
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

    pub fn shifted(mut self, by: isize) -> Self {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    /// `count` copies, `stride` apart.
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = self.size * count;
        let shape = match &self.shape {
            _ if size == 0 => return Self::solid(0),
            _ if count == 1 => return self.clone(),
            Shape::Solid if stride == self.size as isize => Shape::Solid,
            Shape::Repeat { stride: inner, item } if step(0, self.size / item.size, *inner) == stride => {
                self.shape.clone()
            }
            _ => Shape::Repeat { stride, item: Arc::new(Self { offset: 0, ..self.clone() }) },
        };
        Self { offset: self.offset, size, shape }
    }

    /// Solid runs, each given by its offset and its length, one after another. None is empty.
    pub fn of_runs(capacity: usize, runs: impl Iterator<Item = (isize, usize)>) -> Self {
        let mut list = RunList { runs: Vec::with_capacity(capacity), ..RunList::default() };
        runs.for_each(|(offset, len)| list.run(offset, len));
        list.into_dataloop().unwrap_or(Self::solid(0))
    }

    /// One dataloop after another.
    pub fn sequence(dataloops: impl Iterator<Item = Self>) -> Self {
        let mut parts = Vec::new();
        let mut runs = RunList::default();
        for dataloop in dataloops.filter(|dataloop| dataloop.size > 0) {
            match &dataloop.shape {
                Shape::Solid => runs.run(dataloop.offset, dataloop.size),
                Shape::Runs(few) if few.len() <= SPLICE_LIMIT => {
                    dataloop.walk(0, 0, dataloop.size, &mut runs)
                }
                _ => {
                    parts.extend(std::mem::take(&mut runs).into_dataloop());
                    parts.push(dataloop);
                }
            }
        }
        parts.extend(runs.into_dataloop());
        if parts.len() <= 1 {
            return parts.pop().unwrap_or(Self::solid(0));
        }
        let mut size = 0;
        let ended = parts.into_iter().map(|part| {
            size += part.size;
            (part, size)
        });
        let shape = Shape::Parts(ended.collect());
        Self { offset: 0, size, shape }
    }

    /// Visits `len` packed bytes, starting at packed position `from`, of endless copies `stride` apart.
    #[inline]
    pub fn walk_copies<V: Visitor>(
        &self,
        origin: isize,
        stride: isize,
        from: usize,
        mut len: usize,
        to: &mut V,
    ) {
        if len == 0 {
            return;
        }
        let mut origin = step(origin, from / self.size, stride);
        let inside = from % self.size;
        if inside > 0 {
            let head = len.min(self.size - inside);
            self.walk(origin, inside, head, to);
            origin = origin.wrapping_add(stride);
            len -= head;
        }
        let (whole, tail) = (len / self.size, len % self.size);
        self.walk_whole_copies(origin, stride, whole, to);
        if tail > 0 {
            self.walk(step(origin, whole, stride), 0, tail, to);
        }
    }

    #[inline]
    fn walk_whole_copies<V: Visitor>(&self, origin: isize, stride: isize, count: usize, to: &mut V) {
        let first = origin.wrapping_add(self.offset);
        match &self.shape {
            Shape::Solid => to.strided(first, self.size, stride, count),
            // An array of structs, without a call or a search for each.
            Shape::Runs(runs) => {
                for index in 0..count {
                    let (origin, mut start) = (step(first, index, stride), 0);
                    for run in runs.iter() {
                        to.run(origin.wrapping_add(run.offset), run.end - start);
                        start = run.end;
                    }
                }
            }
            _ => {
                for index in 0..count {
                    self.walk(step(origin, index, stride), 0, self.size, to);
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
            Shape::Repeat { stride, item } => item.walk_copies(origin, *stride, from, len, to),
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

/// Gathers runs, merging those that touch.
#[derive(Default)]
struct RunList {
    runs: Vec<Run>,
    size: usize,
    /// The offset just past the last run.
    next: isize,
}

impl Visitor for RunList {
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
            Dataloop { offset: 0, size: self.size, shape: Shape::Runs(self.runs.into()) }
        })
    }
}
