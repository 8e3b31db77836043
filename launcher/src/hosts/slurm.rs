//! Running inside a Slurm allocation.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

use super::allocation::variable;
use super::{Entry, MAX_NAME, MAX_RANKS};
use crate::wire::{Host, Job, Variables};

/// Prefixes of variables that srun would take as requests about the job's tasks, not about one agent.
const TASK_LAYOUT: [&str; 22] = [
    "SLURM_CPUS_PER_GPU",
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPU_BIND",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_MEM_BIND",
    "SLURM_NPROCS",
    "SLURM_NTASKS",
    "SLURM_OVERLAP",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_BIND",
    "SLURM_TRES_PER_TASK",
    "SLURM_UNBUFFEREDIO",
    "SRUN_CPUS_PER_TASK",
];

/// Whether a variable describes the user's tasks. srun does not get it, and ranks get the launcher's value.
pub fn describes_tasks(name: &OsStr) -> bool {
    // This one counts the GPUs of all nodes.
    name == "SLURM_GPUS" || TASK_LAYOUT.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// One component of a heterogeneous job, or the whole of any other.
struct Component<'a> {
    variables: &'a Variables,
    group: Option<u32>,
}

impl<'a> Component<'a> {
    fn all(variables: &'a Variables) -> Vec<Self> {
        let groups = (0..).map(|group| Self { variables, group: Some(group) });
        let groups: Vec<_> = groups.take_while(|it| it.get("SLURM_JOB_NODELIST").is_some()).collect();
        if groups.is_empty() { vec![Self { variables, group: None }] } else { groups }
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        let name = self.group.map_or_else(|| name.into(), |group| format!("{name}_HET_GROUP_{group}"));
        self.variables.iter().find(|(known, _)| *known == *name)?.1.to_str()
    }

    fn cpus_per_task(&self) -> u32 {
        let count = self.get("SRUN_CPUS_PER_TASK").or_else(|| self.get("SLURM_CPUS_PER_TASK"));
        count.and_then(|count| count.parse().ok()).unwrap_or(1).max(1)
    }

    fn names(&self) -> Result<Vec<String>> {
        let list = self.get("SLURM_JOB_NODELIST").or_else(|| self.get("SLURM_NODELIST")).unwrap_or_default();
        expand_names(list).with_context(|| format!("cannot read SLURM_JOB_NODELIST={list}"))
    }

    fn hosts(&self) -> Result<Vec<Entry>> {
        let names = self.names()?;
        let counts = |name| expand_counts(self.get(name)?).filter(|counts| counts.len() == names.len());
        let from_cpus = || {
            let cpus = counts("SLURM_JOB_CPUS_PER_NODE")?;
            Some(cpus.into_iter().map(|cpus| (cpus / self.cpus_per_task()).max(1)).collect())
        };
        // Inside a step, such as salloc's shell, the first variable describes only that step.
        let slots = counts("SLURM_TASKS_PER_NODE").or_else(from_cpus).unwrap_or_default();
        Ok(names.into_iter().enumerate().map(|(at, name)| Entry::new(name, slots.get(at).copied())).collect())
    }
}

pub fn in_allocation() -> bool {
    let is_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
    is_set(&["SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_ID_HET_GROUP_0"])
        && is_set(&["SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NODELIST_HET_GROUP_0"])
}

/// The allocation's nodes, each with as many slots as Slurm would start tasks there.
pub fn hosts() -> Result<Vec<Entry>> {
    let variables = std::env::vars_os().collect();
    let components = Component::all(&variables).iter().map(Component::hosts).collect::<Result<Vec<_>>>()?;
    Ok(components.concat())
}

/// The CPUs that the job has for each task, if that is more than one.
pub fn cpus_per_task() -> Option<usize> {
    let count = variable("SRUN_CPUS_PER_TASK").or_else(|| variable("SLURM_CPUS_PER_TASK"))?;
    count.parse::<u16>().ok().filter(|&count| count > 1).map(usize::from)
}

/// A job on the launcher's node already has what Slurm would give it, unless it asks for only a part of that.
pub fn needs_srun(names: &[String], is_here: impl Fn(&str) -> bool) -> bool {
    let is_this_node = |name: &String| is_here(name) || variable("SLURMD_NODENAME").as_ref() == Some(name);
    !matches!(names, [name] if is_this_node(name)) || variable("SLURM_EXACT").is_some()
}

/// The command and the environment that run `words` on `host`, with all that the job's ranks may use there.
pub fn srun(job: &Job, host: Host, words: &[&OsStr]) -> (Vec<OsString>, Variables) {
    let (name, mut components) = (job.host_name(host), Component::all(&job.environment));
    let has_host = |it: &Component| it.names().is_ok_and(|names| names.iter().any(|it| it == name));
    let component = components.swap_remove(components.iter().position(has_host).unwrap_or(0));
    let options =
        "srun --nodes=1 --ntasks=1 --cpu-bind=none --mpi=none --export=ALL --quiet --job-name=lull --chdir=/";
    let mut options: Vec<String> = options.split(' ').map(Into::into).collect();
    options.extend(component.group.map(|group| format!("--het-group={group}")));
    // What a rank spawns must not wait for the resources that its parent holds.
    let is_set = |name: &str| job.environment.iter().any(|(known, value)| known == name && !value.is_empty());
    if is_set("SLURM_EXACT") && !is_set("LULL_LAUNCHER") {
        let ranks = job.host_of_each_rank().iter().filter(|&&its| its == host).count() as u64;
        let cpus = ranks * u64::from(component.cpus_per_task());
        options.extend(["--exact".into(), format!("--cpus-per-task={cpus}")]);
        options.extend(component.get("SLURM_GPUS_PER_TASK").and_then(|gpus| {
            let (kind, count) = gpus.split_at(gpus.rfind(':').map_or(0, |colon| colon + 1));
            Some(format!("--gpus-per-task={kind}{}", ranks * u64::from(count.parse::<u32>().ok()?)))
        }));
    } else {
        options.extend(["--overlap", "--whole"].map(Into::into));
    }
    options.push(format!("--nodelist={name}"));
    let command = options.into_iter().map(Into::into).chain(words.iter().map(Into::into)).collect();
    (command, job.environment.iter().filter(|(name, _)| !describes_tasks(name)).cloned().collect())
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
