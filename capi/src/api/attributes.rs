//! Attributes and names of communicators and datatypes.

#![forbid(unsafe_code)]

use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use super::errors::LAST_USED_CODE;
use crate::prelude::*;

#[doc(alias = "MPI_Keyval_create")]
pub fn MPI_Comm_create_keyval(
    comm_copy_attr_fn: Option<MPI_Copy_function>,
    comm_delete_attr_fn: Option<MPI_Delete_function>,
    comm_keyval: Out<Keyval>,
    extra_state: *mut c_void,
) -> Result<()> {
    comm_keyval.set(Callbacks::new(Class::Comm, comm_copy_attr_fn, comm_delete_attr_fn, extra_state))
}

pub fn MPI_Type_create_keyval(
    type_copy_attr_fn: Option<MPI_Type_copy_attr_function>,
    type_delete_attr_fn: Option<MPI_Type_delete_attr_function>,
    type_keyval: Out<Keyval>,
    extra_state: *mut c_void,
) -> Result<()> {
    type_keyval.set(Callbacks::new(Class::Datatype, type_copy_attr_fn, type_delete_attr_fn, extra_state))
}

#[doc(alias = "MPI_Keyval_free")]
pub fn MPI_Comm_free_keyval(comm_keyval: InOut<Keyval>) -> Result<()> {
    comm_keyval.input().of(Class::Comm)?.free();
    comm_keyval.set_raw(MPI_KEYVAL_INVALID)
}

pub fn MPI_Type_free_keyval(type_keyval: InOut<Keyval>) -> Result<()> {
    type_keyval.input().of(Class::Datatype)?.free();
    type_keyval.set_raw(MPI_KEYVAL_INVALID)
}

#[doc(alias = "MPI_Attr_put")]
pub fn MPI_Comm_set_attr(
    comm: In<Comm>,
    comm_keyval: In<Keyval>,
    attribute_val: *mut c_void,
) -> Result<(), Failure> {
    comm.object()?.name_and_attrs.attributes.set(
        comm.raw(),
        comm_keyval.of(Class::Comm)?,
        attribute_val.into(),
    )
}

pub fn MPI_Type_set_attr(
    datatype: In<Datatype>,
    type_keyval: In<Keyval>,
    attribute_val: *mut c_void,
) -> Result<(), Failure> {
    let key = type_keyval.of(Class::Datatype)?;
    datatype.name_and_attrs()?.attributes.set(datatype.raw(), key, attribute_val.into())
}

#[doc(alias = "MPI_Attr_delete")]
pub fn MPI_Comm_delete_attr(comm: In<Comm>, comm_keyval: In<Keyval>) -> Result<(), Failure> {
    comm.object()?.name_and_attrs.attributes.delete(comm.raw(), comm_keyval.of(Class::Comm)?)
}

pub fn MPI_Type_delete_attr(datatype: In<Datatype>, type_keyval: In<Keyval>) -> Result<(), Failure> {
    datatype.name_and_attrs()?.attributes.delete(datatype.raw(), type_keyval.of(Class::Datatype)?)
}

#[inline(always)]
pub fn give(value: Option<usize>, attribute_val: AddressOut, flag: Out<Flag>) -> Result<()> {
    flag.set(value.is_some())?;
    value.map_or(Ok(()), |value| attribute_val.set(value))
}

/// Every communicator has the predefined attributes, whose values are the addresses of integers.
#[doc(alias = "MPI_Attr_get")]
pub fn MPI_Comm_get_attr(
    comm: In<Comm>,
    comm_keyval: In<Keyval>,
    attribute_val: AddressOut,
    flag: Out<Flag>,
) -> Result<()> {
    let attributes = &comm.object()?.name_and_attrs.attributes;
    // Only the program's keys are negative.
    let value = match comm_keyval.raw() {
        ..0 => attributes.get(comm_keyval.of(Class::Comm)?, Attribute::for_c),
        _ => predefined_attribute(comm_keyval)?,
    };
    give(value, attribute_val, flag)
}

#[inline(never)]
fn predefined_attribute(comm_keyval: In<Keyval>) -> Result<Option<usize>> {
    static APP_NUMBER: OnceLock<Option<c_int>> = OnceLock::new();
    static UNIVERSE_SIZE: OnceLock<Option<c_int>> = OnceLock::new();
    let runtime = runtime()?;
    let address = |integer: &'static c_int| std::ptr::from_ref(integer).expose_provenance();
    Ok(match comm_keyval.raw() as c_int {
        key if key == MPI_TAG_UB => Some(address(&c_int::MAX)),
        key if key == MPI_HOST => Some(address(MPI_PROC_NULL.as_ref())),
        key if key == MPI_IO => Some(address(MPI_ANY_SOURCE.as_ref())),
        key if key == MPI_WTIME_IS_GLOBAL => Some(address(&0)),
        key if key == MPI_APPNUM => {
            APP_NUMBER.get_or_init(|| runtime.job().app_number()).as_ref().map(address)
        }
        key if key == MPI_UNIVERSE_SIZE => {
            UNIVERSE_SIZE.get_or_init(|| runtime.job().universe_size()).as_ref().map(address)
        }
        key if key == MPI_LASTUSEDCODE => Some(LAST_USED_CODE.as_ptr().expose_provenance()),
        // It is none of the program's either, so this fails.
        _ => comm_keyval.get().map(|_| None)?,
    })
}

pub fn MPI_Type_get_attr(
    datatype: In<Datatype>,
    type_keyval: In<Keyval>,
    attribute_val: AddressOut,
    flag: Out<Flag>,
) -> Result<()> {
    let value = datatype.name_and_attrs()?.attributes.get(type_keyval.of(Class::Datatype)?, Attribute::for_c);
    give(value, attribute_val, flag)
}

pub fn set_name(name_and_attrs: &NameAndAttrs, name: Text) -> Result<()> {
    *name_and_attrs.name.lock() = Some(name.get()?.as_bytes().trim_ascii_end().to_vec());
    Ok(())
}

/// A null handle has no attributes, but has a name.
pub fn give_name(
    name_and_attrs: Option<&NameAndAttrs>,
    default: Option<&str>,
    name: TextOut,
    resultlen: Out<Natural>,
) -> Result<()> {
    let text = name_and_attrs
        .and_then(|name_and_attrs| name_and_attrs.name.lock().clone())
        .unwrap_or(default.unwrap_or_default().into());
    resultlen.set(name.set(text, MPI_MAX_OBJECT_NAME as usize)?)
}

pub fn MPI_Comm_set_name(comm: In<Comm>, comm_name: Text) -> Result<()> {
    set_name(&comm.object()?.name_and_attrs, comm_name)
}

pub fn MPI_Type_set_name(datatype: In<Datatype>, type_name: Text) -> Result<()> {
    set_name(datatype.name_and_attrs()?, type_name)
}

pub fn MPI_Comm_get_name(comm: In<Comm>, comm_name: TextOut, resultlen: Out<Natural>) -> Result<()> {
    let handle = comm.raw() as MPI_Comm;
    let name_and_attrs = if handle == MPI_COMM_NULL { None } else { Some(&comm.object()?.name_and_attrs) };
    give_name(name_and_attrs, predefined_comm_name(handle), comm_name, resultlen)
}

pub fn MPI_Type_get_name(datatype: In<Datatype>, type_name: TextOut, resultlen: Out<Natural>) -> Result<()> {
    if datatype.raw() == MPI_DATATYPE_NULL.into() {
        return give_name(None, Some("MPI_DATATYPE_NULL"), type_name, resultlen);
    }
    give_name(
        Some(datatype.name_and_attrs()?),
        datatype.get()?.as_predefined().map(|which| which.name()),
        type_name,
        resultlen,
    )
}
