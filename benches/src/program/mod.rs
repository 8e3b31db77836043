//! `lull compare`: the user's program under each variant.

mod advice;
mod findings;
mod output;

use std::path::Path;

use anyhow::Result;

use crate::energy::Meter;
use crate::load::Load;
use crate::progress_bar::ProgressBar;
use crate::results::measure::{self, Measure};
use crate::results::{Case, Results, Tool, Variant};
use crate::trial::{Cost, Failure, Input, Trial, Usage, Waits};
use crate::turns;
use output::Outputs;

/// The statuses of a program that is not executable, or not found.
const CANNOT_START: [u8; 2] = [126, 127];

/// Runs the program `repeats` times as each of the variants, whose names must differ.
///
/// `command` names it in the results, and `launch` runs the variant with this index once. Energy is read in `sysfs`.
pub fn run(
    command: String,
    variants: Vec<Variant>,
    repeats: u32,
    sysfs: &Path,
    launch: impl Fn(usize, Trial<'_>) -> Result<Result<Cost, Failure>>,
) -> Result<Results> {
    let mut results = Results::new(Tool::Compare, command, repeats, variants);
    let (mut meter, mut load) = (Meter::new(sysfs), Load::default());
    let count = results.variants.len();
    let (mut input, mut outputs) = (Input::of_this_process(), Outputs::new(count));
    let mut bar = ProgressBar::new(count * repeats as usize);
    for (turn, index) in turns::order(count, repeats).enumerate() {
        let variant = &mut results.variants[index];
        load.between_runs();
        bar.begin(&variant.name());
        let mut output = outputs.begin();
        meter.start();
        let take = &mut |chunk: &[u8]| output.take(chunk);
        match launch(index, Trial { cores: None, input: &mut input, output: take, meter: Some(&mut meter) })?
        {
            Ok(cost) => {
                let energy = meter.stop().map(|joules| (measure::ENERGY, joules));
                output.keep(index);
                for (measure, value) in figures(&cost).into_iter().chain(energy) {
                    results.add(Case(measure, 0), index, value);
                }
            }
            Err(cause) if turn == 0 && CANNOT_START.contains(&cause.status) => return Err(cause.into()),
            Err(cause) => variant.fail(&cause),
        }
    }
    results.warnings.extend(load.warning());
    let differences = outputs.judge(&mut results.variants);
    let (advised, advice) = advice::of(&results);
    results.advised = advised;
    results.findings =
        [vec![meter.note()], findings::sentences(&results), differences, vec![advice]].concat();
    Ok(results)
}

/// Those that are known of this run.
fn figures(Cost { wall, hosts }: &Cost) -> Vec<(&'static Measure, f64)> {
    let mut figures = vec![(measure::WALL_TIME, wall.as_secs_f64())];
    let Some(peak_memory) = hosts.iter().map(|host| host.peak_memory).max() else { return figures };
    let sum = |part: fn(&Usage) -> f64| hosts.iter().map(part).sum::<f64>();
    figures.extend([
        (measure::CPU_TIME, sum(|host| host.cpu.as_secs_f64())),
        (measure::SWITCHES, sum(|host| host.switches as f64)),
        (measure::PEAK_MEMORY, peak_memory as f64 / f64::from(1 << 20)),
    ]);
    if let Some(waits) = hosts.iter().map(|host| host.waits).collect::<Option<Vec<_>>>() {
        let sum = |count: fn(&Waits) -> u64| waits.iter().map(count).sum::<u64>() as f64;
        figures.extend([
            (measure::POLLS, sum(|it| it.polls)),
            (measure::YIELDS, sum(|it| it.yields)),
            (measure::NAPS, sum(|it| it.naps)),
            (measure::SLEEPS, sum(|it| it.sleeps)),
            (measure::WAKEUPS, sum(|it| it.wakeups)),
            (measure::THREAD_WAKEUPS, sum(|it| it.thread_wakeups)),
        ]);
    }
    figures
}
