//! What all ranks must agree on about a collective call.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::op::{Builtin, Operand};

macro_rules! collectives {
    ($($variant:ident = $name:literal,)*) => {
        /// A kind of collective call.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs, reason = "each has its name")]
        #[repr(u8)]
        pub enum Collective {
            $($variant,)*
        }

        const NAMES: &[&str] = &[$($name),*];
    };
}

collectives! {
    Barrier = "barrier",
    Broadcast = "broadcast",
    Gather = "gather",
    Gatherv = "gather of uneven parts",
    Scatter = "scatter",
    Scatterv = "scatter of uneven parts",
    Allgather = "allgather",
    Alltoall = "alltoall",
    Alltoallv = "alltoall of uneven parts",
    Reduce = "reduce",
    Allreduce = "allreduce",
    ReduceScatter = "reduce-scatter",
    Scan = "scan",
    Exscan = "exclusive scan",
    NeighbourAllgather = "neighbour allgather",
    NeighbourAlltoall = "neighbour alltoall",
    Halo = "halo exchange",
    OverlappedHalo = "overlapped halo exchange",
    Persistent = "the making of a persistent collective",
    Dup = "dup",
    Split = "split",
    Merge = "merge",
    Connect = "connect",
    Disconnect = "disconnect",
    Graph = "the making of a graph",
    Window = "the making of a window",
    Fence = "the fence or end of a window",
    File = "a collective file operation",
}

/// The bytes of a broadcast, a reduction or each block, as far as all ranks know them.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Length(u64);

impl Length {
    /// Only each sender and its receiver know it.
    pub const PAIRWISE: Self = Self(u64::MAX);
    const LISTED: u64 = 1 << 63;
    const LOPSIDED: u64 = 1 << 62;

    /// The same for all blocks.
    #[inline(always)]
    pub fn even(bytes: usize) -> Self {
        Self(bytes as u64 % Self::LOPSIDED)
    }

    /// That of a rank whose blocks have so many bytes on each side that it has.
    #[inline(always)]
    pub fn of_sides(sent: Option<usize>, room: Option<usize>) -> Self {
        match (sent, room) {
            (Some(sent), Some(room)) if sent != room => Self(Self::even(sent).0 | Self::LOPSIDED),
            _ => Self::even(sent.or(room).unwrap_or(0)),
        }
    }

    /// One for each rank, all of which every rank knows.
    #[inline]
    pub fn listed(mut lengths: impl Iterator<Item = usize>) -> Self {
        let first = lengths.next().unwrap_or(0);
        let (is_even, hash) = lengths.fold((true, first as u64), |(is_even, hash), length| {
            (is_even & (length == first), mix(hash, length as u64))
        });
        if is_even { Self::even(first) } else { Self(hash >> 2 | Self::LISTED) }
    }

    /// Whether a rank disagrees with itself.
    #[inline(always)]
    pub fn is_lopsided(self) -> bool {
        self.0 / Self::LOPSIDED == 1
    }

    /// The bytes, if one number gives them.
    pub(super) fn bytes(self) -> Option<u64> {
        (self.0 < Self::LISTED).then_some(self.0 % Self::LOPSIDED)
    }
}

/// A call's kind and arguments, without its type.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct CallSignature {
    pub(super) collective: u8,
    /// Zero for none, that of a built-in one, or [`USER`].
    pub(super) op: u8,
    pub(super) operand: Operand,
    is_empty: u8,
    /// One more than the root or a halo's width, or zero.
    pub(super) root: u32,
    pub(super) length: Length,
}

const USER: u8 = u8::MAX;

impl From<Collective> for CallSignature {
    #[inline(always)]
    fn from(collective: Collective) -> Self {
        Self { collective: collective as u8, length: Length::PAIRWISE, ..Self::zeroed() }
    }
}

impl CallSignature {
    /// The same with a root, or with a halo's width.
    #[inline(always)]
    pub fn rooted(self, root: usize) -> Self {
        Self { root: (root as u32).wrapping_add(1), ..self }
    }

    pub(super) fn is_for_halos(self) -> bool {
        [Collective::Halo as u8, Collective::OverlappedHalo as u8].contains(&self.collective)
    }

    /// The same with a length.
    #[inline(always)]
    pub fn sized(self, length: Length) -> Self {
        Self { length, is_empty: (length.0 == 0).into(), ..self }
    }

    /// The same with an operation: a built-in one, or else a user's.
    #[inline(always)]
    pub fn reducing(self, op: Option<Builtin>, operand: Operand) -> Self {
        Self { op: op.map_or(USER, |op| op as u8), operand, ..self }
    }

    /// Whether every rank can tell that the call has no data at all.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.is_empty != 0
    }

    /// Its length.
    #[inline(always)]
    pub fn length(self) -> Length {
        self.length
    }

    /// All but the length and the operand. Ranks that differ in this may have taken different ways, and cannot be brought back in step.
    #[inline(always)]
    pub(super) fn shape(self) -> u64 {
        bytemuck::cast::<_, [u64; 2]>(Self { operand: Operand::zeroed(), ..self })[0]
    }

    /// A hash of the call, given one of its shape and of what came before.
    #[inline(always)]
    pub(super) fn digest(self, history: u64) -> u64 {
        mix(history ^ u64::from(bytemuck::cast::<_, u8>(self.operand)), self.length.0)
    }

    /// The call in words, for data of the type with this name.
    pub(super) fn describe(self, type_name: Option<&str>) -> impl fmt::Display {
        let root = self
            .root
            .checked_sub(1)
            .map(|root| format!("{} {root}", if self.is_for_halos() { "width" } else { "root" }));
        let op = (self.op != 0).then(|| match Builtin::from_code(self.op) {
            Some(op) => format!("{op:?}").to_lowercase(),
            None => "a user's operation".into(),
        });
        let length = match self.length.bytes() {
            Some(bytes) if self.length.is_lopsided() => {
                Some(format!("room for other than the {bytes} bytes sent"))
            }
            Some(bytes) => Some(format!("{bytes} bytes")),
            None => (self.length != Length::PAIRWISE).then(|| "a list of counts".into()),
        };
        let data = [length, type_name.map(String::from).or_else(|| self.operand.name())];
        let data = Some(data.into_iter().flatten().collect::<Vec<_>>().join(" of "));
        let arguments: Vec<_> = [root, op, data.filter(|it| !it.is_empty())].into_iter().flatten().collect();
        let name = NAMES.get(usize::from(self.collective)).unwrap_or(&"an unknown collective");
        if arguments.is_empty() { name.to_string() } else { format!("{name} ({})", arguments.join(", ")) }
    }
}

/// A hash of two words: their product, folded.
#[inline(always)]
pub(super) fn mix(first: u64, second: u64) -> u64 {
    let product = u128::from(first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}
