#![allow(unused)]

use lull_mpi::op::{BitOr, Max, Sum};
use lull_mpi::{Any, Comm, Element, ExactSum, Serde, Strided, Uneven};

#[derive(Clone, Copy, Element)]
struct Wrapper<T>(T);

fn sending(comm: &Comm) {
    comm.send(&vec![vec![1]], 0, 0); //~ cannot be sent
    comm.send(&Wrapper("text"), 0, 0); //~ cannot be sent
    comm.send(&Serde(std::io::stdin()), 0, 0); //~ cannot be sent
    comm.send(&1, Any, 0); //~ mismatched types
}

fn receiving(comm: &Comm, view: &mut Strided<'_, u8>) {
    comm.receive::<std::num::NonZeroU8>(0, 0); //~ cannot be received
    comm.receive_into(view, 0, 0); //~ cannot be received into
    comm.receive_into(&mut String::new(), 0, 0); //~ cannot be received into
}

fn both_sides(comm: &Comm, floats: &mut [f32]) {
    comm.all_reduce_into(&[1.0_f64], floats, Sum); //~ type mismatch
    comm.all_gather_into(&1_u32, &mut *floats); //~ f32
    comm.all_gather_into(&1.0_f32, Uneven(&*floats, &[1])); //~ is not room in parts
    comm.all_to_all_into(&[1_u32], &mut *floats); //~ f32
    comm.persistent().gather_into(1_u8, vec![0_i8], 0); //~ type mismatch
}

fn operators(comm: &Comm) {
    comm.all_reduce(&1.0_f64, BitOr); //~ cannot combine elements of type `f64`
    comm.all_reduce(&true, Sum); //~ cannot combine elements of type `bool`
    comm.all_reduce(&Wrapper(true), Sum); //~ cannot combine
    comm.all_reduce(&ExactSum::ZERO, Max); //~ cannot combine
    comm.all_reduce(&1_u8, |a: u16, b: u16| a + b); //~ type mismatch
}

fn grids(comm: &Comm) {
    comm.grid([0, 0], [false; 2]).unwrap().exchange_halos(&mut [0; 3], [3], 1); //~ mismatched types
}

impl lull_mpi::PartsMut<Wrapper<u8>> for &[Wrapper<u8>] {} //~ sealed::PartsMut

fn main() {}
