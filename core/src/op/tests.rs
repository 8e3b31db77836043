use super::*;
use crate::ErrorKind;
use crate::datatype::{Constructor, Predefined, Unit};

/// Reduces with the result in a third place, in the left operand and in the right one, which must all agree.
fn reduce<T: Copy + PartialEq + fmt::Debug>(
    op: Op,
    datatype: Datatype,
    count: usize,
    left: &[T],
    right: &[T],
) -> Vec<T> {
    let bound_op = op.bind(&datatype).unwrap();
    let mut results = [right.to_vec(), left.to_vec(), right.to_vec()];
    let [third, in_left, in_right] = results.each_mut().map(|result| result.as_mut_ptr().cast::<u8>());
    let (left, right) = (left.as_ptr().cast(), right.as_ptr().cast());
    // SAFETY: each test passes slices that hold `count` items.
    unsafe {
        bound_op.combine(left, right, third, count);
        bound_op.combine(in_left, right, in_left, count);
        bound_op.apply(left, in_right, count);
    }
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
    results[0].clone()
}

macro_rules! check_integers {
    ($($which:ident: $t:ty),*) => {$(
        let random = |seed: u128| -> Vec<$t> {
            let mixed = |n: u128| (n + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).rotate_left(64);
            (0..149).map(|n| if (n + seed) % (seed + 2) == 0 { 0 } else { mixed(n) as $t }).collect()
        };
        let (left, right) = (random(1), random(3));
        let cases: [(Builtin, fn($t, $t) -> $t); 12] = [
            (Builtin::Max, <$t>::max),
            (Builtin::Min, <$t>::min),
            (Builtin::Sum, <$t>::wrapping_add),
            (Builtin::Prod, <$t>::wrapping_mul),
            (Builtin::Land, |a, b| (a != 0 && b != 0).into()),
            (Builtin::Lor, |a, b| (a != 0 || b != 0).into()),
            (Builtin::Lxor, |a, b| ((a != 0) != (b != 0)).into()),
            (Builtin::Band, |a, b| a & b),
            (Builtin::Bor, |a, b| a | b),
            (Builtin::Bxor, |a, b| a ^ b),
            (Builtin::Replace, |a, _| a),
            (Builtin::NoOp, |_, b| b),
        ];
        for (op, serial) in cases {
            let expected: Vec<_> = left.iter().zip(&right).map(|(a, b)| serial(*a, *b)).collect();
            assert_eq!(reduce(op.into(), Predefined::$which.into(), 149, &left, &right), expected, "{op:?}");
        }
    )*};
}

#[test]
fn integers_of_every_width_match_a_serial_loop() {
    check_integers!(Int8: i8, Uint8: u8, Short: i16, Uint16: u16, Int: i32, Unsigned: u32);
    check_integers!(LongLong: i64, Uint64: u64, Integer16: i128);
}

fn one<T: Copy + PartialEq + fmt::Debug>(op: Builtin, which: Predefined, left: T, right: T) -> T {
    reduce(op.into(), which.into(), 19, &[left; 19], &[right; 19])[18]
}

#[test]
fn reals_and_complex_numbers_of_every_format() {
    assert_eq!(one(Builtin::Sum, Predefined::Float, 1.5f32, 2.0), 3.5);
    assert_eq!(one(Builtin::Min, Predefined::Double, -1.5f64, 2.0), -1.5);
    assert_eq!(one(Builtin::Prod, Predefined::CDoubleComplex, [1.0f64, 2.0], [3.0, 4.0]), [-5.0, 10.0]);
    // 1 + 2 = 3, and 2i * 2i = -4.
    assert_eq!(one(Builtin::Sum, Predefined::Real2, 0x3c00u16, 0x4000), 0x4200);
    assert_eq!(one(Builtin::Sum, Predefined::Bfloat16, 0x3f80u16, 0x4000), 0x4040);
    assert_eq!(one(Builtin::Sum, Predefined::Real16, 0x3fffu128 << 112, 0x4000 << 112), 0x4000_8000 << 96);
    if cfg!(target_arch = "x86_64") {
        let (padding, two) = (0xabcdu128 << 90, 0x4000_8000 << 48);
        assert_eq!(
            one(Builtin::Sum, Predefined::LongDouble, padding | 0x3fff_8000 << 48, two),
            0x4000_c000 << 48
        );
        assert_eq!(
            one(Builtin::Prod, Predefined::CLongDoubleComplex, [0, two], [0, two]),
            [0xc001_8000 << 48, 0]
        );
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
struct DoubleInt(f64, i32);

#[test]
fn a_tie_goes_to_the_lower_index() {
    let left = [DoubleInt(1.0, 7), DoubleInt(2.0, 3), DoubleInt(2.0, 9)];
    let right = [DoubleInt(5.0, 8), DoubleInt(2.0, 4), DoubleInt(2.0, 1)];
    let array =
        Datatype::derive(Constructor::Contiguous { count: 3, item: Predefined::DoubleInt.into() }).unwrap();
    for (datatype, count) in [(Predefined::DoubleInt.into(), 3), (array, 1)] {
        assert_eq!(
            reduce(Builtin::MaxLoc.into(), datatype.clone(), count, &left, &right),
            [right[0], left[1], right[2]]
        );
        assert_eq!(
            reduce(Builtin::MinLoc.into(), datatype, count, &left, &right),
            [left[0], left[1], right[2]]
        );
    }
}

#[test]
fn holes_stay_untouched_and_operands_keep_their_order() {
    const COUNT: usize = 20_000;
    let item = Predefined::Int.into();
    let ends =
        Datatype::derive(Constructor::Vector { count: 2, block: 1, stride: 2, unit: Unit::Items, item })
            .unwrap();
    let subtract = Op::user(false, 999, |input, inout, count, _| {
        assert!(count <= 999);
        for at in (0..3 * count).filter(|at| at % 3 != 1) {
            // SAFETY: both hold `count` triples.
            unsafe {
                *inout.cast::<i32>().add(at) = *input.cast::<i32>().add(at) - *inout.cast::<i32>().add(at)
            };
        }
    });
    let triples = |f: fn(i32) -> i32| -> Vec<_> { (0..COUNT as i32).map(|n| [f(n), -1, f(n + 1)]).collect() };
    let (left, right) = (triples(|n| 5 * n), triples(|n| n));
    assert_eq!(reduce(subtract, ends.clone(), COUNT, &left, &right), triples(|n| 4 * n));
    assert_eq!(reduce(Builtin::Sum.into(), ends, COUNT, &left, &right), triples(|n| 6 * n));
}

#[test]
fn a_mismatch_names_both_sides() {
    let error = Op::from(Builtin::Bxor).bind(&Predefined::Double.into()).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Op);
    assert_eq!(error.cause(), "MPI_BXOR does not apply to MPI_DOUBLE, only to integers and MPI_BYTE");
}

#[test]
fn extremes_do_not_depend_on_the_order_of_nans_and_zeroes() {
    let cases = [
        (f64::NAN, 1.0, [f64::NAN; 2]),
        (-f64::NAN, f64::NAN, [f64::NAN; 2]),
        (f64::INFINITY, f64::NAN, [f64::NAN; 2]),
        (-0.0, 0.0, [0.0, -0.0]),
        (-1.0, 2.0, [2.0, -1.0]),
    ];
    for (a, b, extremes) in cases {
        for (op, expected) in [Builtin::Max, Builtin::Min].into_iter().zip(extremes) {
            // Long enough for the vector loop and for its remainder.
            let [left, right] = [[a, b], [b, a]].map(|pair| pair.map(f64::to_bits).repeat(10));
            assert_eq!(
                reduce(op.into(), Predefined::Double.into(), 20, &left, &right),
                [expected.to_bits(); 20]
            );
            let brain = |bits: &u64| ((f64::from_bits(*bits) as f32).to_bits() >> 16) as u16;
            let [left, right] = [left, right].map(|all| all.iter().map(brain).collect::<Vec<_>>());
            let result = reduce(op.into(), Predefined::Bfloat16.into(), 20, &left, &right);
            assert_eq!(result, [brain(&expected.to_bits()); 20], "{op:?} of {a} and {b}");
        }
    }
    let (nan, one) = (f32::NAN.to_bits(), 1.0_f32.to_bits());
    for op in [Builtin::MaxLoc, Builtin::MinLoc] {
        let (left, right) =
            ([[nan, 7], [one, 2], [nan, 3], [nan, 5]], [[one, 2], [nan, 7], [nan, 5], [nan, 3]]);
        let result = reduce(op.into(), Predefined::FloatInt.into(), 4, &left, &right);
        assert_eq!(result, [[nan, 7], [nan, 7], [nan, 3], [nan, 3]]);
    }
}
