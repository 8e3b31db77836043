//! The part of PMIx's C interface that lull uses, which is the same in versions 3 to 6.

#![forbid(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::marker::PhantomData;

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = -46;
/// The events by which the versions say that the server has gone.
pub const LOST_SERVER: [Status; 2] = [-61, -101];
/// The rank that stands for the whole job.
pub const WILDCARD: u32 = u32::MAX - 1;
/// The scope of a value that all ranks may get.
pub const GLOBAL: u8 = 3;

const BOOL: u16 = 1;
pub const STRING: u16 = 3;
pub const UINT32: u16 = 14;

/// `pmix_proc_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Process {
    pub space: [u8; 256],
    pub rank: u32,
}

impl Process {
    pub const NONE: Self = Self { space: [0; 256], rank: 0 };
}

/// `pmix_value_t`. The union's other members only give it its size.
#[repr(C)]
pub struct Value<'a> {
    pub kind: u16,
    pub data: Data,
    text: PhantomData<&'a CStr>,
}

#[repr(C)]
pub union Data {
    flag: bool,
    pub string: *const c_char,
    pub number: u32,
    largest: [u64; 3],
}

impl<'a> Value<'a> {
    pub const NONE: Self = Self { kind: 0, data: Data { largest: [0; 3] }, text: PhantomData };
    pub const TRUE: Self = Self { kind: BOOL, data: Data { flag: true }, text: PhantomData };

    pub fn text(text: &'a CStr) -> Self {
        Self { kind: STRING, data: Data { string: text.as_ptr() }, text: PhantomData }
    }
}

/// `pmix_key_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Key([u8; 512]);

impl Key {
    pub fn new(text: &str) -> io::Result<Self> {
        let (text, mut key) = (CString::new(text)?.into_bytes_with_nul(), [0; 512]);
        let place = key.get_mut(..text.len()).ok_or_else(|| io::Error::other("it is too long for PMIx"))?;
        place.copy_from_slice(&text);
        Ok(Self(key))
    }
}

/// `pmix_info_t`.
#[repr(C)]
pub struct Info<'a> {
    pub key: Key,
    pub flags: u32,
    pub value: Value<'a>,
}

/// `pmix_pdata_t`.
#[repr(C)]
pub struct Published {
    pub owner: Process,
    pub key: Key,
    pub value: Value<'static>,
}

/// What a handler calls when it is done: with its status, its results, a callback for those, and the event's context.
pub type EventDone =
    unsafe extern "C" fn(Status, *const c_void, usize, *const c_void, *mut c_void, *mut c_void);
/// Gets its number, the event, its source, two lists, what to call, and the context.
pub type EventHandler = extern "C" fn(
    usize,
    Status,
    *const Process,
    *const c_void,
    usize,
    *const c_void,
    usize,
    Option<EventDone>,
    *mut c_void,
);

/// The library's functions, each named for what follows `PMIx_`.
pub struct Functions {
    pub init: unsafe extern "C" fn(*mut Process, *const Info<'_>, usize) -> Status,
    pub finalize: unsafe extern "C" fn(*const Info<'_>, usize) -> Status,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *const Process, usize) -> Status,
    pub put: unsafe extern "C" fn(u8, *const Key, *const Value<'_>) -> Status,
    pub commit: unsafe extern "C" fn() -> Status,
    pub fence: unsafe extern "C" fn(*const Process, usize, *const Info<'_>, usize) -> Status,
    pub get: unsafe extern "C" fn(
        *const Process,
        *const Key,
        *const Info<'_>,
        usize,
        *mut *mut Value<'static>,
    ) -> Status,
    pub publish: unsafe extern "C" fn(*const Info<'_>, usize) -> Status,
    pub lookup: unsafe extern "C" fn(*mut Published, usize, *const Info<'_>, usize) -> Status,
    pub unpublish: unsafe extern "C" fn(*const *const Key, *const Info<'_>, usize) -> Status,
    pub register_event_handler: unsafe extern "C" fn(
        *const Status,
        usize,
        *const Info<'_>,
        usize,
        EventHandler,
        extern "C" fn(Status, usize, *mut c_void),
        *mut c_void,
    ) -> Status,
    pub error_string: unsafe extern "C" fn(Status) -> *const c_char,
}
