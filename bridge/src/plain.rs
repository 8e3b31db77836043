//! How the core's plain data crosses. Each side has a copy of its own.

use std::error::Error as _;
use std::ffi::OsString;
use std::io;
use std::mem::transmute;
use std::sync::Arc;
use std::time::Duration;

use lull_core::coll::topology::{Adjacency, Axis, Edge, Graph, Grid, Shape, Topology};
use lull_core::coll::{BufPtr, CollArgs, OwnedBlocks, OwnedReduction, Root};
use lull_core::datatype::{
    Constructor, Distribution, Field, GridAxis, Order, Stride, SubarrayAxis, TypeClass, Unit,
};
use lull_core::op::{Loop, LoopFunction};
use lull_core::rma::{CompletesBy, Flavour, LockKind, Memory, Region};
use lull_core::{
    Awaited, BoundOp, Buffer, Builtin, Collective, Completion, Counters, Datatype, Error, ErrorKind, Group,
    Info, Lingered, Op, Pattern, Predefined, Program, ProgressMode, SendMode, SendOptions, Status, TypeTag,
    WaitAction, WaitEnd, WaitKind, WaitMode,
};

use crate::{carry_as, carry_enums, carry_structs};

const VALID: &str = "it was valid on the other side";

/// A rank of a graph, or its outside.
type End = Option<usize>;

carry_structs! {
    Status { source: i32, tag: i32, bytes: usize, cancelled: bool, signature: u64 }
    Completion { status: Status, error: Option<Error> }
    Pattern { source: Option<usize>, tag: Option<i32> }
    TypeTag { signature: u64, name: &'static str }
    Stride { offset: isize, len: usize, step: isize, count: usize }
    Field { count: usize, offset: isize, item: Datatype }
    SubarrayAxis { size: usize, len: usize, start: usize }
    GridAxis { size: usize, distribution: Distribution, block: Option<usize>, ranks: usize }
    OwnedReduction { input: BufPtr, output: BufPtr, count: usize, op: BoundOp }
    Axis { length: usize, is_periodic: bool }
    Edge { rank: End, weight: u32 }
    Adjacency { incoming: Vec<Edge>, outgoing: Vec<Edge>, is_weighted: bool }
    Region { address: usize, size: usize, unit: usize }
    Memory { flavour: Flavour, region: Region }
    Program { ranks: u32, command: Vec<OsString>, hints: Vec<(OsString, OsString)> }
}

carry_enums! {
    SendMode { Standard, Synchronous }
    Lingered { Done, InVain, NotYet }
    Awaited { Peer(peer: usize), Requests, Anything }
    WaitAction { Poll, Yield, Nap(time: Duration), Block(limit: Option<Duration>) }
    Flavour { Created, Allocated, Shared, Dynamic }
    CompletesBy { Epoch, Request }
    LockKind { Shared, Exclusive }
    Unit { Items, Bytes }
    Order { C, Fortran }
    Distribution { Block, Cyclic, None }
    TypeClass { Integer, Real, Complex }
    Constructor {
        Dup { item: Datatype },
        Contiguous { count: usize, item: Datatype },
        Vector { count: usize, block: usize, stride: isize, unit: Unit, item: Datatype },
        Indexed { blocks: Vec<usize>, displacements: Vec<isize>, unit: Unit, item: Datatype },
        IndexedBlock { block: usize, displacements: Vec<isize>, unit: Unit, item: Datatype },
        Struct { fields: Vec<Field> },
        Subarray { axes: Vec<SubarrayAxis>, order: Order, item: Datatype },
        Darray { ranks: usize, rank: usize, axes: Vec<GridAxis>, order: Order, item: Datatype },
        Resized { lb: isize, extent: isize, item: Datatype },
        FortranKind { class: TypeClass, precision: Option<u32>, range: Option<u32>, item: Datatype },
    }
    Shape { Grid(grid: Grid), Graph(graph: Graph), Distributed(adjacency: Adjacency) }
    Root { This, Sibling, Rank(rank: usize) }
    OwnedBlocks { Even(first: BufPtr, count: usize, item: Datatype), Listed(blocks: Vec<Buffer>) }
    CollArgs {
        Barrier,
        Broadcast { data: Buffer, root: Root },
        Gather { send: Option<Buffer>, receive: Option<OwnedBlocks>, root: Root, is_even: bool },
        Scatter { send: Option<OwnedBlocks>, receive: Option<Buffer>, root: Root, is_even: bool },
        Allgather { send: Option<Buffer>, receive: OwnedBlocks },
        Alltoall { send: Option<OwnedBlocks>, receive: OwnedBlocks },
        Reduce { job: Option<OwnedReduction>, root: Root },
        Allreduce(job: OwnedReduction),
        ReduceScatter { job: OwnedReduction, counts: Option<Vec<usize>> },
        Scan(job: OwnedReduction),
        Exscan(job: OwnedReduction),
        NeighbourAllgather { topology: Arc<Topology>, send: Buffer, receive: OwnedBlocks },
        NeighbourAlltoall { topology: Arc<Topology>, send: OwnedBlocks, receive: OwnedBlocks },
    }
}

/// Enums that are `repr(u8)` and have no fields.
macro_rules! bytes {
    ($($type:ty),*) => {
        carry_as! { $(impl for $type as u8 => Self { |it| it as u8, |byte| transmute::<u8, Self>(byte) })* }
    };
}

bytes!(Builtin, Collective, ErrorKind, ProgressMode, WaitEnd, WaitKind);

/// References that arrive as copies.
macro_rules! lent {
    ($($type:ty => $copy:ty),*) => {
        carry_as! { $(impl for &$type as $copy => $copy { |it| it.to_owned(), |copy| copy })* }
    };
}

lent! {
    Buffer => Buffer, CollArgs => CollArgs, Group => Group, Info => Info, [bool] => Vec<bool>,
    [(End, Edge)] => Vec<(End, Edge)>
}

carry_as! {
    impl for Predefined as u8 => Self { |it| it as u8, |code| Self::from_code(code).expect("it was one") }
    impl for Error as (ErrorKind, String, Option<Result<i32, String>>) => Self {
        |error| {
            let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
            (error.kind(), error.cause().into(), source.map(|it| it.raw_os_error().ok_or_else(|| it.to_string())))
        },
        |(kind, cause, source)| {
            let source = source.map(|it| it.map_or_else(io::Error::other, io::Error::from_raw_os_error));
            source.into_iter().fold(Self::new(kind, cause), Self::caused_by)
        },
    }
    impl for SendOptions as (SendMode, TypeTag) => Self { |it| (it.0, it.1), |(mode, tag)| Self(mode, tag) }
    impl for BufPtr as *mut u8 => Self { |it| it.0, |address| Self(address) }
    impl for Buffer as Result<(*mut u8, usize), Vec<Stride>> => Self {
        |buffer| buffer.contiguous().map(|start| (start, buffer.size())).ok_or_else(|| strides_of(&buffer)),
        |memory| match memory {
            Ok((start, size)) => Self::bytes(start, size),
            Err(strides) => Self::strided(std::ptr::null_mut(), strides.into_iter()),
        },
    }
    impl for Datatype as Result<Predefined, Constructor> => Self {
        |it| it.as_predefined().ok_or_else(|| it.constructor().expect("it is derived").clone()),
        |it| it.map_or_else(|constructor| Self::derive(constructor).expect(VALID), Self::from),
    }
    impl for Loop as (*mut (), *mut (), bool) => Self {
        |body| (body.context.cast_mut(), body.function as *mut (), body.is_commutative),
        |(context, function, is_commutative)| {
            Self { context, function: transmute::<*mut (), LoopFunction>(function), is_commutative }
        },
    }
    impl for BoundOp as (Datatype, Option<Builtin>, Option<Loop>) => Self {
        |op| {
            assert_eq!(op.is_user(), op.as_loop().is_some(), "Rust's own operations are loops");
            (op.datatype().clone(), op.meaning(), op.as_loop())
        },
        |(datatype, meaning, body)| match body {
            Some(body) => meaning.into_iter().fold(Self::looping(body, datatype), Self::standing_for),
            None => Op::builtin(meaning.expect(VALID)).into_bound(&datatype).expect(VALID),
        },
    }
    impl for Group as Vec<usize> => Self { |group| group.peers().collect(), |peers| Self::from_iter(peers) }
    impl for Grid as Vec<Axis> => Self { |it| it.axes().into(), |axes| Self::new(axes, usize::MAX).expect(VALID) }
    impl for Graph as (Vec<usize>, Vec<End>) => Self {
        |graph| (graph.ends().into(), graph.edges().into()),
        |(ends, edges)| Self::new(ends, edges, usize::MAX).expect(VALID),
    }
    impl for Arc<Topology> as (Shape, Vec<End>, Vec<End>) => Self {
        |it| (it.shape().clone(), it.sources().into(), it.destinations().into()),
        |(shape, sources, destinations)| Topology::with_neighbours(shape, sources, destinations).into(),
    }
    impl for Info as Vec<(OsString, OsString)> => Self {
        |info| info.iter().map(|(key, value)| (key.into(), value.into())).collect(),
        |hints| {
            let mut info = Self::new();
            hints.iter().for_each(|(key, value)| info.set(key, value).expect(VALID));
            info
        },
    }
    impl for WaitMode as [u64; 8] => Self { |mode| mode.to_words(), |words| Self::from_words(words) }
    impl for Counters as ([u64; 6], [Duration; 2]) => Self {
        |it| ([it.polls, it.yields, it.naps, it.sleeps, it.wakeups, it.thread_wakeups], [it.waiting, it.thread_time]),
        |(counts, times)| {
            let mut it = Self::default();
            [it.polls, it.yields, it.naps, it.sleeps, it.wakeups, it.thread_wakeups] = counts;
            [it.waiting, it.thread_time] = times;
            it
        },
    }
}

/// Their offsets are addresses.
fn strides_of(buffer: &Buffer) -> Vec<Stride> {
    let mut strides = Vec::new();
    buffer.for_each_stride(buffer.size(), |stride| strides.push(stride));
    strides
}
