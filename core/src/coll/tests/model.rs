//! What each collective should do, worked out serially.

use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::array::{Array, Layout};
use super::network::{self, Cost, Group};
use crate::coll::selection::Forced;
use crate::coll::{CollArgs, NodeMap, OwnedBlocks, OwnedReduction, Root};
use crate::datatype::{Constructor, Datatype};
use crate::op::{Builtin, Op};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hosts {
    One,
    Crowded,
    Blocks(usize),
    RoundRobin(usize),
    Random(usize),
}

/// One call on all ranks.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// The names in the selection table.
    pub collective: &'static str,
    pub algorithm: Option<&'static str>,
    /// The sizes of the groups. The second is 0 for an intra-communicator.
    pub ranks: [usize; 2],
    pub hosts: Hosts,
    /// The process that is the root.
    pub root: usize,
    /// The elements in a block, or the most of them if blocks vary.
    pub count: usize,
    /// The `v` form; for a scan, the exclusive one.
    pub varied: bool,
    pub in_place: bool,
    pub commutative: bool,
    /// Whether datatypes are derived and, outside reductions, differ between ranks.
    pub derived: bool,
    /// That of the areas, if there are any.
    pub reach: Option<usize>,
    pub seed: u64,
}

/// One process's call, and the memory that it refers to.
type Part = (CollArgs, [Array; 2]);

fn mix(values: [usize; 3]) -> u64 {
    values
        .iter()
        .fold(1, |hash, &value| (hash ^ value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29))
}

/// Composes two maps x → a·x + b, which is associative but does not commute.
fn compose(first: u64, second: u64) -> u64 {
    let ([a, b], [c, d]) =
        ([first as u32 | 1, (first >> 32) as u32], [second as u32 | 1, (second >> 32) as u32]);
    u64::from(a.wrapping_mul(c)) | u64::from(b.wrapping_mul(c).wrapping_add(d)) << 32
}

fn composition() -> Op {
    Op::user(false, usize::MAX, |input, inout, count, datatype| {
        for index in 0..count as isize {
            let offset = datatype.true_lb() + index * datatype.extent();
            let (left, right) =
                (input.wrapping_offset(offset).cast::<u64>(), inout.wrapping_offset(offset).cast());
            // SAFETY: both arrays hold `count` aligned words at these offsets.
            unsafe { *right = compose(*left, *right) };
        }
    })
}

impl Case {
    pub fn new(collective: &'static str, algorithm: Option<&'static str>, ranks: usize) -> Self {
        let (varied, in_place, derived) = (false, false, false);
        let (ranks, hosts) = ([ranks, 0], Hosts::One);
        Self {
            collective,
            algorithm,
            ranks,
            hosts,
            root: 0,
            count: 1,
            varied,
            in_place,
            commutative: true,
            derived,
            reach: None,
            seed: 0,
        }
    }

    /// The same call with its other choices made at random.
    pub fn shuffled(self, random: &mut SmallRng) -> Self {
        let hosts = random.random_range(2..6);
        let mut layouts = vec![Hosts::Blocks(hosts), Hosts::RoundRobin(hosts), Hosts::Random(hosts)];
        if self.algorithm != Some("hierarchical") {
            layouts.extend([Hosts::One, Hosts::Crowded]);
        }
        Self {
            hosts: layouts[random.random_range(0..layouts.len())],
            root: random.random_range(0..self.processes()),
            varied: random.random_bool(0.4),
            in_place: !self.is_inter() && random.random(),
            commutative: random.random(),
            derived: random.random(),
            seed: random.random(),
            ..self
        }
    }

    pub fn groups(&self) -> Vec<Group> {
        let forced = self.algorithm.map_or(String::new(), |name| format!("{}={name}", self.collective));
        let host = |rank: usize| match self.hosts {
            Hosts::One | Hosts::Crowded => 0,
            Hosts::Blocks(width) => rank / width,
            Hosts::RoundRobin(hosts) => rank % hosts,
            Hosts::Random(hosts) => mix([rank, self.seed as usize, 0]) as usize % hosts,
        };
        let group = |(first, size): (usize, usize)| {
            let hosts: Vec<_> = (0..size).map(|rank| host(rank) as u32).collect();
            let mut node_map = NodeMap::new(&hosts, self.hosts == Hosts::Crowded || self.seed % 4 == 3);
            node_map.forced = Forced::parse(&forced).unwrap();
            Group { first, size, node_map, reach: self.reach }
        };
        [(0, self.ranks[0]), (self.ranks[0], self.ranks[1])]
            .into_iter()
            .filter(|&(_, size)| size > 0)
            .map(group)
            .collect()
    }

    /// Runs the call, and checks every word of every rank's memory.
    pub fn check(&self) -> Cost {
        let parts = self.parts();
        let calls: Vec<_> = parts.iter().map(|(call, _)| Some(call.clone())).collect();
        // SAFETY: `parts` holds the memory.
        let run = unsafe { network::run(&self.groups(), &calls, &mut SmallRng::seed_from_u64(self.seed)) };
        for (process, (result, (_, arrays))) in run.results.iter().zip(&parts).enumerate() {
            assert!(matches!(result, Some(Ok(()))), "process {process} ends with {result:?} in {self:?}");
            let wrong = arrays.each_ref().map(Array::first_wrong);
            assert_eq!(
                wrong, [None; 2],
                "wrong words in the input and output of process {process} in {self:?}"
            );
        }
        run.cost
    }

    pub fn parts(&self) -> Vec<Part> {
        match self.collective {
            "reduce" | "allreduce" | "reduce_scatter" | "scan" => self.reductions(),
            _ => (0..self.processes()).map(|process| self.movement(process)).collect(),
        }
    }

    fn processes(&self) -> usize {
        self.ranks[0] + self.ranks[1]
    }

    fn is_inter(&self) -> bool {
        self.ranks[1] > 0
    }

    fn group_of(&self, process: usize) -> Range<usize> {
        if process < self.ranks[0] { 0..self.ranks[0] } else { self.ranks[0]..self.processes() }
    }

    fn partners_of(&self, process: usize) -> Range<usize> {
        self.group_of(if self.is_inter() && process < self.ranks[0] { self.ranks[0] } else { 0 })
    }

    fn root_for(&self, process: usize) -> Root {
        match self.partners_of(process) {
            partners if partners.contains(&self.root) => Root::Rank(self.root - partners.start),
            _ if process == self.root => Root::This,
            _ => Root::Sibling,
        }
    }

    fn layout(&self, key: usize) -> Layout {
        if self.derived { Layout::ALL[mix([key, self.seed as usize, 1]) as usize % 3] } else { Layout::Plain }
    }

    /// The number of elements that go from one process to another, and a key to their values.
    fn message(&self, from: usize, to: usize) -> (usize, [usize; 2]) {
        let (size_key, key) = match self.collective {
            "bcast" => return (self.count, [0, 0]),
            "alltoall" if self.in_place => ([from.min(to), from.max(to)], [from, to]),
            "alltoall" | "scatter" => ([from, to], [from, to]),
            _ => ([from, 0], [from, 0]),
        };
        let varied = mix([size_key[0], size_key[1], self.seed as usize]) as usize % (self.count + 1);
        (if self.varied { varied } else { self.count }, key)
    }

    fn movement(&self, me: usize) -> Part {
        let (root, is_root, partners) = (self.root_for(me), me == self.root, self.partners_of(me));
        let only = |process: usize, holds: bool| process..process + usize::from(holds);
        let (with_root, if_root) =
            (only(self.root, matches!(root, Root::Rank(_))), if is_root { partners.clone() } else { 0..0 });
        // Who the blocks of the input go to, and who those of the output come from.
        let (targets, sources) = match self.collective {
            "barrier" => (0..0, 0..0),
            "bcast" => (only(me, is_root), if is_root { 0..0 } else { with_root }),
            "gather" => (with_root, if_root),
            "scatter" => (if_root, with_root),
            "allgather" => (only(me, true), partners),
            _ => (partners.clone(), partners),
        };
        // Varied blocks lie in reverse order, with gaps between them.
        let start = |ranks: &Range<usize>, process: usize| match self.varied {
            true => (ranks.end - 1 - process) * (self.count + 1),
            false => (process - ranks.start) * self.count,
        };
        let mut input = Array::new(self.layout(2 * me), targets.len() * (self.count + 1));
        let mut output = Array::new(self.layout(2 * me + 1), sources.len() * (self.count + 1));
        let values = |from, to| {
            let (count, [a, b]) = self.message(from, to);
            (0..count).map(move |index| (index, mix([a, b, index])))
        };
        let in_place = self.in_place && (is_root || self.collective.starts_with("all"));
        for to in targets.clone() {
            for (index, value) in values(me, to) {
                input.set(start(&targets, to) + index, value);
                if in_place && sources.contains(&to) && self.collective != "scatter" {
                    output.set(start(&sources, to) + index, value);
                }
            }
        }
        for from in sources.clone().filter(|_| !(in_place && self.collective == "scatter")) {
            values(from, me)
                .for_each(|(index, value)| output.expect(start(&sources, from) + index, Some(value)));
        }
        let sent = |to| input.buffer(start(&targets, to), self.message(me, to).0);
        let received = |from| output.buffer(start(&sources, from), self.message(from, me).0);
        let (one_sent, one_received) =
            (targets.clone().next().map(sent), sources.clone().next().map(received));
        let blocks = |array: &Array, listed: &dyn Fn() -> Vec<_>| match self.varied {
            true => OwnedBlocks::Listed(listed()),
            false if self.derived && me % 2 == 1 && array.datatype.extent() > 0 => {
                let whole = Datatype::derive(Constructor::Contiguous {
                    count: self.count,
                    item: array.datatype.clone(),
                });
                OwnedBlocks::Even(array.base, 1, whole.unwrap())
            }
            false => OwnedBlocks::Even(array.base, self.count, array.datatype.clone()),
        };
        let send = blocks(&input, &|| targets.clone().map(sent).collect());
        let receive = blocks(&output, &|| sources.clone().map(received).collect());
        let is_even = !self.varied;
        let call = match self.collective {
            "barrier" => CollArgs::Barrier,
            "bcast" => {
                CollArgs::Broadcast { data: one_sent.or(one_received).unwrap_or(input.buffer(0, 0)), root }
            }
            "gather" => CollArgs::Gather {
                send: one_sent.filter(|_| !in_place),
                receive: is_root.then_some(receive),
                root,
                is_even,
            },
            "scatter" => CollArgs::Scatter {
                send: is_root.then_some(send),
                receive: one_received.filter(|_| !in_place),
                root,
                is_even,
            },
            "allgather" => CollArgs::Allgather { send: one_sent.filter(|_| !in_place), receive },
            "alltoall" => CollArgs::Alltoall { send: (!in_place).then_some(send), receive },
            other => panic!("the model lacks {other}"),
        };
        (call, [input, output])
    }

    /// Where each rank's share of a reduce-scatter starts, and where the last ends. Both groups have one total.
    fn cuts(&self, ranks: usize) -> Vec<usize> {
        let total = self.count * self.ranks[0] * self.ranks[1].max(1);
        let inner = |rank| {
            if self.varied { mix([rank, ranks, 2]) as usize % (total + 1) } else { total / ranks * rank }
        };
        let mut cuts: Vec<_> = (1..ranks).map(inner).chain([0, total]).collect();
        cuts.sort_unstable();
        cuts
    }

    fn reductions(&self) -> Vec<Part> {
        let deals = self.collective == "reduce_scatter";
        let length = if deals { self.cuts(1)[1] } else { self.count };
        let value = |process, index| mix([process, index, 3]);
        let (op, combine): (_, fn(u64, u64) -> u64) = if self.commutative {
            (Builtin::Sum.into(), u64::wrapping_add)
        } else {
            (composition(), compose)
        };
        // For each process, the inputs of its group combined up to its own.
        let mut prefixes: Vec<Vec<u64>> = Vec::new();
        for process in 0..self.processes() {
            let before = prefixes.last().filter(|_| process != self.group_of(process).start);
            let prefix = |index| {
                before.map_or(value(process, index), |sums| combine(sums[index], value(process, index)))
            };
            prefixes.push((0..length).map(prefix).collect());
        }
        let part = |me: usize| {
            let (group, root) = (self.group_of(me), self.root_for(me));
            let cuts = if deals { self.cuts(group.len()) } else { Vec::new() };
            let total = &prefixes[self.partners_of(me).end - 1][..];
            let result = match self.collective {
                "reduce" if me != self.root => &[],
                "reduce_scatter" => &total[cuts[me - group.start]..cuts[me - group.start + 1]],
                "scan" if self.varied => me.checked_sub(1).map_or(&[][..], |before| &prefixes[before]),
                "scan" => &prefixes[me],
                _ => total,
            };
            let in_place = self.in_place && (self.collective != "reduce" || me == self.root);
            let (mut input, mut output) =
                (Array::new(self.layout(0), length), Array::new(self.layout(0), result.len()));
            (0..length).for_each(|index| input.set(index, value(me, index)));
            let target = if in_place { &mut input } else { &mut output };
            result.iter().enumerate().for_each(|(index, &sum)| target.expect(index, Some(sum)));
            let (output_base, count) = (target.base, if deals { length / group.len() } else { length });
            let job = OwnedReduction {
                input: input.base,
                output: output_base,
                count,
                op: op.bind(&input.datatype).unwrap(),
            };
            let call = match self.collective {
                "reduce" => CollArgs::Reduce { job: (root != Root::Sibling).then_some(job), root },
                "allreduce" => CollArgs::Allreduce(job),
                "scan" if self.varied => CollArgs::Exscan(job),
                "scan" => CollArgs::Scan(job),
                _ => {
                    let counts = self.varied.then(|| cuts.windows(2).map(|cut| cut[1] - cut[0]).collect());
                    CollArgs::ReduceScatter { job, counts }
                }
            };
            (call, [input, output])
        };
        (0..self.processes()).map(part).collect()
    }
}
