//! The attributes, names and error handlers of windows.

#![forbid(unsafe_code)]

use crate::api::attributes::{give, give_name, set_name};
use crate::api::errors::call_errhandler;
use crate::prelude::*;

pub fn MPI_Win_create_keyval(
    win_copy_attr_fn: Option<MPI_Win_copy_attr_function>,
    win_delete_attr_fn: Option<MPI_Win_delete_attr_function>,
    win_keyval: Out<Keyval>,
    extra_state: *mut c_void,
) -> Result<()> {
    win_keyval.set(Callbacks::new(Class::Win, win_copy_attr_fn, win_delete_attr_fn, extra_state))
}

pub fn MPI_Win_free_keyval(win_keyval: InOut<Keyval>) -> Result<()> {
    win_keyval.input().of(Class::Win)?.free();
    win_keyval.set_raw(MPI_KEYVAL_INVALID)
}

pub fn MPI_Win_set_attr(
    win: In<Win>,
    win_keyval: In<Keyval>,
    attribute_val: *mut c_void,
) -> Result<(), Failure> {
    win.get()?.name_and_attrs.attributes.set(win.raw(), win_keyval.of(Class::Win)?, attribute_val.into())
}

pub fn MPI_Win_delete_attr(win: In<Win>, win_keyval: In<Keyval>) -> Result<(), Failure> {
    win.get()?.name_and_attrs.attributes.delete(win.raw(), win_keyval.of(Class::Win)?)
}

pub fn MPI_Win_get_attr(
    win: In<Win>,
    win_keyval: In<Keyval>,
    attribute_val: AddressOut,
    flag: Out<Flag>,
) -> Result<()> {
    let value = match win.get()?.predefined(win_keyval.raw() as c_int) {
        None => win.get()?.name_and_attrs.attributes.get(win_keyval.of(Class::Win)?, Attribute::for_c),
        predefined => predefined,
    };
    give(value, attribute_val, flag)
}

pub fn MPI_Win_set_name(win: In<Win>, win_name: Text) -> Result<()> {
    set_name(&win.get()?.name_and_attrs, win_name)
}

pub fn MPI_Win_get_name(win: In<Win>, win_name: TextOut, resultlen: Out<Natural>) -> Result<()> {
    if win.raw() == MPI_WIN_NULL.into() {
        return give_name(None, Some("MPI_WIN_NULL"), win_name, resultlen);
    }
    give_name(Some(&win.get()?.name_and_attrs), None, win_name, resultlen)
}

pub fn MPI_Win_create_errhandler(
    win_errhandler_fn: Option<MPI_Win_errhandler_function>,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    errhandler.set_raw(Errhandler::create(Class::Win, win_errhandler_fn)?)
}

pub fn MPI_Win_set_errhandler(win: In<Win>, errhandler: In<Errhandler>) -> Result<()> {
    *win.get()?.errhandler.lock() = Some(errhandler.of(Class::Win)?);
    Ok(())
}

pub fn MPI_Win_get_errhandler(win: In<Win>, errhandler: Out<Errhandler>) -> Result<()> {
    errhandler.set(win.get()?.errhandler.lock().clone().unwrap_or(Errhandler::Fatal))
}

pub fn MPI_Win_call_errhandler(win: In<Win>, errorcode: In<Int>) -> Result<()> {
    win.get()?;
    call_errhandler(win.into(), errorcode.get()?);
    Ok(())
}
