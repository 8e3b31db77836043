//! Wait strategies of the program's own, well and badly behaved. Rank 0 waits for rank 1.

use std::cell::OnceCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lull_mpi::{Pause, Result, Wait, WaitAction, WaitEnd, WaitKind, WaitMode, WaitStrategy, World};

pub const ALL: &[super::Scenario] = &[
    ("strategy_is_told", is_told),
    ("strategy_is_absurd", is_absurd),
    ("strategy_panics", panics),
    ("strategy_calls_lull", calls_lull),
    ("strategy_is_shared", is_shared),
    ("mode_reaches_sleepers", reaches_sleepers),
];

const GO: i32 = 99;
const MOMENT: Duration = Duration::from_micros(50);

/// A step that rank 0 waits in, and rank 1's part of it.
type Step<'a> = &'a dyn Fn() -> Result<()>;

/// Gives a strategy the means to let rank 1 do its part, so that rank 0 is sure to have waited.
fn go(world: &World) -> impl FnMut() + Send + use<> {
    let mut world = Some(world.shared());
    move || world.take().into_iter().for_each(|world| world.send(&0_u8, 1, GO).unwrap())
}

fn under(
    world: &World,
    strategy: impl WaitStrategy + 'static,
    early: Step<'_>,
    late: Step<'_>,
) -> Result<()> {
    world.barrier()?;
    if world.rank() == 0 {
        return world.with_wait_strategy(strategy, early);
    }
    world.receive::<u8>(0, GO)?;
    late()
}

fn receives_under(world: &World, strategy: impl WaitStrategy + 'static) -> Result<()> {
    let receive = || world.receive::<u8>(1, 0).map(|(number, _)| assert_eq!(number, 7));
    under(world, strategy, &receive, &|| world.send(&7_u8, 0, 0))
}

#[derive(Default)]
struct Log {
    first: Option<Wait>,
    pauses: Vec<WaitAction>,
    ends: Vec<(WaitEnd, Duration)>,
}

/// Takes one pause of each kind before it lets rank 1 go.
struct Recorder<G>(Arc<Mutex<Log>>, G);

const PAUSES: [WaitAction; 3] = [WaitAction::Yield, WaitAction::Nap(MOMENT), WaitAction::Block(Some(MOMENT))];

impl<G: FnMut() + Send> WaitStrategy for Recorder<G> {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        let mut log = self.0.lock().unwrap();
        log.first.get_or_insert(*wait);
        PAUSES.get(log.pauses.len()).copied().unwrap_or_else(|| {
            (self.1)();
            WaitAction::Block(None)
        })
    }

    fn paused(&mut self, _: &Wait, pause: &Pause<'_>) {
        assert!(pause.action != PAUSES[1] || pause.took >= MOMENT);
        self.0.lock().unwrap().pauses.push(pause.action);
    }

    fn ended(&mut self, wait: &Wait, end: WaitEnd) {
        self.0.lock().unwrap().ends.push((end, wait.elapsed));
    }
}

fn is_told(world: &World) -> Result<()> {
    let (window, other) = (world.window::<u8>(1)?, 1 - world.rank());
    let (send, receive) =
        (|| world.send_synchronous(&0_u8, other, 0), || world.receive::<u8>(other, 0).map(drop));
    let steps: [(WaitKind, Step<'_>, Step<'_>); 4] = [
        (WaitKind::Receive, &receive, &send),
        (WaitKind::Send, &send, &receive),
        (WaitKind::Collective, &|| world.barrier(), &|| world.barrier()),
        (WaitKind::Window, &|| window.fence(), &|| window.fence()),
    ];
    for (kind, early, late) in steps {
        let (log, before) = (Arc::<Mutex<Log>>::default(), world.counters());
        under(world, Recorder(log.clone(), go(world)), early, late)?;
        assert_eq!(world.wait_mode(), WaitMode::Adaptive);
        if world.rank() == 0 {
            let (log, after) = (log.lock().unwrap(), world.counters());
            let first = log.first.unwrap();
            assert_eq!((first.kind, first.elapsed, &log.pauses[..3]), (kind, Duration::ZERO, &PAUSES[..]));
            assert!(first.peer == Some(1) || kind == WaitKind::Window, "{first:?}");
            assert!(!log.ends.is_empty() && after.naps == before.naps + 1, "{kind:?}: {:?}", log.ends);
        }
    }
    window.free()
}

fn is_absurd(world: &World) -> Result<()> {
    for time in [Duration::ZERO, Duration::MAX] {
        for action in [WaitAction::Nap(time), WaitAction::Block(Some(time))] {
            let mut go = go(world);
            receives_under(world, move |_: &Wait| (go(), action).1)?;
        }
    }
    Ok(())
}

/// Panics in the method of this number, and again when it is dropped.
struct Bomb<G>(usize, G);

impl<G: FnMut() + Send> WaitStrategy for Bomb<G> {
    fn next(&mut self, wait: &Wait) -> WaitAction {
        if self.0 == 0 || wait.yields > 0 {
            (self.1)();
        }
        assert_ne!(self.0, 0);
        WaitAction::Yield
    }

    fn paused(&mut self, _: &Wait, _: &Pause<'_>) {
        (self.1)();
        assert_ne!(self.0, 1);
    }

    fn ended(&mut self, _: &Wait, _: WaitEnd) {
        panic!();
    }
}

impl<G> Drop for Bomb<G> {
    fn drop(&mut self) {
        assert!(self.0 > 2);
    }
}

fn panics(world: &World) -> Result<()> {
    for method in 0..3 {
        let bomb = Bomb(if world.rank() == 0 { method } else { 3 }, go(world));
        let receive = || world.receive::<u8>(1, 0).map(|_| assert_eq!(world.wait_mode(), WaitMode::Adaptive));
        under(world, bomb, &receive, &|| world.send(&7_u8, 0, 0))?;
    }
    Ok(())
}

fn calls_lull(world: &World) -> Result<()> {
    // Its own receive takes in the awaited message too, so nothing would end the sleep that it asks for.
    let (mut first_go, mut inner) = (go(world), Some(world.shared()));
    let thief = move |_: &Wait| {
        first_go();
        inner.take().map(|world| world.receive::<u8>(1, 1).unwrap());
        WaitAction::Block(None)
    };
    let both = || world.send(&0_u8, 0, 0).and_then(|()| world.send(&0_u8, 0, 1));
    under(world, thief, &|| world.receive::<u8>(1, 0).map(drop), &both)?;

    thread_local! {
        static WORLD: OnceCell<World> = const { OnceCell::new() };
    }
    WORLD.with(|own| own.set(world.clone())).unwrap();
    let mut second_go = go(world);
    receives_under(world, move |_: &Wait| {
        second_go();
        // It replaces itself, and so is dropped inside the wait.
        WORLD.with(|own| own.get().unwrap().set_wait_strategy(WaitMode::Block.strategy()));
        WaitAction::Block(None)
    })?;

    // In shared memory it could only wait for itself, so it is dismissed.
    let (mut third_go, inner) = (go(world), world.shared());
    let intruder = move |_: &Wait| {
        third_go();
        inner.barrier().map_or(WaitAction::Poll, |()| WaitAction::Yield)
    };
    if std::env::var("LULL_TRANSPORT").is_err() {
        under(world, intruder, &|| world.barrier(), &|| world.barrier())?;
    }
    Ok(())
}

/// Threads take turns with a strategy that builds on a built-in one.
fn is_shared(world: &World) -> Result<()> {
    let (calls, mut inner) = (Arc::new(AtomicUsize::new(0)), WaitMode::Block.strategy());
    let counted = calls.clone();
    world.set_wait_strategy(move |wait: &Wait| (counted.fetch_add(1, SeqCst), inner.next(wait)).1);
    world.with_wait_mode(WaitMode::Poll, || ());
    assert_eq!(world.wait_mode(), WaitMode::Custom);
    let (shared, other) = (&world.shared(), 1 - world.rank());
    std::thread::scope(|threads| {
        for tag in 0..4 {
            threads.spawn(move || {
                for round in 0..100 {
                    shared.send(&round, other, tag).unwrap();
                    assert_eq!(shared.receive::<i32>(other, tag).unwrap().0, round);
                }
            });
        }
    });
    assert!(world.all_reduce(&(calls.load(SeqCst) as u64), lull_mpi::op::Sum)? > 0);
    Ok(())
}

/// The message comes only once the waiting thread has taken on the strategy that another has set.
fn reaches_sleepers(world: &World) -> Result<()> {
    for stages in ["nap:1s", "nap:3600s", "block:3600s", "predict"] {
        world.barrier()?;
        if world.rank() == 1 {
            world.receive::<u8>(0, GO)?;
            world.send(&7_u8, 0, 0)?;
            continue;
        }
        let (shared, mut go) = (world.shared(), go(world));
        world.set_wait_mode(stages.parse()?);
        std::thread::scope(|threads| {
            let polls = world.counters().polls;
            threads.spawn(|| shared.receive::<u8>(1, 0).unwrap());
            while world.counters().polls < polls + 2 {
                std::thread::sleep(MOMENT);
            }
            world.set_wait_strategy(move |_: &Wait| (go(), WaitAction::Block(None)).1);
        });
    }
    Ok(())
}
