//! Group handles.

use std::fmt::Display;
use std::sync::LazyLock;

use crate::prelude::*;

/// Each group, and the session that it derives from or `MPI_SESSION_NULL`.
static GROUPS: Table<(Group, MPI_Session)> = Table::new(Class::Group);
static EMPTY: LazyLock<Group> = LazyLock::new(Group::default);

impl Kind for Group {
    type Small = MPI_Group;
    type Large = MPI_Group;
    type Value = &'static Self;
    const IS_HANDLE: bool = true;

    #[inline]
    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        if raw == MPI_GROUP_EMPTY.into() {
            return Ok(&EMPTY);
        }
        GROUPS.get(raw).map(|entry| &entry.0).ok_or_else(|| GROUPS.refuse(raw, name, MPI_GROUP_NULL.into()))
    }
}

impl Emit for Group {
    type Given = Self;

    fn emit(group: Self) -> Result<i64> {
        insert(group, MPI_SESSION_NULL.get()).map(i64::from)
    }
}

#[inline]
fn insert(group: Group, session: MPI_Session) -> Result<MPI_Group> {
    if group.size() == 0 { Ok(MPI_GROUP_EMPTY.get()) } else { GROUPS.insert((group, session)) }
}

impl In<Group> {
    /// The session that it derives from, or `MPI_SESSION_NULL`.
    #[inline]
    pub fn session(self) -> MPI_Session {
        GROUPS.get(self.raw()).map_or(MPI_SESSION_NULL.get(), |entry| entry.1)
    }
}

impl Out<Group> {
    /// Gives out a group that derives from `session`.
    #[inline]
    pub fn set_in(self, session: MPI_Session, group: Group) -> Result<()> {
        self.set_raw(insert(group, session)?)
    }

    /// `MPI_GROUP_EMPTY` may be freed, since any constructor may have given it.
    #[inline]
    pub fn free(self) -> Result<()> {
        self.get()?;
        // SAFETY: the program frees it, so no other call is using it.
        unsafe { GROUPS.remove(self.input().raw()) };
        self.set_raw(MPI_GROUP_NULL)
    }
}
