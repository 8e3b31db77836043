//! Running inside a Slurm allocation.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

use super::{Entry, MAX_NAME, MAX_RANKS};
use crate::wire::Variables;

/// Prefixes of variables that srun would take as requests about the job's tasks, not about one agent.
const TASK_LAYOUT: [&str; 12] = [
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
];

pub fn in_allocation() -> bool {
    ["SLURM_JOB_ID", "SLURM_JOB_NODELIST"].iter().all(|name| std::env::var_os(name).is_some())
}

/// The allocation's nodes, each with as many slots as Slurm would start tasks there.
pub fn hosts() -> Result<Vec<Entry>> {
    let list = std::env::var("SLURM_JOB_NODELIST")?;
    let names = expand_names(&list).with_context(|| format!("cannot read SLURM_JOB_NODELIST={list}"))?;
    // Inside a step, such as salloc's shell, the first variable describes only that step.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].into_iter();
    let mut counts = counts.filter_map(|name| expand_counts(&std::env::var(name).ok()?));
    let counts = counts.find(|counts| counts.len() == names.len()).unwrap_or_default();
    Ok(names
        .into_iter()
        .enumerate()
        .map(|(index, name)| Entry::new(name, counts.get(index).copied()))
        .collect())
}

/// The command and the environment that run `words` on `host`, with all that the job has there.
pub fn srun(host: &str, words: &[&OsStr], environment: &Variables) -> (Vec<OsString>, Variables) {
    let options =
        "srun --nodes=1 --ntasks=1 --overlap --whole --cpu-bind=none --mpi=none --export=ALL --quiet";
    let mut command: Vec<OsString> = options.split(' ').map(Into::into).collect();
    command.extend(["--job-name=lull".into(), "--chdir=/".into(), format!("--nodelist={host}").into()]);
    command.extend(words.iter().map(Into::into));
    let is_layout =
        |name: &OsStr| TASK_LAYOUT.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()));
    (command, environment.iter().filter(|(name, _)| !is_layout(name)).cloned().collect())
}

/// Expands a list such as `login,rack[1-2]n[08-10,15]`.
pub fn expand_names(list: &str) -> Result<Vec<String>> {
    let mut in_brackets = false;
    let patterns = list.split(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    });
    let mut all = Vec::new();
    for mut pattern in patterns {
        let mut names = vec![String::new()];
        while let Some((prefix, rest)) = pattern.split_once('[') {
            let (ranges, rest) = rest.split_once(']').context("a bracket is not closed")?;
            let numbers =
                expand_ranges(ranges, (MAX_RANKS as usize).saturating_sub(all.len()) / names.len())?;
            let longest = |texts: &[String]| texts.iter().map(String::len).max().unwrap_or(0);
            check_length(longest(&names) + prefix.len() + longest(&numbers))?;
            names = names
                .iter()
                .flat_map(|name| numbers.iter().map(move |it| format!("{name}{prefix}{it}")))
                .collect();
            pattern = rest;
        }
        check_length(pattern.len())?;
        all.extend(names.into_iter().map(|name| name + pattern));
    }
    ensure!(all.iter().all(|name| !name.is_empty()), "a name is empty");
    Ok(all)
}

fn check_length(length: usize) -> Result<()> {
    ensure!(length <= MAX_NAME, "a name is longer than {MAX_NAME} characters");
    Ok(())
}

fn expand_ranges(ranges: &str, limit: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, range) = (first.len(), first.parse::<u32>()?..=last.parse()?);
        check_length(width)?;
        ensure!(!range.is_empty(), "a range runs backwards");
        ensure!(numbers.len() + range.size_hint().0 <= limit, "it names more than {MAX_RANKS} hosts");
        numbers.extend(range.map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

/// Expands a list such as `4(x2),1`.
pub fn expand_counts(list: &str) -> Option<Vec<u32>> {
    let mut counts = Vec::new();
    for item in list.split(',') {
        let (count, times) =
            item.strip_suffix(')').map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        let in_range = |text: &str| text.parse().ok().filter(|number| (1..=MAX_RANKS).contains(number));
        let times = in_range(times).filter(|&times| counts.len() + times as usize <= MAX_RANKS as usize)?;
        counts.extend(std::iter::repeat_n(in_range(count)?, times as usize));
    }
    Some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_lists_expand() {
        let names = ["login", "r1n09", "r1n10", "r1n7", "r2n09", "r2n10", "r2n7", "gpu3-ib"];
        assert_eq!(expand_names("login,r[1-2]n[09-10,7],gpu[3]-ib").unwrap(), names);
        assert_eq!(expand_counts("4(x2),1"), Some(vec![4, 4, 1]));
        let (wide, long) = (format!("n[{}1-99999]", "0".repeat(70_000)), "n".repeat(70_000) + "[1-99999]");
        for bad in ["", "n[1", "n[2-1]", "n[a]", "n[1-4000000000]", "a[1-9999]b[1-9999]", &wide, &long] {
            assert!(expand_names(bad).is_err(), "{bad}");
        }
    }
}
