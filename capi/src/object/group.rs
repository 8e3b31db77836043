//! Group handles.

use std::fmt::Display;
use std::sync::LazyLock;

use crate::prelude::*;

static GROUPS: Table<Group> = Table::new(Class::Group);
static EMPTY: LazyLock<Group> = LazyLock::new(Group::default);

impl Kind for Group {
    type Small = MPI_Group;
    type Large = MPI_Group;
    type Value = &'static Self;

    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        if raw == MPI_GROUP_EMPTY.into() {
            return Ok(&EMPTY);
        }
        GROUPS.get(raw).ok_or_else(|| GROUPS.refuse(raw, name, MPI_GROUP_NULL.into()))
    }
}

impl Emit for Group {
    type Given = Self;

    fn emit(group: Self) -> Result<i64> {
        Ok(if group.size() == 0 { MPI_GROUP_EMPTY } else { GROUPS.insert(group)? }.into())
    }
}

impl Out<Group> {
    /// `MPI_GROUP_EMPTY` may be freed, since any constructor may have given it.
    pub fn free(self) -> Result<()> {
        self.get()?;
        GROUPS.remove(self.input().raw());
        self.set_raw(MPI_GROUP_NULL)
    }
}
