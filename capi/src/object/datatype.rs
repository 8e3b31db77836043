//! Datatype handles.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::Predefined;

use crate::prelude::*;

static DERIVED: Table<TypeObject> = Table::new(Class::Datatype);

const CODES: usize = 128;
#[allow(clippy::forget_non_drop)]
static PREDEFINED: [Datatype; CODES] = {
    let mut table = [const { Datatype::BYTE }; CODES];
    let mut at = 0;
    while at < Predefined::ALL.len() {
        let which = Predefined::ALL[at];
        std::mem::forget(std::mem::replace(&mut table[which as usize], Datatype::predefined(which)));
        at += 1;
    }
    table
};
static PREDEFINED_NAMES_AND_ATTRS: [NameAndAttrs; CODES] = [const { NameAndAttrs::new() }; CODES];

struct TypeObject {
    datatype: Datatype,
    is_committed: AtomicBool,
    name_and_attrs: NameAndAttrs,
    usage: Usage,
}

/// Keeps a datatype's handle, and its attributes, for an operation that shows it to a callback.
pub struct ShownDatatype(MPI_Datatype);

impl ShownDatatype {
    pub fn handle(&self) -> MPI_Datatype {
        self.0
    }
}

impl Drop for ShownDatatype {
    fn drop(&mut self) {
        release(self.0.into());
    }
}

fn release(handle: i64) {
    if let Some(object) = DERIVED.get(handle).filter(|object| object.usage.release()) {
        if !object.name_and_attrs.attributes.is_empty() {
            // The callbacks are one more user, since they may start and finish operations with it.
            object.usage.retain();
            let _no_call_to_fail = showing_handles(|| object.name_and_attrs.attributes.clear(handle));
        }
        // SAFETY: its last user has let go.
        unsafe { DERIVED.remove(handle) };
    }
}

#[inline(always)]
fn derived(raw: i64, name: impl Display) -> Result<&'static TypeObject> {
    DERIVED
        .get(raw)
        .filter(|object| object.usage.is_valid())
        .ok_or_else(|| DERIVED.refuse(raw, name, MPI_DATATYPE_NULL.into()))
}

#[inline(always)]
fn predefined(raw: i64) -> Option<usize> {
    predefined_datatype(raw as MPI_Datatype).map(|which| which as usize)
}

impl Kind for Datatype {
    type Small = MPI_Datatype;
    type Large = MPI_Datatype;
    type Value = &'static Self;
    const IS_HANDLE: bool = true;

    #[inline]
    fn read(raw: i64, name: impl Display) -> Result<&'static Self> {
        predefined(raw).map_or_else(|| Ok(&derived(raw, name)?.datatype), |code| Ok(&PREDEFINED[code]))
    }
}

/// A derived datatype gets a new handle, which is not committed.
impl Emit for Datatype {
    type Given = Self;

    #[inline]
    fn emit(datatype: Self) -> Result<i64> {
        Ok(i64::from(match datatype.as_predefined() {
            Some(which) => datatype_handle(which),
            None => DERIVED.insert_with(|_| TypeObject {
                datatype,
                is_committed: false.into(),
                name_and_attrs: NameAndAttrs::new(),
                usage: Usage::new(),
            })?,
        }))
    }
}

impl In<Datatype> {
    /// The datatype, which must be fit for communication.
    #[inline(always)]
    pub fn committed(self) -> Result<&'static Datatype> {
        match predefined(self.raw()) {
            Some(code) => Ok(&PREDEFINED[code]),
            None => self.committed_derived(),
        }
    }

    fn committed_derived(self) -> Result<&'static Datatype> {
        let object = derived(self.raw(), self.name())?;
        if !object.is_committed.load(Relaxed) {
            fail!(Type, "{} is not committed; call MPI_Type_commit on it first", self.name());
        }
        Ok(&object.datatype)
    }

    /// Keeps the handle of a datatype that has been read.
    pub fn show(self) -> ShownDatatype {
        DERIVED.get(self.raw()).inspect(|object| object.usage.retain());
        ShownDatatype(self.raw() as MPI_Datatype)
    }

    #[inline]
    pub fn commit(self) -> Result<()> {
        if predefined(self.raw()).is_none() {
            derived(self.raw(), self.name())?.is_committed.store(true, Relaxed);
        }
        Ok(())
    }

    #[inline]
    pub fn name_and_attrs(self) -> Result<&'static NameAndAttrs> {
        match predefined(self.raw()) {
            Some(code) => Ok(&PREDEFINED_NAMES_AND_ATTRS[code]),
            None => Ok(&derived(self.raw(), self.name())?.name_and_attrs),
        }
    }
}

impl Out<Datatype> {
    /// Gives out `copy` with the attributes and the committed state of `original`.
    pub fn set_duplicate(self, original: In<Datatype>, copy: Datatype) -> Result<(), Failure> {
        let copy = In::<Datatype>::new(Datatype::emit(copy)?, c"newtype");
        if original.committed().is_ok() {
            copy.commit()?;
        }
        let copied = original.name_and_attrs()?.attributes.copy_to(
            original.raw(),
            &copy.name_and_attrs()?.attributes,
            copy.raw(),
        );
        if copied.is_err() {
            // SAFETY: the handle is never given out.
            unsafe { DERIVED.remove(copy.raw()) };
        }
        self.set_raw(if copied.is_ok() { copy.raw() } else { MPI_DATATYPE_NULL.into() })?;
        copied
    }

    /// Deletes the datatype's attributes and its handle, once no operation may show them.
    #[inline]
    pub fn free(self) -> Result<(), Failure> {
        let datatype = self.input();
        if let Some(which) = predefined_datatype(datatype.raw() as MPI_Datatype) {
            return Err(refuse(ErrorKind::Type, datatype.name(), which.name(), "a derived datatype").into());
        }
        let object = derived(datatype.raw(), datatype.name())?;
        if !object.usage.has_operations() && !object.name_and_attrs.attributes.is_empty() {
            object.name_and_attrs.attributes.clear(datatype.raw())?;
        }
        if object.usage.mark_freed() {
            release(datatype.raw());
        }
        Ok(self.set_raw(MPI_DATATYPE_NULL)?)
    }
}

/// Deletes the attributes of the predefined datatypes, at the end of the job.
pub fn clear_predefined_datatypes() -> Result<(), Failure> {
    let clear =
        |&which| PREDEFINED_NAMES_AND_ATTRS[which as usize].attributes.clear(datatype_handle(which).into());
    Predefined::ALL.iter().try_for_each(|which: &Predefined| clear(which))
}
