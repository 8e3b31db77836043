//! Lends its communicators to `borrower.c` and `borrower.f90`: `lender C_LIBRARY FORTRAN_LIBRARY ENDING`.

use std::error::Error;
use std::ffi::c_int;

use libloading::Library;
use lull_mpi::op::Sum;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, c, fortran, ending] =
        <[_; 4]>::try_from(Vec::from_iter(std::env::args())).expect("three arguments");
    let world = lull_mpi::launch(3)?;
    // SAFETY: the libraries stay loaded, and define the functions with these types.
    let (count_calls, freed, finalize, sum_of_ranks) = unsafe {
        let [c, fortran] = [c, fortran].map(|path| &*Box::leak(Library::new(path).unwrap().into()));
        (
            *Library::get::<extern "C" fn(c_int) -> c_int>(c, b"count_calls")?,
            *Library::get::<extern "C" fn() -> c_int>(c, b"freed")?,
            *Library::get::<extern "C" fn()>(c, b"finalize")?,
            *Library::get::<extern "C" fn(c_int) -> c_int>(fortran, b"sum_of_ranks")?,
        )
    };
    let half = world.split(world.rank() % 2, 0)?;
    let clone = half.clone();
    assert_eq!([count_calls(half.as_raw()?), count_calls(clone.as_raw()?)], [1, 2]);
    assert_eq!(sum_of_ranks(half.as_raw()?) as usize, half.all_reduce(&half.rank(), Sum)?);
    drop(half);
    assert_eq!(freed(), 0);
    drop(clone);
    assert_eq!(freed(), 1);
    assert_eq!([count_calls(world.as_raw()?), count_calls(world.world().as_raw()?)], [1, 2]);

    match ending.as_str() {
        "by C" => finalize(),
        "failure" if world.rank() == 1 => return Err("on purpose".into()),
        _ => {}
    }
    Ok(())
}
