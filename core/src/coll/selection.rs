//! The list of algorithms, and when each one is used. It drives selection, overrides and the tests.

#![forbid(unsafe_code)]

use std::sync::OnceLock;

use crate::{Result, fail};

pub(super) const KIB: usize = 1 << 10;
pub(super) const MIB: usize = 1 << 20;

/// What selection may look at. Every rank of a call must arrive at the same values.
#[derive(Clone, Copy)]
pub(super) struct SelectionKey {
    pub ranks: usize,
    /// The payload: one rank's block for gather, scatter and alltoall, and otherwise all of it.
    pub bytes: usize,
    /// Whether the ranks share a host whose cores they outnumber.
    pub crowded: bool,
    /// Whether the ranks span hosts.
    pub networked: bool,
    /// Whether they have a collective area, on which the steps to and from one root need no messages.
    pub has_area: bool,
    /// The most ranks on one host, where there is a hierarchy.
    pub widest: usize,
    /// Whether each host holds consecutive ranks.
    pub consecutive: bool,
    /// Whether operands may be combined out of rank order.
    pub commutative: bool,
    /// Whether every order of combination gives the same bits. Only then may a row choose an algorithm that departs
    /// from [`super::order`].
    pub exact: bool,
}

/// The algorithms of one collective, other than its hierarchical one.
pub(super) trait Algorithm: Sized {
    /// The first algorithm that suits the call, unless the user has forced another that can serve it.
    fn choose(key: &SelectionKey, forced: &Forced) -> Self;

    /// Whether the call should go through one leader on each host.
    fn is_hierarchical(key: &SelectionKey, forced: &Forced) -> bool;
}

const HIERARCHICAL: &str = "hierarchical";

/// A row reads `Variant = "name" [, needs CONDITION] => CONDITION;`, and the first row that holds is used.
/// Forcing an algorithm overrules the condition after the arrow, but never the one after `needs`.
macro_rules! algorithms {
    (|$key:ident| $(
        $collective:ident = $title:literal $(, hierarchical $(needs $leaders_can:expr)? => $leaders_suit:expr)?, {
            $($variant:ident = $name:literal $(, needs $can:expr)? => $suits:expr;)*
        } else $last:ident = $last_name:literal;
    )*) => {
        enum Row { $($collective),* }

        /// Each collective's name, with the names of its algorithms.
        pub const ALGORITHMS: &[(&str, &[&str])] = &[
            $(($title, &[$($name,)* $last_name, $(algorithms!(@name $leaders_suit))?])),*
        ];

        $(
            #[derive(Clone, Copy, PartialEq)]
            pub(super) enum $collective { $($variant,)* $last }

            #[allow(unused_variables, reason = "some rows hold for every call")]
            impl Algorithm for $collective {
                #[inline]
                fn choose($key: &SelectionKey, forced: &Forced) -> Self {
                    if let Some(name) = forced.name(Row::$collective) {
                        $(if name == $name $(&& $can)? { return Self::$variant; })*
                        if name == $last_name { return Self::$last; }
                    }
                    $(if $($can &&)? $suits { return Self::$variant; })*
                    Self::$last
                }

                fn is_hierarchical($key: &SelectionKey, forced: &Forced) -> bool {
                    let name = forced.name(Row::$collective);
                    $(if $($leaders_can &&)? name.map_or($leaders_suit, |name| name == HIERARCHICAL) {
                        return true;
                    })?
                    false
                }
            }
        )*
    };
    (@name $unused:expr) => { HIERARCHICAL };
}

/// Up to this many crowded ranks all send to all; more go through one root.
const FEW: usize = 4;

/// Up to this many crowded ranks exchange blocks directly. Beyond that, a message for each pair costs more than rounds.
const MANY: usize = 32;

/// Whether an allreduce is so large that halving's two extra rounds cost more than a message to each rank.
fn is_worth_sharing_out(key: &SelectionKey) -> bool {
    let least_share = match key {
        SelectionKey { crowded: true, .. } => 4 * KIB,
        SelectionKey { networked: true, .. } => 128 * KIB,
        _ => 16 * KIB,
    };
    !key.ranks.is_power_of_two() && key.bytes >= least_share * key.ranks
}

algorithms! { |key|
    Barrier = "barrier", hierarchical => true, {
        Flat = "flat" => !key.has_area && key.crowded && key.ranks <= FEW;
        Root = "root" => key.has_area || key.crowded;
    } else Dissemination = "dissemination";

    Broadcast = "bcast", hierarchical => true, {
        Linear = "linear" => key.has_area || key.crowded;
        ScatterRing = "scatter_ring" => key.ranks > 4 && key.bytes >= (32 * KIB * key.ranks).max(512 * KIB);
    } else Binomial = "binomial";

    Gather = "gather", hierarchical => key.bytes * key.ranks <= MIB && key.bytes <= 4 * KIB, {
        Binomial = "binomial" => !key.has_area && !key.crowded && key.ranks > 8 && key.bytes <= KIB;
    } else Linear = "linear";

    Scatter = "scatter", hierarchical => key.bytes * key.ranks <= MIB && key.bytes <= 4 * KIB, {
        Binomial = "binomial" => !key.crowded && key.ranks > 8 && key.bytes <= KIB
            && !(key.has_area && key.bytes * key.ranks <= 32 * KIB);
    } else Linear = "linear";

    Allgather = "allgather", hierarchical => key.bytes <= 2 * MIB, {
        Root = "root" => key.has_area && key.bytes <= if key.crowded { 2 * MIB } else { 64 * KIB }
            || key.crowded && key.ranks > FEW && key.bytes <= (128 * key.ranks).max(8 * KIB);
        Flat = "flat" => key.ranks <= if key.crowded { MANY } else { 4 };
        Bruck = "bruck" => key.bytes <= (4 * KIB * key.ranks).min(2 * MIB);
    } else Ring = "ring";

    Alltoall = "alltoall", hierarchical => key.bytes <= KIB && key.bytes * key.ranks * key.widest <= MIB, {
        Bruck = "bruck" => key.ranks > if key.crowded { MANY } else { 16 } && key.bytes <= 256;
    } else Flat = "flat";

    Reduce = "reduce", hierarchical needs key.commutative || key.consecutive => true, {
        Linear = "linear" => key.crowded && key.bytes <= 16 * KIB;
        Direct = "direct" => (3..=32).contains(&key.ranks) && key.bytes >= 32 * KIB * key.ranks;
    } else Binomial = "binomial";

    Allreduce = "allreduce", hierarchical needs key.commutative || key.consecutive => true, {
        Doubling = "doubling" => !key.has_area
            && (key.ranks <= 2 && key.bytes <= 64 * KIB || !key.crowded && key.bytes <= 16 * KIB);
        Flat = "flat" => !key.has_area && key.crowded && key.ranks <= FEW && key.bytes <= 8 * KIB;
        Root = "root" => key.has_area || key.crowded && key.bytes <= 16 * KIB;
        Ring = "ring", needs key.commutative => key.exact && !key.crowded && is_worth_sharing_out(key);
        Direct = "direct" => key.ranks <= 64 && is_worth_sharing_out(key);
    } else Halving = "halving";

    ReduceScatter = "reduce_scatter", {
        Root = "root" => key.ranks > 4 && key.bytes <= 256 * key.ranks;
        Ring = "ring", needs key.commutative => key.exact && !key.crowded && key.ranks > 32;
    } else Direct = "direct";

    Scan = "scan", {
        Chain = "chain" => key.ranks <= 3 || key.exact && (key.crowded || key.bytes >= 128 * KIB * key.ranks);
        Tree = "tree" => key.crowded || key.bytes >= 64 * KIB;
    } else Doubling = "doubling";
}

/// For each collective, the position in [`ALGORITHMS`] of the algorithm that the user asked for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Forced([Option<u8>; ALGORITHMS.len()]);

static BY_USER: OnceLock<Forced> = OnceLock::new();

/// Reads a list such as `allreduce=ring,bcast=binomial`, which then holds for every later [`NodeMap`].
///
/// Every rank must give the same list. Only the first call in a process has an effect.
///
/// [`NodeMap`]: super::NodeMap
pub fn force_algorithms(list: &str) -> Result<()> {
    let forced = Forced::parse(list)?;
    BY_USER.get_or_init(|| forced);
    Ok(())
}

impl Forced {
    pub fn by_user() -> Self {
        BY_USER.get().copied().unwrap_or_default()
    }

    pub fn parse(list: &str) -> Result<Self> {
        let mut forced = Self::default();
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let Some((title, name)) = item.split_once('=').map(|(title, name)| (title.trim(), name.trim()))
            else {
                fail!(Arg, "`{item}` should name a collective and an algorithm, as in `allreduce=ring`");
            };
            let Some(row) = ALGORITHMS.iter().position(|(known, _)| known.eq_ignore_ascii_case(title)) else {
                let known: Vec<_> = ALGORITHMS.iter().map(|(known, _)| *known).collect();
                fail!(Arg, "`{title}` is not a collective with a choice of algorithms: {}", known.join(", "));
            };
            let names = ALGORITHMS[row].1;
            let Some(position) = names.iter().position(|known| known.eq_ignore_ascii_case(name)) else {
                fail!(Arg, "{title} has no algorithm `{name}`; it has {}", names.join(", "));
            };
            forced.0[row] = Some(position as u8);
        }
        Ok(forced)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0 == Self::default().0
    }

    #[inline]
    fn name(&self, row: Row) -> Option<&'static str> {
        let row = row as usize;
        self.0[row].map(|position| ALGORITHMS[row].1[usize::from(position)])
    }
}
