//! The helpers that Fortran and C++ libraries import: lull's, MPICH's and Intel's. They are exported, but are not in
//! `mpi.h`. The aliases that begin with `MPIR` are those of MPICH 3.2.

pub mod sections;

use std::sync::Arc;

use super::attributes::{MPI_Comm_get_attr, give};
use super::datatypes::operations;
use crate::prelude::*;

#[doc(alias = "MPIR_CommSetAttr")]
pub fn MPII_Comm_set_attr(
    comm: In<Comm>,
    keyval: In<Keyval>,
    value: *mut c_void,
    kind: c_int,
) -> Result<(), Failure> {
    comm.object()?.name_and_attrs.attributes.set(
        comm.raw(),
        keyval.of(Class::Comm)?,
        Attribute::new(value, kind),
    )
}

#[doc(alias = "MPIR_TypeSetAttr")]
pub fn MPII_Type_set_attr(
    datatype: In<Datatype>,
    keyval: In<Keyval>,
    value: *mut c_void,
    kind: c_int,
) -> Result<(), Failure> {
    datatype.name_and_attrs()?.attributes.set(
        datatype.raw(),
        keyval.of(Class::Datatype)?,
        Attribute::new(value, kind),
    )
}

#[doc(alias = "MPIR_WinSetAttr")]
pub fn MPII_Win_set_attr(
    win: In<Win>,
    keyval: In<Keyval>,
    value: *mut c_void,
    kind: c_int,
) -> Result<(), Failure> {
    win.get()?.name_and_attrs.attributes.set(win.raw(), keyval.of(Class::Win)?, Attribute::new(value, kind))
}

/// The C name of a predefined key. MPICH's Fortran name is one more.
fn predefined_key(keyval: In<Keyval>) -> Option<c_int> {
    let key = Some(keyval.raw() as c_int).filter(|&key| key >= MPI_TAG_UB.get())?;
    Some(PerAbi((key - 1) | 1, key).get())
}

fn stored(name_and_attrs: &NameAndAttrs, key: &Keyval, kind: c_int) -> Option<usize> {
    name_and_attrs
        .attributes
        .get(key, |value| if kind == ATTRIBUTE_ADDRESS { value.for_c() } else { value.as_stored().0 })
}

/// A predefined attribute, which C gets as the address of an `int`.
fn integer_at(address: usize, kind: c_int) -> usize {
    // SAFETY: the integer lives as long as its object.
    let read = || unsafe { *std::ptr::with_exposed_provenance::<c_int>(address) };
    if kind == ATTRIBUTE_ADDRESS { address } else { read() as usize }
}

#[doc(alias = "MPII_Comm_get_attr_fort", alias = "MPIR_CommGetAttr_fort")]
pub fn MPII_Comm_get_attr(
    comm: In<Comm>,
    keyval: In<Keyval>,
    value: AddressOut,
    flag: Out<Flag>,
    kind: c_int,
) -> Result<()> {
    let Some(key) = predefined_key(keyval) else {
        return give(stored(&comm.object()?.name_and_attrs, keyval.of(Class::Comm)?, kind), value, flag);
    };
    let mut address = 0_usize;
    // SAFETY: the place outlives the call.
    let place = unsafe { AddressOut::new((&raw mut address).cast(), c"value") };
    MPI_Comm_get_attr(comm, In::new(key.into(), c"keyval"), place, flag)?;
    give(flag.get()?.then(|| integer_at(address, kind)), value, flag)
}

#[doc(alias = "MPIR_TypeGetAttr")]
pub fn MPII_Type_get_attr(
    datatype: In<Datatype>,
    keyval: In<Keyval>,
    value: AddressOut,
    flag: Out<Flag>,
    kind: c_int,
) -> Result<()> {
    give(stored(datatype.name_and_attrs()?, keyval.of(Class::Datatype)?, kind), value, flag)
}

#[doc(alias = "MPIR_WinGetAttr")]
pub fn MPII_Win_get_attr(
    win: In<Win>,
    keyval: In<Keyval>,
    value: AddressOut,
    flag: Out<Flag>,
    kind: c_int,
) -> Result<()> {
    let object = win.get()?;
    let found = match predefined_key(keyval).and_then(|key| Some((key, object.predefined(key)?))) {
        Some((key, base)) if key == MPI_WIN_BASE => Some(base),
        Some((key, _)) if key == MPI_WIN_SIZE && kind != ATTRIBUTE_ADDRESS => Some(object.window.own().size),
        Some((_, address)) => Some(integer_at(address, kind)),
        None => stored(&object.name_and_attrs, keyval.of(Class::Win)?, kind),
    };
    give(found, value, flag)
}

#[doc(alias = "MPIR_Keyval_set_proxy")]
pub fn MPII_Keyval_set_proxy(
    keyval: In<Keyval>,
    copy: Option<MPII_Copy_proxy>,
    delete: Option<MPII_Delete_proxy>,
) -> Result<()> {
    if let Some(proxies) = copy.zip(delete) {
        keyval.get()?.callbacks.proxies.get_or_init(|| proxies);
    }
    Ok(())
}

#[doc(alias = "MPIR_Grequest_set_lang_f77")]
pub fn MPII_Grequest_set_lang_f77(request: In<Request>) -> Result<()> {
    request.mark_as_fortran()
}

pub fn MPII_Op_set_cxx(op: In<Op>, proxy: Option<MPII_Op_proxy>) -> Result<()> {
    if let (OpObject::User(user), Some(proxy)) = (op.get()?, proxy) {
        user.proxy.get_or_init(|| proxy);
    }
    Ok(())
}

pub fn MPII_Errhandler_set_cxx(
    errhandler: In<Errhandler>,
    proxy: Option<MPII_Errhandler_proxy>,
) -> Result<()> {
    if let (Errhandler::User(user), Some(proxy)) = (errhandler.get()?, proxy) {
        user.proxy.get_or_init(|| proxy);
    }
    Ok(())
}

/// Older Fortran libraries make an error of their own with this, and raise it with the next.
pub fn MPIR_Err_create_code(
    _earlier: c_int,
    _is_fatal: c_int,
    call: Text,
    _line: c_int,
    class: c_int,
    cause: Text,
) -> c_int {
    let [call, cause] = [&call, &cause].map(sections::lossy);
    crate::failure::code::record(class, format!("{call}: {}", cause.trim_start_matches('*')))
}

/// They never name a communicator.
pub fn MPIR_Err_return_comm(_comm: *mut c_void, _call: Text, code: c_int) -> c_int {
    super::errors::call_errhandler(ErrhandlerOwner::None, code);
    code
}

pub fn MPIX_Op_create_x(
    user_fn: Option<MPIX_User_function_x>,
    destructor: Option<MPIX_Destructor_function>,
    commute: In<Flag>,
    extra_state: *mut c_void,
    op: Out<Op>,
) -> Result<()> {
    let state = Arc::new(ExtraState::new(extra_state, destructor));
    operations::create(user_fn.map(|function| UserFunction::WithState(function, state)), commute, op)
}

fn create_errhandler(
    class: Class,
    function: Option<MPIX_Errhandler_function_x>,
    state: ExtraState,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    errhandler
        .set_raw(Errhandler::create_any(class, function.map(|it| HandlerFunction::WithState(it, state)))?)
}

pub fn MPIX_Comm_create_errhandler_x(
    function: Option<MPIX_Errhandler_function_x>,
    destructor: Option<MPIX_Destructor_function>,
    extra_state: *mut c_void,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create_errhandler(Class::Comm, function, ExtraState::new(extra_state, destructor), errhandler)
}

pub fn MPIX_File_create_errhandler_x(
    function: Option<MPIX_Errhandler_function_x>,
    destructor: Option<MPIX_Destructor_function>,
    extra_state: *mut c_void,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create_errhandler(Class::File, function, ExtraState::new(extra_state, destructor), errhandler)
}

pub fn MPIX_Win_create_errhandler_x(
    function: Option<MPIX_Errhandler_function_x>,
    destructor: Option<MPIX_Destructor_function>,
    extra_state: *mut c_void,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create_errhandler(Class::Win, function, ExtraState::new(extra_state, destructor), errhandler)
}

pub fn MPIX_Session_create_errhandler_x(
    function: Option<MPIX_Errhandler_function_x>,
    destructor: Option<MPIX_Destructor_function>,
    extra_state: *mut c_void,
    errhandler: Out<Errhandler>,
) -> Result<()> {
    create_errhandler(Class::Session, function, ExtraState::new(extra_state, destructor), errhandler)
}

/// lull reads only the host's memory.
#[doc(alias = "MPIX_Query_hip_support", alias = "MPIX_Query_ze_support")]
pub fn MPIX_Query_cuda_support() -> c_int {
    0
}

pub fn MPIX_GPU_query_support(_gpu_type: c_int, is_supported: Out<Flag>) -> Result<()> {
    is_supported.set(false)
}
