//! The flags of `lull run`, gathered in whatever order they come.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::Environment;
use super::mapping::Mapping;

/// The flags that each program has for itself.
pub const OF_A_PROGRAM: [&str; 12] = [
    "ranks", "example", "bin", "package", "features", "env", "pass-env", "unset", "wdir", "path", "on",
    "on-file",
];
/// Flags whose own variable outranks the variables of other launchers.
const OWN_VARIABLES: [(&str, &str); 4] = [
    ("rsh", "LULL_RSH"),
    ("iface", "LULL_IFACE"),
    ("port-range", "LULL_PORT_RANGE"),
    ("timeout", "MPIEXEC_TIMEOUT"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Job,
    /// The program whose flags are being read.
    Program,
    /// Each program, ahead of its own flags.
    EachProgram,
}

impl Scope {
    pub fn of(name: &str) -> Self {
        if OF_A_PROGRAM.contains(&name) { Self::Program } else { Self::Job }
    }
}

struct Flag {
    name: String,
    value: Option<OsString>,
}

impl Flag {
    fn names_hosts(&self) -> bool {
        ["hosts", "hostfile"].contains(&&*self.name)
    }

    fn word(&self) -> OsString {
        let name = OsString::from(format!("--{}", self.name));
        self.value.as_ref().map_or(name.clone(), |value| [&*name, value].join(OsStr::new("=")))
    }
}

#[derive(Default)]
pub struct Program {
    flags: Vec<Flag>,
    /// They are the job's, unless other programs name hosts too.
    hosts: Vec<Flag>,
    pub command: Vec<OsString>,
}

#[derive(Default)]
pub struct Request {
    job: Vec<Flag>,
    each_program: Vec<Flag>,
    programs: Vec<Program>,
    pub mapping: Mapping,
    /// From `--mca`.
    pub parameters: Vec<(String, OsString)>,
    /// `OMP_NUM_THREADS`.
    pub threads: Option<OsString>,
    /// The first port and the number of ports, which Open MPI gives apart.
    pub ports: (Option<u16>, Option<u16>),
    /// One that has been named and not yet read.
    pub file_of_programs: Option<OsString>,
    pub is_for_open_mpi: bool,
    /// Whether the hosts come from a file whose counts outrank `I_MPI_PERHOST`.
    pub has_machinefile: bool,
    /// Whether the remote shell is rsh, unless one is named.
    pub wants_rsh: bool,
    pub wants_version: bool,
    pub warnings: Vec<String>,
}

impl Request {
    pub fn new() -> Self {
        Self { programs: vec![Program::default()], ..Self::default() }
    }

    pub fn program(&mut self) -> &mut Program {
        self.programs.last_mut().expect("there is always one")
    }

    pub fn is_at_first_program(&self) -> bool {
        self.programs.len() == 1
    }

    /// Flags that no program follows carry over to the next, as on the first line of a file.
    pub fn end_program(&mut self) {
        let program = self.program();
        if !program.command.is_empty()
            || program.flags.iter().any(|it| ["example", "bin"].contains(&&*it.name))
        {
            self.programs.push(Program::default());
        }
    }

    pub fn add(&mut self, scope: Scope, name: &str, value: Option<OsString>) {
        let flag = Flag { name: name.into(), value };
        if flag.names_hosts() {
            let hosts = &mut self.program().hosts;
            match hosts
                .iter_mut()
                .find(|it| it.name == "hosts" && name == "hosts")
                .and_then(|it| it.value.as_mut())
            {
                Some(list) => list.extend([",".into(), flag.value.unwrap_or_default()]),
                None => hosts.push(flag),
            }
        } else {
            match scope {
                Scope::Job => self.job.push(flag),
                Scope::Program => self.program().flags.push(flag),
                Scope::EachProgram => self.each_program.push(flag),
            }
        }
    }

    /// Adds `--NAME`, `--NAME=TEXT`, or `--NAME={}`, which takes the `values` joined by `=`.
    pub fn add_written(&mut self, scope: Option<Scope>, flag: &str, values: &[OsString]) {
        let (name, text) = flag.split_once('=').map_or((flag, None), |(name, text)| (name, Some(text)));
        let value = text.map(|text| if text == "{}" { values.join(OsStr::new("=")) } else { text.into() });
        let name = name.trim_start_matches('-');
        self.add(scope.unwrap_or_else(|| Scope::of(name)), name, value);
    }

    /// Adds a flag for the job.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.add(Scope::Job, name, Some(value.into()));
    }

    /// The value that the flags give to a variable, for the job or for its only program.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let alone =
            self.programs[1..].iter().all(|it| it.command.is_empty()).then_some(&self.programs[0].flags);
        let flags = self
            .job
            .iter()
            .chain(alone.into_iter().flatten())
            .filter(|it| ["genv", "env"].contains(&&*it.name));
        let mut values = flags
            .filter_map(|it| it.value.as_ref()?.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        values.next_back().map(|value| OsStr::from_bytes(value).into())
    }

    /// Runs `add`, and drops those of its flags for which lull's own variable is set.
    pub fn unless_outranked<T>(&mut self, environment: Environment, add: impl FnOnce(&mut Self) -> T) -> T {
        let (earlier, result) = (self.job.len(), add(self));
        let is_outranked = |flag: &mut Flag| {
            OWN_VARIABLES.iter().any(|(name, own)| *name == flag.name && environment(own).is_some())
        };
        self.job.extract_if(earlier.., is_outranked).for_each(drop);
        result
    }

    /// Takes from `defaults`, which variables gave, whatever no flag has settled.
    pub fn fall_back_on(&mut self, mut defaults: Self, environment: Environment) {
        if let (Some(first), count) = defaults.ports {
            let last = first.saturating_add(count.unwrap_or(u16::MAX).max(1) - 1);
            defaults.unless_outranked(environment, |it| it.set("port-range", format!("{first}-{last}")));
        }
        let has_launcher = self.job.iter().any(|flag| flag.name == "launcher");
        let has_shell = defaults.job.iter().any(|flag| flag.name == "rsh");
        if !has_shell && (self.wants_rsh || (defaults.wants_rsh && !has_launcher)) {
            defaults.unless_outranked(environment, |it| it.set("rsh", "rsh"));
        }
        let has_hosts = self.programs.iter().any(|program| !program.hosts.is_empty());
        if !has_hosts {
            self.programs[0].hosts.extend(defaults.programs[0].hosts.pop());
        }
        let is_settled = |flag: &Flag| {
            (has_hosts && flag.name == "in-order")
                || (self.has_machinefile && flag.name == "ppn")
                || (flag.name == "tag" && self.job.iter().any(|it| it.name == "tag-output"))
        };
        defaults.job.retain(|flag| !is_settled(flag));
        self.job.splice(..0, defaults.job);
        self.each_program.splice(..0, defaults.each_program);
        self.mapping.fall_back_on(defaults.mapping);
    }

    pub fn into_words(mut self) -> Vec<Vec<OsString>> {
        if self.programs.len() > 1 && self.program().command.is_empty() && self.program().flags.is_empty() {
            let last = self.programs.pop().into_iter().flat_map(|program| program.hosts);
            self.programs[0].hosts.extend(last);
        }
        let given =
            self.job.iter().rfind(|flag| flag.name == "map-by").and_then(|flag| flag.value.as_deref());
        if let Some(order) = self.mapping.order(given) {
            self.set("map-by", order);
        }
        for (name, value) in std::mem::take(&mut self.mapping).into_flags() {
            self.job.insert(0, Flag { name: name.into(), value: Some(value.into()) });
        }
        if self.is_for_open_mpi {
            self.add(Scope::Job, "open-mpi-variables", None);
        }
        let have_own_hosts = self.programs.iter().filter(|program| !program.hosts.is_empty()).count() > 1;
        for Program { flags, hosts, .. } in &mut self.programs {
            for Flag { name, value } in hosts.drain(..) {
                if have_own_hosts {
                    flags.push(Flag { name: if name == "hosts" { "on" } else { "on-file" }.into(), value });
                } else {
                    self.job.push(Flag { name, value });
                }
            }
        }
        let words = |program: Program| {
            let flags = self.each_program.iter().chain(&program.flags).map(Flag::word);
            flags.chain(["--".into()]).chain(program.command).collect::<Vec<_>>()
        };
        let mut sections: Vec<_> = self.programs.into_iter().map(words).collect();
        sections[0]
            .splice(..0, ["lull".into(), "run".into()].into_iter().chain(self.job.iter().map(Flag::word)));
        sections
    }
}
