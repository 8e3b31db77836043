//! Views and patterns of access, against an array of bytes.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use lull_core::coll::BufPtr;
use lull_core::datatype::{Constructor, Unit};
use lull_core::{Datatype, Info};
use lull_mpi::Result;
use lull_mpiio::raw::{self, At, Direction, Memory, Mode, Operation, Scope};
use lull_mpiio::runtime::RawFile;
use lull_mpiio::{File, View};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::Site;

/// Runs that repeat with a period, each belonging to one rank or to none. All ranks draw the same.
struct Pattern {
    start: usize,
    period: usize,
    periods: usize,
    runs: Vec<(usize, Range<usize>)>,
}

impl Pattern {
    fn draw(rng: &mut SmallRng, ranks: usize) -> Self {
        let (longest, unit) = *[(3, 1), (40, 1), (8, 64), (9000, 1)].choose(rng).unwrap();
        let (mut runs, mut period) = (Vec::new(), 0);
        let owners = ranks + usize::from(rng.random_bool(0.5));
        for _ in 0..rng.random_range(1..14) {
            let len = unit * rng.random_range(1..=longest);
            runs.push((rng.random_range(0..owners), period..period + len));
            period += len;
        }
        period += if rng.random_bool(0.1) { 100_000 } else { 0 };
        Self { start: unit * rng.random_range(0..100), period, periods: rng.random_range(1..9), runs }
    }

    fn runs_of(&self, rank: usize) -> impl Iterator<Item = Range<usize>> {
        self.runs.iter().filter(move |run| run.0 == rank).map(|run| run.1.clone())
    }

    /// The offset of each byte of a rank's view.
    fn offsets(&self, rank: usize) -> Vec<usize> {
        let origins = (0..self.periods).map(|period| self.start + period * self.period);
        origins.flat_map(|origin| self.runs_of(rank).flatten().map(move |at| origin + at)).collect()
    }

    fn view(&self, rank: usize) -> Result<raw::View> {
        let (displacements, blocks) = self.runs_of(rank).map(|run| (run.start as isize, run.len())).unzip();
        let item = Datatype::derive(Constructor::Indexed {
            blocks,
            displacements,
            unit: Unit::Bytes,
            item: Datatype::BYTE,
        })?;
        let filetype = Datatype::derive(Constructor::Resized { lb: 0, extent: self.period as isize, item })?;
        Ok(raw::View { displacement: self.start as i64, filetype, ..raw::View::BYTES })
    }
}

fn draw_hints(rng: &mut SmallRng, period: usize) -> Result<Info> {
    let mut info = Info::new();
    let stripes = [period / 3 + 1, period.next_power_of_two(), 1 << 20].map(|size| size.to_string());
    info.set("cb_buffer_size", stripes.choose(rng).unwrap())?;
    for (key, values) in [
        ("cb_nodes", ["1", "2", "100"]),
        ("romio_cb_write", ["enable", "automatic", "automatic"]),
        ("romio_cb_read", ["enable", "automatic", "disable"]),
        ("romio_ds_read", ["enable", "automatic", "disable"]),
        ("lull_write_behind", ["false", "4K", "true"]),
    ] {
        info.set(key, values.choose(rng).unwrap())?;
    }
    Ok(info)
}

/// Moves `data` in a way that all ranks draw alike: alone or together, waiting or not, from solid memory or not.
fn transfer(
    rng: &mut SmallRng,
    file: &RawFile,
    direction: Direction,
    at: usize,
    data: &mut [u8],
) -> Result<usize> {
    let (spacing, waits) = (rng.random_range(1..3), rng.random_bool(0.7));
    let scope = if rng.random_bool(0.6) { Scope::Collective } else { Scope::Independent };
    let mut spread: Vec<u8> = data.iter().flat_map(|byte| [*byte, 0xee].into_iter().take(spacing)).collect();
    let datatype =
        Datatype::derive(Constructor::Resized { lb: 0, extent: spacing as isize, item: Datatype::BYTE })?;
    let memory = Memory { base: BufPtr(spread.as_mut_ptr()), count: data.len(), datatype };
    let operation = Operation { direction, at: At::Offset(at as i64), scope, memory: Ok(memory) };
    // SAFETY: `spread` holds the items, and is left alone until the operation is done.
    let moved = unsafe {
        if waits { file.run(operation)? } else { file.start(operation)?.wait().into_result()?.bytes }
    };
    assert!(spread.chunks(spacing).all(|item| item[1..].iter().all(|byte| *byte == 0xee)));
    data.iter_mut().zip(spread.chunks(spacing)).for_each(|(byte, item)| *byte = item[0]);
    Ok(moved)
}

pub fn run(site: &Site, cases: u64) -> Result<()> {
    let first = (site.ranks as u64 * 100 + site.seed) * 1000;
    let chosen = std::env::var("IO_CHECKS_SEED").map(|seed| seed.parse().expect("a number"));
    for seed in chosen.map_or(first..first + cases, |seed| seed..seed + 1) {
        let (rng, name) = (&mut SmallRng::seed_from_u64(seed), &format!("seed-{seed}"));
        let pattern = Pattern::draw(rng, site.ranks);
        let mut model = vec![0; rng.random_range(0..=pattern.period * pattern.periods)];
        rng.fill(&mut model[..]);
        site.alone(|| fs::write(site.true_path(name), &model).unwrap())?;
        let mode = Mode { read: true, write: true, ..Mode::default() };
        // SAFETY: the file stays on this thread, and is closed before the world is dropped.
        let comm = unsafe { site.world.raw() };
        let file = RawFile::open(comm, Ok(&site.path(name)), mode, draw_hints(rng, pattern.period))?;
        file.set_view(pattern.view(site.rank), Ok(Info::new()))?;
        let offsets: Vec<_> = (0..site.ranks).map(|rank| pattern.offsets(rank)).collect();

        for _ in 0..rng.random_range(1..5) {
            let mut writes = Vec::new();
            for offsets in &offsets {
                let at = if rng.random_bool(0.5) { 0 } else { rng.random_range(0..=offsets.len()) };
                let mut data =
                    vec![0; rng.random_range(0..=2 * (offsets.len() - at)).min(offsets.len() - at)];
                rng.fill(&mut data[..]);
                for (offset, byte) in offsets[at..].iter().zip(&data) {
                    model.resize(model.len().max(offset + 1), 0);
                    model[*offset] = *byte;
                }
                writes.push((at, data));
            }
            let (at, mut data) = writes.swap_remove(site.rank);
            assert_eq!(transfer(rng, &file, Direction::Write, at, &mut data)?, data.len());
            if rng.random_bool(0.3) {
                let mut back = vec![0; data.len()];
                transfer(rng, &file, Direction::Read, at, &mut back)?;
                assert!(back == data, "a rank does not read its own writes in {name}");
            }
        }
        file.sync()?;
        assert_eq!(file.size()?, model.len() as u64, "{name}");

        // Another rank's bytes, past the end of the file.
        let other = (site.rank + 1) % site.ranks;
        file.set_view(pattern.view(other), Ok(Info::new()))?;
        let mut expected: Vec<_> =
            offsets[other].iter().map_while(|offset| model.get(*offset).copied()).collect();
        let mut found = vec![0x55; offsets[other].len()];
        let read = transfer(rng, &file, Direction::Read, 0, &mut found)?;
        assert_eq!(read, expected.len(), "{name}");
        expected.resize(found.len(), 0x55);
        let wrong: Vec<_> = (0..found.len()).filter(|&at| found[at] != expected[at]).take(9).collect();
        assert!(wrong.is_empty(), "of the {read} bytes read in {name}, these are wrong: {wrong:?}");
        file.close()?;
        site.expect(name, &model)?;
    }
    Ok(())
}

/// Independent writes to different bytes of the same pages, which page caches and useless locks get wrong.
pub fn strided(site: &Site) -> Result<()> {
    const BLOCK: usize = 1000;
    const BLOCKS: usize = 32;
    let file = File::create(site.world, site.path(""))?;
    file.set_view(View::strided(BLOCK, (site.ranks * BLOCK) as u64).starting_at((site.rank * BLOCK) as u64))?;
    file.write(0, &vec![site.rank as u8 + 1; BLOCKS * BLOCK])?;
    file.close()?;
    site.expect("", &site.blocks(BLOCK).repeat(BLOCKS))
}

/// A read that meets the end of the file leaves the rest of its buffer alone.
pub fn end(site: &Site) -> Result<()> {
    site.alone(|| fs::write(site.true_path(""), "abcde").unwrap())?;
    let file = File::open(site.world, site.path(""))?;
    for len in [9, 3 << 20] {
        let mut found = vec![b'.'; len];
        assert_eq!((file.read(0, &mut found)?, &found[..9]), (5, &b"abcde...."[..]));
    }
    file.close()?;
    site.expect("", b"abcde")
}

/// Big-endian numbers on both sides of 4 GiB, and again 4 GiB further on.
pub fn far(site: &Site) -> Result<()> {
    const START: u64 = (1 << 32) - 6;
    let file = File::create(site.world, site.path(""))?;
    file.set_view(View::strided(4, 1 << 32).starting_at(START + 4 * site.rank as u64).portable())?;
    let (numbers, mut back) = ([site.rank as u32 + 1; 2], [0u32; 3]);
    file.collective().write(0, &numbers)?;
    assert_eq!((file.collective().read(0, &mut back)?, &back[..2]), (2, &numbers[..]));
    assert_eq!(file.size()?, START + (1 << 32) + 4 * site.ranks as u64);
    file.close()?;
    site.alone(|| {
        let expected: Vec<_> = (1..=site.ranks as u32).flat_map(u32::to_be_bytes).collect();
        for offset in [START, START + (1 << 32)] {
            let mut found = vec![0; expected.len()];
            fs::File::open(site.true_path("")).unwrap().read_exact_at(&mut found, offset).unwrap();
            assert_eq!(found, expected);
        }
        lull_mpiio::delete(site.path("")).unwrap();
    })
}
