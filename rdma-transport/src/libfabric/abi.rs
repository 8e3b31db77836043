//! The part of libfabric's binary interface that lull uses.
//!
//! Most calls are slots in an object's tables. Later versions only add to the end of a structure, so those that the
//! library allocates are declared up to the last field that is needed. Fields that start with `_` only take their room.

use std::ffi::{c_char, c_int, c_void};

pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

// Capabilities, rights and flags.
pub const MSG: u64 = 1 << 1;
pub const RMA: u64 = 1 << 2;
pub const READ: u64 = 1 << 8;
pub const WRITE: u64 = 1 << 9;
pub const RECV: u64 = 1 << 10;
pub const SEND: u64 = 1 << 11;
pub const REMOTE_READ: u64 = 1 << 12;
pub const REMOTE_WRITE: u64 = 1 << 13;
pub const COMPLETION: u64 = 1 << 24;
pub const INJECT_COMPLETE: u64 = 1 << 26;
pub const DELIVERY_COMPLETE: u64 = 1 << 28;

// Modes.
pub const CONTEXT2: u64 = 1 << 52;
pub const CONTEXT: u64 = 1 << 59;
pub const MR_LOCAL: c_int = 1 << 2;
pub const MR_VIRT_ADDR: c_int = 1 << 4;
pub const MR_ALLOCATED: c_int = 1 << 5;
pub const MR_PROV_KEY: c_int = 1 << 6;
pub const MR_ENDPOINT: c_int = 1 << 9;

pub const ORDER_SAW: u64 = 1 << 7;
pub const ORDER_SAS: u64 = 1 << 8;

pub const EP_RDM: c_int = 3;
pub const THREAD_DOMAIN: c_int = 3;
pub const PROGRESS_MANUAL: c_int = 2;
pub const RM_ENABLED: c_int = 2;
pub const CQ_FORMAT_MSG: c_int = 2;
pub const WAIT_NONE: c_int = 0;
pub const WAIT_FD: c_int = 3;
pub const GETWAIT: c_int = 5;
pub const ENABLE: c_int = 6;
pub const SOCKADDR_FORMATS: [u32; 3] = [1, 2, 3];
pub const ADDR_UNSPEC: u64 = u64::MAX;

pub const EAVAIL: c_int = 259;

/// The room that a provider may use in the context of an operation.
pub const CONTEXT_SIZE: usize = size_of::<[usize; 8]>();

type Unused = *const c_void;
type Context = *mut c_void;

pub struct Functions {
    pub version: unsafe extern "C" fn() -> u32,
    pub getinfo:
        unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const Info, *mut *mut Info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub freeinfo: unsafe extern "C" fn(*mut Info),
    pub fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Context) -> c_int,
    pub strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    pub src_addrlen: usize,
    _dest_addrlen: usize,
    pub src_addr: *mut c_void,
    _dest_addr_and_handle: [Unused; 2],
    pub tx_attr: *mut QueueAttr,
    pub rx_attr: *mut QueueAttr,
    pub ep_attr: *mut EpAttr,
    pub domain_attr: *mut DomainAttr,
    pub fabric_attr: *mut FabricAttr,
}

/// What `fi_tx_attr` and `fi_rx_attr` both start with.
#[repr(C)]
pub struct QueueAttr {
    _caps_mode_and_flags: [u64; 3],
    pub msg_order: u64,
}

#[repr(C)]
pub struct EpAttr {
    pub kind: c_int,
    _protocol: [u32; 2],
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    _domain: Unused,
    pub name: *mut c_char,
    pub threading: c_int,
    _control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    _fabric_and_name: [Unused; 2],
    pub prov_name: *mut c_char,
}

#[repr(C)]
pub struct Fid {
    _class: usize,
    _context: Unused,
    pub ops: *const FidOps,
}

#[repr(C)]
pub struct FidOps {
    _size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, *mut c_void) -> c_int,
}

/// An object with one table of its own.
#[repr(C)]
pub struct With<Ops> {
    _fid: Fid,
    pub ops: *const Ops,
}

pub type Fabric = With<FabricOps>;
pub type Av = With<AvOps>;
pub type Cq = With<CqOps>;

#[repr(C)]
pub struct FabricOps {
    _size: usize,
    pub domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Context) -> c_int,
    _passive_ep_eq_and_wait: [Unused; 3],
    pub trywait: Option<unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, c_int) -> c_int>,
}

#[repr(C)]
pub struct Domain {
    _fid: Fid,
    pub ops: *const DomainOps,
    pub mr: *const MrOps,
}

#[repr(C)]
pub struct DomainOps {
    _size: usize,
    pub av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Context) -> c_int,
    pub cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Context) -> c_int,
    pub endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Ep, Context) -> c_int,
}

#[repr(C)]
pub struct MrOps {
    _size: usize,
    /// After the bytes come the rights, an offset, the requested key and flags.
    pub reg:
        unsafe extern "C" fn(*mut Fid, *const u8, usize, u64, u64, u64, u64, *mut *mut Mr, Context) -> c_int,
}

#[repr(C)]
pub struct Mr {
    _fid: Fid,
    pub mem_desc: *mut c_void,
    pub key: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub _rx_ctx_bits: c_int,
    pub count: usize,
    pub _ep_per_node_name_and_map: [usize; 3],
    pub _flags: u64,
}

#[repr(C)]
pub struct AvOps {
    _size: usize,
    pub insert: unsafe extern "C" fn(*mut Av, *const u8, usize, *mut u64, u64, Context) -> c_int,
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub _flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub _vector_and_condition: [c_int; 2],
    pub _wait_set: usize,
}

#[repr(C)]
pub struct CqOps {
    _size: usize,
    pub read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, usize) -> isize,
    _readfrom: Unused,
    pub readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, u64) -> isize,
    _sread_sreadfrom_and_signal: [Unused; 3],
    pub strerror: unsafe extern "C" fn(*mut Cq, c_int, *const c_void, *mut c_char, usize) -> *const c_char,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CqEntry {
    pub op_context: usize,
    _flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub entry: CqEntry,
    _buf: usize,
    _data_and_tag: [u64; 2],
    _olen: usize,
    pub err: c_int,
    pub prov_errno: c_int,
    pub err_data: usize,
    _err_data_size: usize,
    _src_addr: u64,
}

#[repr(C)]
pub struct Ep {
    _fid: Fid,
    _ops: Unused,
    pub cm: *const CmOps,
    pub msg: *const MsgOps,
    pub rma: *const RmaOps,
}

#[repr(C)]
pub struct CmOps {
    _size: usize,
    _setname: Unused,
    pub getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
}

/// After the bytes come their descriptor and the peer's address.
pub type Message = unsafe extern "C" fn(*mut Ep, *mut u8, usize, *mut c_void, u64, Context) -> isize;

#[repr(C)]
pub struct MsgOps {
    _size: usize,
    pub recv: Message,
    _recvv_and_recvmsg: [Unused; 2],
    pub send: Message,
}

#[repr(C)]
pub struct RmaOps {
    _size: usize,
    _read_and_readv: [Unused; 2],
    pub readmsg: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
    _write_and_writev: [Unused; 2],
    pub writemsg: unsafe extern "C" fn(*mut Ep, *const RmaMessage, u64) -> isize,
}

#[repr(C)]
pub struct RmaMessage {
    pub msg_iov: *const libc::iovec,
    pub desc: *mut *mut c_void,
    pub iov_count: usize,
    pub addr: u64,
    pub rma_iov: *const RmaIov,
    pub rma_iov_count: usize,
    pub context: Context,
    pub data: u64,
}

#[repr(C)]
pub struct RmaIov {
    pub addr: u64,
    pub len: usize,
    pub key: u64,
}
