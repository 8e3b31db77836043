//! Each rank writes its rows of a matrix into one file, through parallel HDF5's C library: `hdf5 [FILE]`.
//!
//! HDF5 must be 1.10 or later, and built for lull, MPICH or another MPI with that ABI.

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;

use lull_mpi::Comm;
use lull_mpi::op::Sum;

/// Of each rank, and of the matrix.
const ROWS: usize = 100;
const COLUMNS: usize = 30;

type Id = i64;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MPI_INFO_NULL: c_int = 0x1c00_0000;
const H5F_ACC_RDONLY: c_uint = 0;
const H5F_ACC_TRUNC: c_uint = 2;
const H5FD_MPIO_COLLECTIVE: c_int = 1;
const H5P_DEFAULT: Id = 0;
const H5S_ALL: Id = 0;
const H5S_SELECT_SET: c_int = 0;

#[link(name = "hdf5")]
unsafe extern "C" {
    static H5P_CLS_DATASET_XFER_ID_g: Id;
    static H5P_CLS_FILE_ACCESS_ID_g: Id;
    static H5T_NATIVE_DOUBLE_g: Id;

    safe fn H5open() -> c_int;
    safe fn H5Idec_ref(object: Id) -> c_int;
    safe fn H5Pcreate(class: Id) -> Id;
    safe fn H5Pset_fapl_mpio(list: Id, comm: c_int, info: c_int) -> c_int;
    safe fn H5Pset_dxpl_mpio(list: Id, mode: c_int) -> c_int;
    fn H5Fcreate(name: *const c_char, flags: c_uint, creation: Id, access: Id) -> Id;
    fn H5Fopen(name: *const c_char, flags: c_uint, access: Id) -> Id;
    fn H5Screate_simple(axes: c_int, lengths: *const u64, limits: *const u64) -> Id;
    fn H5Sselect_hyperslab(
        space: Id,
        operator: c_int,
        start: *const u64,
        stride: *const u64,
        count: *const u64,
        block: *const u64,
    ) -> c_int;
    fn H5Dcreate2(
        file: Id,
        name: *const c_char,
        kind: Id,
        space: Id,
        link: Id,
        creation: Id,
        access: Id,
    ) -> Id;
    fn H5Dopen2(file: Id, name: *const c_char, access: Id) -> Id;
    fn H5Dwrite(
        dataset: Id,
        kind: Id,
        in_memory: Id,
        in_file: Id,
        transfer: Id,
        data: *const c_void,
    ) -> c_int;
    fn H5Dread(dataset: Id, kind: Id, in_memory: Id, in_file: Id, transfer: Id, data: *mut c_void) -> c_int;
}

/// An object of HDF5, which is closed when it is dropped.
struct Open(Id);

impl Drop for Open {
    fn drop(&mut self) {
        H5Idec_ref(self.0);
    }
}

fn checked(code: impl Into<Id>) -> Result<Id> {
    Some(code.into()).filter(|&code| code >= 0).ok_or_else(|| "HDF5 has failed, as it says above".into())
}

/// The properties of a file that all ranks of `comm` open together.
fn access_by(comm: &Comm) -> Result<Open> {
    checked(H5open())?;
    // SAFETY: HDF5 has set its variables.
    let access = Open(checked(H5Pcreate(unsafe { H5P_CLS_FILE_ACCESS_ID_g }))?);
    checked(H5Pset_fapl_mpio(access.0, comm.as_raw()?, MPI_INFO_NULL))?;
    Ok(access)
}

fn write(comm: &Comm, path: &CString, rows: &[[f64; COLUMNS]; ROWS]) -> Result<()> {
    let access = access_by(comm)?;
    let [whole, own, start] = [[comm.size() * ROWS, COLUMNS], [ROWS, COLUMNS], [comm.rank() * ROWS, 0]]
        .map(|lengths| lengths.map(|length| length as u64));
    // SAFETY: the names are strings, each list has two numbers, and `rows` has the shape `own`.
    unsafe {
        let file = Open(checked(H5Fcreate(path.as_ptr(), H5F_ACC_TRUNC, H5P_DEFAULT, access.0))?);
        let in_file = Open(checked(H5Screate_simple(2, whole.as_ptr(), null()))?);
        let in_memory = Open(checked(H5Screate_simple(2, own.as_ptr(), null()))?);
        let (name, kind, plain) = (c"matrix".as_ptr(), H5T_NATIVE_DOUBLE_g, H5P_DEFAULT);
        let dataset = Open(checked(H5Dcreate2(file.0, name, kind, in_file.0, plain, plain, plain))?);
        checked(H5Sselect_hyperslab(
            in_file.0,
            H5S_SELECT_SET,
            start.as_ptr(),
            null(),
            own.as_ptr(),
            null(),
        ))?;
        let transfer = Open(checked(H5Pcreate(H5P_CLS_DATASET_XFER_ID_g))?);
        checked(H5Pset_dxpl_mpio(transfer.0, H5FD_MPIO_COLLECTIVE))?;
        checked(H5Dwrite(dataset.0, kind, in_memory.0, in_file.0, transfer.0, rows.as_ptr().cast()))?;
    }
    Ok(())
}

fn read_all(comm: &Comm, path: &CString) -> Result<Vec<f64>> {
    let (access, mut all) = (access_by(comm)?, vec![0.0_f64; comm.size() * ROWS * COLUMNS]);
    // SAFETY: the names are strings, and `all` has room for what `write` has written.
    unsafe {
        let file = Open(checked(H5Fopen(path.as_ptr(), H5F_ACC_RDONLY, access.0))?);
        let dataset = Open(checked(H5Dopen2(file.0, c"matrix".as_ptr(), H5P_DEFAULT))?);
        checked(H5Dread(
            dataset.0,
            H5T_NATIVE_DOUBLE_g,
            H5S_ALL,
            H5S_ALL,
            H5P_DEFAULT,
            all.as_mut_ptr().cast(),
        ))?;
    }
    Ok(all)
}

fn main() -> Result<()> {
    let world = lull_mpi::launch(4)?;
    let path = CString::new(std::env::args().nth(1).unwrap_or("matrix.h5".into()))?;

    // Any communicator will do. In this one the ranks go backwards.
    let writers = world.split(0, -(world.rank() as i64))?;
    let number = |row, column| ((writers.rank() * ROWS + row) * COLUMNS + column) as f64;
    write(&writers, &path, &std::array::from_fn(|row| std::array::from_fn(|column| number(row, column))))?;

    let all = read_all(&world, &path)?;
    let wrong = all.iter().enumerate().filter(|&(place, &number)| number != place as f64).count();
    assert_eq!(world.all_reduce(&wrong, Sum)?, 0);
    if world.rank() == 0 {
        println!("{} numbers from {} ranks in {path:?}: verified", all.len(), world.size());
    }
    Ok(())
}
