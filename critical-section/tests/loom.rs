//! Loom explores the hand-over between a thread that takes no lock and one that turns locking on. Run it with
//! `RUSTFLAGS='--cfg loom' cargo test -p lull-critical-section --test loom`.
#![cfg(loom)]

use std::sync::Arc;

use loom::cell::Cell;
use loom::sync::atomic::{AtomicU32, AtomicUsize};
use lull_critical_section::{CriticalSection, Threads};

enum Own {}

impl Threads for Own {
    fn reasons() -> &'static AtomicU32 {
        loom::lazy_static!(static ref REASONS: AtomicU32 = AtomicU32::new(0););
        &REASONS
    }

    fn owner() -> &'static AtomicUsize {
        loom::lazy_static!(static ref OWNER: AtomicUsize = AtomicUsize::new(0););
        &OWNER
    }
}

/// Loom fails on two accesses to the cell of which neither happens before the other.
type Counter = CriticalSection<Cell<u32>, Own>;

fn add(counter: &Counter) {
    let count = counter.enter();
    count.set(count.get() + 1);
}

fn visit(counter: &Counter) {
    // SAFETY: these threads have no other section.
    unsafe { counter.visit(|| add(counter)) }
}

/// The owner does what comes `first`, and adds twice while each of the `others` runs on a thread.
fn check(preemptions: usize, first: fn(), others: &'static [fn(&Counter)], total: u32) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        first();
        assert!(!Own::are_enabled());
        // SAFETY: the others visit, or enable threads first.
        let counter = Arc::new(unsafe { Counter::new(Cell::new(0), false) });
        let start = |&other: &fn(&Counter)| {
            let counter = counter.clone();
            loom::thread::spawn(move || other(&counter))
        };
        let threads: Vec<_> = others.iter().map(start).collect();
        (0..2).for_each(|_| add(&counter));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(counter.enter().get(), total);
    });
}

#[test]
fn a_visitor_never_meets_the_owner_inside() {
    check(4, || (), &[|counter| (0..2).for_each(|_| visit(counter))], 4);
}

#[test]
fn threads_are_enabled_during_a_visit() {
    let newcomer: fn(&Counter) = |counter| {
        Own::enable_abruptly();
        add(counter);
    };
    check(2, || (), vec![visit, newcomer].leak(), 4);
}

#[test]
fn a_second_thread_enables_threads_on_demand_even_during_a_visit() {
    check(4, Own::enable_on_demand, &[add], 3);
    check(1, Own::enable_on_demand, &[visit, add], 4);
}

#[test]
#[ignore = "takes two minutes"]
fn it_does_so_with_more_preemptions_too() {
    check(2, Own::enable_on_demand, &[visit, add], 4);
}
