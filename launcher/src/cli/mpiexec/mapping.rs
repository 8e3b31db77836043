//! The three launchers' ways to say where on a host the ranks go. Several flags can share in one answer.

use std::ffi::{OsStr, OsString};

use anyhow::{Context, Error, Result, bail, ensure};
use lull_core::layout::{Layout, Level};

use super::request::{Request, Scope};
use super::values::{is_true, text};
use crate::binding::{Binding, Spread};

#[derive(Default)]
pub struct Mapping {
    bind_to: Option<String>,
    spread: Option<String>,
    /// What Open MPI binds to when it is told only how to map.
    implied: Option<String>,
    cpus_per_rank: Option<u16>,
    counts_threads: bool,
    /// Whether neighbouring ranks should share a part.
    fills: bool,
    /// Whether the hosts should get even shares.
    spans: bool,
    ranks_by_slot: bool,
    oversubscribes: bool,
    /// `I_MPI_PIN` is off.
    is_forbidden: bool,
}

impl Mapping {
    /// Variables say nothing about a binding that flags have begun to describe.
    pub fn fall_back_on(&mut self, defaults: Self) {
        self.counts_threads |= defaults.counts_threads;
        self.fills |= defaults.fills;
        self.spans |= defaults.spans;
        self.ranks_by_slot |= defaults.ranks_by_slot;
        self.oversubscribes |= defaults.oversubscribes;
        if self.implied.is_none() && self.cpus_per_rank.is_none() && self.bind_to.is_none() {
            (self.bind_to, self.implied) = (defaults.bind_to, defaults.implied);
            (self.cpus_per_rank, self.is_forbidden) =
                (defaults.cpus_per_rank, self.is_forbidden || defaults.is_forbidden);
        }
        self.spread = self.spread.take().or(defaults.spread);
    }

    /// What takes the place of the `--map-by` that the flags have given.
    pub fn order(&self, given: Option<&OsStr>) -> Option<&'static str> {
        match given.map_or(Some("block"), OsStr::to_str)? {
            "round-robin" if self.ranks_by_slot => Some("balanced"),
            "block" if self.spans => Some("balanced"),
            "block" if self.oversubscribes => Some("packed"),
            _ => None,
        }
    }

    /// How many ranks have room on a host like this one. One that holds none cannot be like those of the job.
    fn most_ranks(&self) -> Option<usize> {
        let cpus = usize::from(self.cpus_per_rank.filter(|&cpus| cpus > 1)?);
        let unit = if self.counts_threads { Level::Thread } else { Level::Core };
        Some(Layout::allowed().ok()?.parts(unit).len() / cpus).filter(|&ranks| ranks > 0)
    }

    pub fn into_flags(self) -> impl Iterator<Item = (&'static str, String)> {
        let max_ppn = self.most_ranks().map(|ranks| ranks.to_string());
        let unit = if self.counts_threads { "hwthread" } else { "core" };
        let bind_to = match (self.bind_to, self.cpus_per_rank) {
            (Some(level), Some(cpus)) if level == "core" || level == "hwthread" => {
                Some(format!("{level}:{cpus}"))
            }
            (None, Some(cpus)) => Some(format!("{unit}:{cpus}")),
            (given, _) => given.or(self.implied),
        };
        let spread =
            self.spread.map(|it| if self.fills && !it.contains([':', '=']) { it + "=even" } else { it });
        let flags =
            [("bind-to", bind_to.filter(|_| !self.is_forbidden)), ("spread", spread), ("max-ppn", max_ppn)];
        flags.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

fn count(text: &str) -> Result<u16> {
    text.trim().parse().ok().filter(|&count| count > 0).with_context(|| format!("{text:?} is not a count"))
}

fn bind(request: &mut Request, binding: &str) -> Result<()> {
    binding.parse::<Binding>().map_err(Error::msg)?;
    request.mapping.bind_to = Some(binding.into());
    Ok(())
}

pub fn bind_to(request: &mut Request, values: &[OsString]) -> Result<()> {
    let policy = text(values).to_ascii_lowercase();
    if policy.contains('=') {
        return intel_binding(request, &policy);
    }
    let mut parts: Vec<_> = policy.split(':').collect();
    if parts.contains(&"report") {
        request.add(Scope::Job, "report-bindings", None);
    }
    parts.retain(|part| {
        !["overload-allowed", "overload", "no-overload", "if-supported", "report"].contains(part)
    });
    match parts[..] {
        [] | [""] => Ok(()),
        ["cpu-list" | "cpulist", "ordered"] => bind(request, "core"),
        ["cpu-list" | "cpulist"] | ["node"] => bind(request, "machine"),
        _ => bind(request, &parts.join(":")),
    }
}

/// Open MPI binds to what it maps by.
pub fn map_and_bind(request: &mut Request, values: &[OsString]) -> Result<()> {
    map(request, &text(values), true)
}

/// Hydra does not.
pub fn map_only(request: &mut Request, values: &[OsString]) -> Result<()> {
    map(request, &text(values), false)
}

fn map(request: &mut Request, policy: &str, binds: bool) -> Result<()> {
    let (mut words, mut file) = (Vec::new(), None);
    for part in policy.split(':') {
        let (key, value) = part.split_once('=').unwrap_or((part, ""));
        match &*key.to_ascii_lowercase() {
            "" | "inherit" | "noinherit" | "corecpus" => {}
            "oversubscribe" => request.mapping.oversubscribes = true,
            "span" => request.mapping.spans = true,
            "nooversubscribe" => request.add(Scope::Job, "no-oversubscribe", None),
            "nolocal" => request.add(Scope::Job, "skip-local", None),
            "hwtcpus" => request.mapping.counts_threads = true,
            "pe" => request.mapping.cpus_per_rank = Some(count(value)?),
            "pe-list" => request.set("cores", value),
            "ordered" => request.mapping.implied = Some("core".into()),
            "file" => file = Some(value),
            _ => words.push(part.to_ascii_lowercase()),
        }
    }
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["none"] => {}
        ["slot" | "block"] => request.set("map-by", "block"),
        ["node" | "cyclic" | "round-robin"] => request.set("map-by", "round-robin"),
        ["core" | "hwthread"] if binds => request.set("map-by", "block"),
        ["seq"] => {
            file.into_iter().for_each(|file| request.set("hostfile", file));
            request.add(Scope::Job, "in-order", None);
        }
        ["rankfile"] => request.set("rankfile", file.context("write rankfile:file=FILE")?),
        ["ppr", ranks, part] => per_part(request, count(ranks)?, part)?,
        [part] | [part, _] if Level::named(part).is_some() => {
            let spread = words.join(":");
            spread.parse::<Spread>().map_err(Error::msg)?;
            request.mapping.implied = binds.then(|| part.into());
            request.mapping.spread = Some(spread);
        }
        _ => bail!("lull cannot map by {policy:?}; see its --map-by, --ppn, --spread and --rankfile"),
    }
    Ok(())
}

/// The other hosts are taken to have as many such parts as this one.
fn per_part(request: &mut Request, ranks: u16, part: &str) -> Result<()> {
    if part == "node" {
        request.set("ppn", ranks.to_string());
        return Ok(());
    }
    let level =
        Level::named(part).with_context(|| format!("{part:?} is no part of a host, such as socket"))?;
    request.set("ppn", (usize::from(ranks) * Layout::allowed()?.parts(level).len()).to_string());
    (request.mapping.spread, request.mapping.implied) = (Some(format!("{part}={ranks}")), Some(part.into()));
    Ok(())
}

pub fn ppr(request: &mut Request, values: &[OsString]) -> Result<()> {
    map(request, &format!("ppr:{}", text(values)), true)
}

pub fn per_socket(request: &mut Request, values: &[OsString]) -> Result<()> {
    per_part(request, count(&text(values))?, "socket")
}

pub fn by_socket(request: &mut Request, _: &[OsString]) -> Result<()> {
    map(request, "socket", true)
}

pub fn to_core(request: &mut Request, _: &[OsString]) -> Result<()> {
    bind(request, "core")
}

pub fn to_socket(request: &mut Request, _: &[OsString]) -> Result<()> {
    bind(request, "socket")
}

pub fn rank_by(request: &mut Request, values: &[OsString]) -> Result<()> {
    let policy = text(values).to_ascii_lowercase();
    match policy.split(':').next().unwrap_or_default() {
        "slot" => request.mapping.ranks_by_slot = true,
        "node" => request.set("map-by", "round-robin"),
        "core" | "hwthread" | "fill" => request.mapping.fills = true,
        part if Level::named(part).is_some() && !policy.contains(':') => {
            request.mapping.spread = Some(part.into())
        }
        _ => bail!("lull cannot rank by {policy:?}; see its --map-by, --spread and --rankfile"),
    }
    Ok(())
}

pub fn oversubscribe(request: &mut Request, _: &[OsString]) -> Result<()> {
    request.mapping.oversubscribes = true;
    Ok(())
}

/// Open MPI's `rmaps`. Its other mappers take their orders from other parameters.
pub fn mapper(request: &mut Request, values: &[OsString]) -> Result<()> {
    if text(values) == "seq" { map(request, "seq", true) } else { Ok(()) }
}

pub fn cpus_per_rank(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.mapping.cpus_per_rank = Some(count(&text(values))?);
    Ok(())
}

pub fn count_threads(request: &mut Request, _: &[OsString]) -> Result<()> {
    request.mapping.counts_threads = true;
    Ok(())
}

pub fn memory_policy(_: &mut Request, values: &[OsString]) -> Result<()> {
    let is_default = ["none", "firsttouch"].contains(&&*text(values));
    ensure!(is_default, "lull leaves memory where it is first touched; put numactl before the program");
    Ok(())
}

/// Intel's `-binding "domain=omp;order=scatter"`.
fn intel_binding(request: &mut Request, policy: &str) -> Result<()> {
    for (key, value) in policy.split(';').filter_map(|item| item.split_once('=')) {
        let values = [value.trim().into()];
        match key.trim() {
            "pin" => pin(request, &values)?,
            "cell" => pin_cell(request, &values)?,
            "map" => pin_list(request, &values)?,
            "domain" => pin_domain(request, &values)?,
            "order" => pin_order(request, &values)?,
            _ => bail!("lull cannot bind by {key:?}; see its --bind-to and --spread"),
        }
    }
    Ok(())
}

pub fn pin(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.mapping.is_forbidden = !is_true(&values[0]);
    request.mapping.implied.get_or_insert_with(|| "even".into());
    Ok(())
}

pub fn pin_cell(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.mapping.implied = Some(if text(values) == "unit" { "hwthread" } else { "core" }.into());
    Ok(())
}

pub fn pin_list(request: &mut Request, values: &[OsString]) -> Result<()> {
    let list = text(values).to_ascii_lowercase();
    let (set, mut detail) = list.split_once(':').unwrap_or((&list, ""));
    if ["scatter", "bunch", "spread"].contains(&set) {
        detail = set;
    }
    if !detail.is_empty() {
        pin_order(request, &[detail.trim_start_matches("map=").into()])?;
    }
    match set {
        "all" => bind(request, "hwthread"),
        "allcores" | "" | "scatter" | "bunch" | "spread" => bind(request, "core:1"),
        "allsocks" | "allsockets" => bind(request, "socket"),
        _ => {
            let cpus = lull_core::layout::parse_list(set)
                .context("lull cannot read that list; see its --bind-to")?;
            let cpus = cpus.into_iter().flatten().take(lull_core::MAX_HOST_RANKS).map(|cpu| cpu.to_string());
            bind(request, &format!("user:{}", cpus.collect::<Vec<_>>().join(",")))
        }
    }
}

pub fn pin_domain(request: &mut Request, values: &[OsString]) -> Result<()> {
    let domain = text(values).to_ascii_lowercase();
    if let Some(masks) = domain.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let sets = masks.split(',').map(cpus_of_mask).collect::<Option<Vec<_>>>();
        return bind(request, &format!("user:{}", sets.context("a mask is not hexadecimal")?.join(",")));
    }
    let (size, layout) = domain.split_once(':').unwrap_or((&domain, "compact"));
    ensure!(layout == "compact", "lull gives a rank only neighbouring CPUs; see its --bind-to");
    let threads = request.variable("OMP_NUM_THREADS").or(request.threads.clone());
    // Nested regions make it a list.
    let threads = threads.map(|it| it.to_string_lossy().split(',').next().unwrap_or_default().to_owned());
    match (size, threads) {
        ("auto", _) => bind(request, "even"),
        ("node", _) | ("omp", None) => bind(request, "machine"),
        ("omp", Some(threads)) => bind(request, &format!("hwthread:{threads}")),
        (size, _) if count(size).is_ok() => bind(request, &format!("hwthread:{size}")),
        (part, _) => bind(request, &format!("{part}:1")),
    }
}

/// From `0x15` to `0+2+4`.
fn cpus_of_mask(mask: &str) -> Option<String> {
    let digits = mask.trim().trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
    let bits = digits
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1));
    Some(
        bits.enumerate()
            .filter(|&(_, bit)| bit == 1)
            .map(|(cpu, _)| cpu.to_string())
            .collect::<Vec<_>>()
            .join("+"),
    )
}

pub fn pin_order(request: &mut Request, values: &[OsString]) -> Result<()> {
    request.mapping.spread = match &*text(values).to_ascii_lowercase() {
        "compact" | "range" => None,
        "scatter" => Some("socket".into()),
        "bunch" | "spread" => Some("socket=even".into()),
        other => bail!("lull cannot order ranks by {other:?}; see its --spread"),
    };
    request.mapping.implied.get_or_insert_with(|| "even".into());
    Ok(())
}
