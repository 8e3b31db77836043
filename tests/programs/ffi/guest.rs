//! A Rust library in the process of `host.c`. A panic in one of its functions ends that.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use lull_mpi::op::Sum;
use lull_mpi::{Comm, Element, ErrorKind, Result, Strided, wait_any};
use lull_mpiio::{File, View};

/// Neither it nor `free` survives a block of the other's.
struct Marking;

#[global_allocator]
static ALLOCATOR: Marking = Marking;
const MARK: u64 = 0x6c75_6c6c;

// SAFETY: each block is the end of one from `System` that has room for the mark too.
unsafe impl GlobalAlloc for Marking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Ok((whole, offset)) = Layout::new::<u64>().extend(layout) else { return std::ptr::null_mut() };
        // SAFETY: the size is not zero, and the mark comes first.
        unsafe {
            let Some(start) = std::ptr::NonNull::new(System.alloc(whole)) else {
                return std::ptr::null_mut();
            };
            start.cast().write(MARK);
            start.add(offset).as_ptr()
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` made it.
        unsafe {
            let (whole, offset) = Layout::new::<u64>().extend(layout).unwrap_unchecked();
            if block.sub(offset).cast::<u64>().read() != MARK {
                std::process::abort();
            }
            System.dealloc(block.sub(offset), whole);
        }
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

fn on(handle: c_int, work: impl FnOnce(&Comm) -> Result<()>) {
    work(&Comm::from_raw(handle).unwrap()).unwrap();
}

/// Gives the size of the world.
#[unsafe(no_mangle)]
extern "C" fn join() -> c_int {
    lull_mpi::init().unwrap().size() as c_int
}

/// Does what `converse` in C does, so a rank may run either.
#[unsafe(no_mangle)]
extern "C" fn converse(handle: c_int) {
    on(handle, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
        let mut theirs = vec![0_i32; 100_000];
        comm.send_receive((&vec![rank as i32; 100_000], right, 5), (&mut theirs, left, 5))?;
        assert!(theirs.iter().all(|&it| it == left as i32));
        assert_eq!(comm.all_reduce(&0.5, Sum)?, 0.5 * size as f64);
        assert_eq!(comm.immediate().all_reduce(1_i32, Sum).wait()?, size as i32);
        assert_eq!(comm.split(rank % 2, 0)?.size(), (size + 1 - rank % 2) / 2);
        assert_eq!(comm.as_raw()?, handle);
        Ok(())
    });
}

/// Starts a long send that only C's calls then advance.
#[unsafe(no_mangle)]
extern "C" fn send_and_return(handle: c_int, to: c_int) {
    on(handle, |comm| {
        drop(comm.immediate().send_synchronous(vec![7_i32; 100_000], to as usize, 6));
        Ok(())
    });
}

/// Gives C a communicator in which the ranks go backwards.
#[unsafe(no_mangle)]
extern "C" fn reversed(handle: c_int) -> c_int {
    let comm = Comm::from_raw(handle).unwrap();
    comm.split(0, -(comm.rank() as i64)).unwrap().into_raw().unwrap()
}

/// On a periodic ring that C has made.
#[unsafe(no_mangle)]
extern "C" fn meet_neighbours(handle: c_int) {
    on(handle, |ring| {
        let (rank, size) = (ring.rank(), ring.size());
        assert_eq!(ring.neighbour_all_gather(&rank)?, [(rank + size - 1) % size, (rank + 1) % size]);
        Ok(())
    });
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Cell {
    is_wall: bool,
    pressure: f64,
}

/// Whatever has closures, wakers or memory cross to the host.
#[unsafe(no_mangle)]
extern "C" fn cross(handle: c_int) {
    on(handle, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
        let cell = Cell { is_wall: rank == 1, pressure: 1.0 };
        let add =
            |a: Cell, b: Cell| Cell { is_wall: a.is_wall || b.is_wall, pressure: a.pressure + b.pressure };
        let all = block_on(comm.immediate().all_reduce(cell, add))?;
        assert_eq!(all, Cell { is_wall: true, pressure: size as f64 });

        comm.send(&cell, right, 0)?;
        let error = comm.receive::<f32>(left, 0).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Type && error.cause().contains("holds guest::Cell, not f32"),
            "{error}"
        );

        let numbers = Vec::from_iter(0..40_000_u64);
        let mut column = vec![0_u64; 20_000];
        comm.send_receive((&Strided::new(&numbers, 1, 2)?, right, 1), (&mut column, left, 1))?;
        assert!(column.into_iter().eq((0..40_000).step_by(2)));

        // A receive that is dropped leaves its message, and its memory, to the host.
        let dropped = comm.immediate().receive::<String>(left, 2);
        comm.send("kept", right, 2)?;
        while !dropped.is_done() {}
        drop(dropped);
        let mut requests = vec![comm.immediate().receive::<String>(left, 2)];
        assert_eq!(wait_any(&mut requests)?.unwrap().1.0, "kept");

        let mut sum = comm.persistent().all_reduce_in_place([1_u64], Sum);
        for power in 1..3 {
            sum.start()?;
            assert_eq!(*sum.wait()?, [(size as u64).pow(power)]);
        }
        let mut tile = [0, rank, 0];
        comm.grid([0], [true])?.exchange_halos(&mut tile, [3], 1)?;
        assert_eq!(tile, [left, rank, right]);
        Ok(())
    });
}

/// A panic in a reduction's closure comes back through the host.
#[unsafe(no_mangle)]
extern "C" fn panic_in_closure(handle: c_int) {
    on(handle, |comm| {
        let pair = comm.split(comm.rank() / 2, 0)?;
        let reduce = || pair.immediate().all_reduce(1_u8, |_, _| panic!("on purpose")).wait();
        let panic = catch_unwind(AssertUnwindSafe(reduce)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
        comm.barrier()
    });
}

/// Threads of Rust's make calls, though C has asked for `MPI_THREAD_SINGLE`.
#[unsafe(no_mangle)]
extern "C" fn use_threads(handle: c_int) {
    let ring = |tag| {
        on(handle, |comm| {
            let (rank, size, mut theirs) = (comm.rank(), comm.size(), 0);
            (0..500).try_for_each(|round| {
                comm.send_receive(
                    (&round, (rank + 1) % size, tag),
                    (&mut theirs, (rank + size - 1) % size, tag),
                )?;
                assert_eq!(theirs, round);
                Ok(())
            })
        })
    };
    thread::scope(|threads| (10..13).for_each(|tag| _ = threads.spawn(move || ring(tag))));
}

/// Leaves the numbers from 0 in the file, two for each rank.
///
/// # Safety
/// `path` is a string.
#[unsafe(no_mangle)]
unsafe extern "C" fn write_file(handle: c_int, path: *const c_char) {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) }.to_str().unwrap();
    on(handle, |comm| {
        let (rank, size) = (comm.rank(), comm.size());
        assert_eq!(File::open(comm, path).unwrap_err().kind(), ErrorKind::NoSuchFile);
        let file = File::create(comm, path)?;
        file.set_view(View::subarray::<i32>(&[2, size], &[0..2, rank..rank + 1]))?;
        file.collective().start_write(0, vec![rank as i32, (size + rank) as i32])?.wait()?;
        file.close()
    });
}

/// Says whether the handle is refused with these words.
///
/// # Safety
/// `words` is a string.
#[unsafe(no_mangle)]
unsafe extern "C" fn refuses(handle: c_int, words: *const c_char) -> c_int {
    // SAFETY: the caller's promise.
    let words = unsafe { CStr::from_ptr(words) }.to_str().unwrap();
    Comm::from_raw(handle).is_err_and(|error| error.to_string().contains(words)).into()
}

/// Keeps a communicator while C frees its handle, and then while C finalizes.
#[unsafe(no_mangle)]
extern "C" fn outlive(handle: c_int, free: extern "C" fn(c_int), finalize: extern "C" fn()) {
    on(handle, |comm| {
        free(handle);
        assert_eq!(comm.all_reduce(&1, Sum)?, comm.size());
        assert_ne!(comm.as_raw()?, handle);
        finalize();
        let errors = [comm.barrier(), block_on(comm.immediate().barrier()), lull_mpi::init().map(drop)];
        assert!(
            errors.into_iter().all(|it| it.unwrap_err().cause().contains("MPI_Finalize has been called"))
        );
        Ok(())
    });
}
