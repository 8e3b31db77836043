//! What a rank sees of a file, and how its data is represented there.

use lull_mpi::raw::Datatype;
use lull_mpi::{Result, fail};

use super::tiling::Tiling;

/// How data is written in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// As it is in memory.
    Native,
    /// As the library chooses, which is as it is in memory.
    Internal,
    /// Big-endian, with the same sizes on every machine.
    External32,
}

impl Representation {
    /// The representation that MPI calls so.
    pub fn named(name: &str) -> Result<Self> {
        let all = [Self::Native, Self::Internal, Self::External32];
        match all.into_iter().find(|it| it.name().eq_ignore_ascii_case(name)) {
            Some(found) => Ok(found),
            None => {
                fail!(UnsupportedDatarep, "datarep is {name:?}, but must be native, internal or external32")
            }
        }
    }

    /// MPI's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
        }
    }

    /// The layout that a datatype has in the file.
    pub fn layout(self, datatype: &Datatype) -> Result<Datatype> {
        if self == Self::External32 { datatype.in_external_file() } else { Ok(datatype.clone()) }
    }

    /// The bytes that one item takes in the file.
    pub(super) fn size(self, datatype: &Datatype) -> usize {
        if self == Self::External32 { datatype.external_size() } else { datatype.size() }
    }
}

/// The arguments of `MPI_File_set_view`.
#[derive(Clone)]
pub struct View {
    /// The byte of the file at which the view starts.
    pub displacement: i64,
    /// The unit of offsets and file pointers.
    pub etype: Datatype,
    /// The pattern that repeats.
    pub filetype: Datatype,
    /// How data is written.
    pub representation: Representation,
}

impl View {
    /// The whole file, as bytes.
    pub const BYTES: Self = Self {
        displacement: 0,
        etype: Datatype::BYTE,
        filetype: Datatype::BYTE,
        representation: Representation::Native,
    };

    /// The bytes that an etype takes in the file.
    pub(super) fn unit(&self) -> usize {
        self.representation.size(&self.etype)
    }

    /// Checks the view, for a file that is writable or not.
    pub(super) fn tiling(&self, is_writable: bool) -> Result<Tiling> {
        let Ok(displacement) = u64::try_from(self.displacement) else {
            fail!(Arg, "the view's displacement is {}, but must be 0 or more", self.displacement);
        };
        let (unit, size) = (self.unit(), self.representation.size(&self.filetype));
        if unit == 0 || !size.is_multiple_of(unit) {
            fail!(Type, "the filetype has {size} bytes, which is not a whole number of etypes of {unit}");
        }
        let checked = |datatype, name| {
            let tiling = Tiling::new(displacement, self.representation.layout(datatype)?, name)?;
            if is_writable && tiling.has_overlap {
                fail!(Io, "the {name} covers some bytes twice, which only a file opened read-only allows");
            }
            Ok(tiling)
        };
        checked(&self.etype, "etype")?;
        checked(&self.filetype, "filetype")
    }
}
