//! Runs seeded jobs and harms each at a random moment: `chaos harm|calm FIRST_SEED COUNT [TRANSPORT]`.
//!
//! It must run in `tests/envs/netns-lab`, where every process is the lab's own, and finds `lull` and `victim` beside itself.
//! With `calm` the jobs are left alone.

mod harm;
mod processes;
mod trial;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use trial::Trial;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).collect();
    let numbers: Vec<u64> = words.iter().flat_map(|word| word.parse()).collect();
    let (Some(form @ ("harm" | "calm")), &[first, count], Ok(_)) =
        (words.first().map(String::as_str), &numbers[..], std::env::var("NETNS_LAB_HOSTS"))
    else {
        eprintln!("usage: netns-lab -- chaos harm|calm FIRST_SEED COUNT [TRANSPORT]");
        return ExitCode::from(2);
    };
    harm::shell("mount -t tmpfs tmpfs /dev/shm");
    let transport = words.get(3).map(|word| &*word.clone().leak());
    let (mut tally, mut bad_seeds) = (BTreeMap::<_, ([u32; 2], Duration)>::new(), Vec::new());
    for seed in first..first + count {
        let trial = Trial::draw(seed, form == "harm", transport);
        match std::panic::catch_unwind(|| trial.run()) {
            Ok(ending) => {
                let (counts, slowest) = tally.entry(ending.harm).or_default();
                counts[usize::from(ending.has_failed)] += 1;
                *slowest = ending.after.max(*slowest);
            }
            Err(_) => {
                eprintln!("chaos: that was seed {seed}: {trial:?}\n");
                bad_seeds.push(seed);
            }
        }
    }
    for (harm, ([right, named], slowest)) in tally {
        println!("{harm}: {right} right, {named} named failures, slowest {:.2} s", slowest.as_secs_f64());
    }
    println!("chaos: {count} runs, {} bad {bad_seeds:?}", bad_seeds.len());
    ExitCode::from(u8::from(!bad_seeds.is_empty()))
}
