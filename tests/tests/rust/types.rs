//! What travels, and what is refused.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::marker::PhantomData;

use lull_core::{Buffer, SendMode, SendOptions};
use lull_mpi::{Any, Comm, Element, ErrorKind, Result, Serde, Value, World};
use serde::{Deserialize, Serialize};

use crate::refused;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(u8)]
pub enum Colour {
    Red = 1,
    Blue = 200,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Padded {
    pub small: u8,
    pub wide: u64,
    pub colour: Colour,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Pair<T, const N: usize>(T, [T; N], PhantomData<String>)
where
    T: Copy;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Reordered {
    first: u16,
    second: u32,
    third: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C, packed)]
struct Packed(u8, u64);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Nothing;

/// Sends bytes as C does, with no type.
fn send_untyped(comm: &Comm, bytes: &[u8], to: usize) -> Result<()> {
    let bytes = Buffer::bytes(bytes.as_ptr().cast_mut(), bytes.len());
    // SAFETY: the bytes are borrowed until the call returns.
    unsafe { comm.raw().send(&bytes, to, 0, SendOptions::from(SendMode::Standard)) }
}

/// Rank 0 sends the value, and it arrives in a message of so many bytes by every kind of receive.
fn travels<V: Value + Debug + PartialEq + Send + 'static>(
    world: &World,
    value: V,
    bytes: usize,
) -> Result<()> {
    if world.rank() == 0 {
        return (0..3).try_for_each(|_| world.send(&value, 1, 0));
    }
    let tried = std::iter::repeat_with(|| world.try_receive(0, 0).transpose()).flatten().next().unwrap()?;
    for (found, status) in [tried, world.receive::<V>(0, 0)?, world.immediate().receive(0, 0).wait()?] {
        assert_eq!((&found, status.bytes()), (&value, bytes));
    }
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn elements_travel_without_their_padding(world: &World) -> Result<()> {
    let padded = Padded { small: 1, wide: u64::MAX - 1, colour: Colour::Blue };
    travels(world, padded, 10)?;
    travels(world, vec![[padded; 2]; 50_000], 1_000_000)?;
    travels(world, Pair(padded, [padded; 2], PhantomData), 30)?;
    travels(world, Pair(0.5_f32, [1.5; 3], PhantomData), 16)?;
    travels(world, vec![Packed(7, 8); 3], 27)?;
    travels(world, (true, 'é', i128::MIN, Colour::Red), 22)?;
    travels(world, Nothing, 0)?;
    travels(world, Vec::<Padded>::new(), 0)?;
    travels(world, String::from("naïve"), 6)
}

#[lull_mpi::test(ranks = 1)]
fn fields_travel_in_the_order_of_their_declaration(world: &World) -> Result<()> {
    send_untyped(world, &[&1_u16.to_ne_bytes()[..], &2_u32.to_ne_bytes(), &3_u16.to_ne_bytes()].concat(), 0)?;
    assert_eq!(world.receive::<Reordered>(0, 0)?.0, Reordered { first: 1, second: 2, third: 3 });
    Ok(())
}

#[lull_mpi::test(ranks = 1)]
fn invalid_bits_are_never_received(world: &World) -> Result<()> {
    let bad = |bytes: &[u8]| send_untyped(world, bytes, 0).unwrap();
    bad(&[2]);
    refused(world.receive::<bool>(0, 0), ErrorKind::Type, &["no bool"]);
    bad(&0xd800_u32.to_ne_bytes());
    refused(world.receive::<Vec<char>>(0, 0), ErrorKind::Type, &["no char"]);
    bad(&[0; 10]);
    refused(world.immediate().receive::<Padded>(0, 0).wait(), ErrorKind::Type, &["Padded"]);
    bad(&[0xff]);
    refused(world.receive::<String>(0, 0), ErrorKind::Type, &["utf-8"]);
    bad(&[0; 3]);
    refused(world.receive::<Vec<u16>>(0, 0), ErrorKind::Type, &["3 bytes", "u16"]);
    bad(&[0; 3]);
    refused(world.receive_into(&mut [0_u16; 2], 0, 0), ErrorKind::Type, &["3 bytes", "u16"]);

    let mut colours = [Colour::Red; 3];
    bad(&[200, 7, 200]);
    refused(world.receive_into(&mut colours, 0, 0), ErrorKind::Type, &["Colour"]);
    bad(&[200, 200, 0]);
    refused(
        world.scope(|scope| scope.receive_into(&mut colours, 0, 0).map(drop)),
        ErrorKind::Type,
        &["Colour"],
    );
    assert!(colours.iter().all(|&colour| [1, 200].contains(&(colour as u8))));
    Ok(())
}

#[lull_mpi::test(ranks = 2)]
fn a_mismatch_between_ranks_names_both_types(world: &World) -> Result<()> {
    if world.rank() == 0 {
        #[derive(Clone, Copy, Element)]
        struct Point(f32, f32);
        world.send(&1.0_f64, 1, 0)?;
        world.send(&vec![1_i32; crate::LARGE], 1, 0)?;
        world.send(&Pair(1_u32, [1], PhantomData), 1, 0)?;
        world.send(&Point(1.0, 2.0), 1, 0)?;
        world.send(&Serde(vec![1_u8]), 1, 0)?;
        world.send(&[[1_u8; 2]; 2], 1, 0)?;
    } else {
        #[derive(Clone, Copy, Debug, Element)]
        struct Point(u32, f32);
        refused(world.receive::<u64>(0, 0), ErrorKind::Type, &["rank 0", "holds f64, not u64"]);
        refused(world.receive_into(&mut [0.0_f32; 4], 0, 0), ErrorKind::Type, &["holds i32, not f32"]);
        let other = world.immediate().receive::<Pair<i32, 1>>(0, 0).wait();
        refused(other, ErrorKind::Type, &["Pair<u32, 1>", "Pair<i32, 1>"]);
        refused(world.receive::<Point>(0, 0), ErrorKind::Type, &["Point with other fields"]);
        refused(world.receive::<Serde<String>>(0, 0), ErrorKind::Type, &["Vec<u8>", "String"]);
        assert_eq!(world.receive::<Vec<u8>>(0, 0)?.0, [1; 4]);
    }

    // The first times go by messages, and the last in a collective area.
    (0..4).try_for_each(|_| mismatched_collectives(world))
}

fn mismatched_collectives(world: &World) -> Result<()> {
    let (is_first, sum) = (world.rank() == 0, lull_mpi::op::Sum);
    let pairs = if is_first {
        world.all_gather(&Pair(1_u64, [1; 2], PhantomData)).map(drop)
    } else {
        world.all_gather(&Pair(1_i64, [1; 2], PhantomData)).map(drop)
    };
    refused(pairs, ErrorKind::Type, &["Pair<u64, 2>", "Pair<i64, 2>"]);
    let total = if is_first {
        world.all_reduce(&1_i64, sum).map(drop)
    } else {
        world.all_reduce(&1.0, sum).map(drop)
    };
    refused(total, ErrorKind::Type, &["all_reduce failed", "i64", "f64"]);
    refused(world.all_reduce(&vec![1_u8; 1 + world.rank()], sum), ErrorKind::Count, &["length"]);
    let all = if is_first {
        world.all_gather("text").map(drop)
    } else {
        world.all_gather(&vec![1_u8; 4]).map(drop)
    };
    refused(all, ErrorKind::Type, &["String", "u8"]);
    world.barrier()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Named(String),
    Nested { rows: Vec<Vec<u16>> },
}

#[lull_mpi::test(ranks = [1, 3])]
fn serde_carries_anything(world: &World) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let shapes = |rank: usize| {
        let nested = Shape::Nested { rows: vec![vec![7; 40_000 * rank]; rank] };
        HashMap::from([(rank.to_string(), nested), ("é".into(), Shape::Named("x".repeat(rank)))])
    };
    let all = Vec::from_iter((0..size).map(shapes).map(Serde));
    assert!(world.broadcast(Serde(shapes(rank)), size - 1)?.0 == shapes(size - 1));
    assert!(world.gather(&all[rank], 0)?.as_ref() == (rank == 0).then_some(&all));
    assert!(world.immediate().all_gather(all[rank].clone()).wait()? == all);
    assert!(world.scatter(&all, 0)? == all[rank]);
    assert!(world.all_to_all(&all)? == vec![all[rank].clone(); size]);

    world.send(&Serde(&BTreeMap::from([("a", &[1.5][..])])), rank, 0)?;
    assert_eq!(world.receive::<Serde<BTreeMap<String, Vec<f64>>>>(Any, 0)?.0["a"], [1.5]);
    world.send(&Serde(serde_json::json!(1)), rank, 0)?;
    refused(world.receive::<Serde<serde_json::Value>>(rank, 0), ErrorKind::Type, &["describes itself"]);
    Ok(())
}

/// Types of one name, each in a module of its own.
macro_rules! twins {
    ($($module:ident { $($item:tt)* })*) => {$(
        mod $module {
            #[derive(Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
            pub $($item)*
        }
    )*};
}

twins! {
    map { struct Place { pub latitude: f64, pub longitude: f64 } }
    atlas { struct Place { pub latitude: f64, pub longitude: f64 } }
    swapped { struct Place { pub longitude: f64, pub latitude: f64 } }
    chart { struct Place { pub latitude: f64, pub depth: f64 } }
    signed { struct Counts(pub Vec<Option<i32>>); }
    unsigned { struct Counts(pub Vec<Option<u32>>); }
    traffic { enum Light { #[default] Stop, Go } }
    racing { enum Light { #[default] Go, Stop } }
}

#[lull_mpi::test(ranks = 1)]
fn serde_types_of_one_name_need_the_same_fields(world: &World) -> Result<()> {
    fn pass<A: Serialize, B: Serialize + serde::de::DeserializeOwned>(world: &World, value: A) -> Result<B> {
        world.send(&Serde(value), 0, 0)?;
        Ok(world.receive::<Serde<B>>(0, 0)?.0.0)
    }
    let places = || HashMap::from([(1, map::Place::default()), (2, map::Place::default())]);
    assert_eq!(pass::<_, HashMap<i32, atlas::Place>>(world, places())?.len(), 2);
    refused(pass::<_, HashMap<i32, chart::Place>>(world, places()), ErrorKind::Type, &["`depth` of `Place`"]);
    refused(pass::<_, swapped::Place>(world, map::Place::default()), ErrorKind::Type, &["`latitude`"]);
    refused(
        pass::<_, unsigned::Counts>(world, signed::Counts(vec![None, Some(-1)])),
        ErrorKind::Type,
        &["`Counts`"],
    );
    refused(pass::<_, racing::Light>(world, traffic::Light::Stop), ErrorKind::Type, &["`Go` of `Light`"]);
    Ok(())
}
