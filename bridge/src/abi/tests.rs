use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake, Waker};

use lull_core::datatype::{Constructor, Unit};
use lull_core::{Buffer, Datatype, Error, ErrorKind, Result};

use super::*;

fn crossed<T: Carry>(value: T) -> T::Taken {
    let mut words = Words::new();
    value.put(&mut words);
    let mut reader = Reader(words.as_ptr());
    // SAFETY: it has just been put.
    let taken = unsafe { reader.take::<T>() };
    assert_eq!(reader.0, words.as_ptr_range().end);
    taken
}

#[test]
fn values_arrive_as_they_left() {
    let value = (vec![Some(-1_i32), None], "é".repeat(100), "static", [usize::MAX, 0]);
    assert_eq!(crossed(value.clone()), value);
}

#[test]
fn an_error_keeps_its_kind_and_the_error_of_the_system() {
    let error = Error::new(ErrorKind::NoSpace, "full").caused_by(std::io::Error::from_raw_os_error(28));
    let error = crossed::<Result<()>>(Err(error)).unwrap_err();
    let source = std::error::Error::source(&error).and_then(|it| it.downcast_ref::<std::io::Error>());
    assert_eq!((error.kind(), error.cause()), (ErrorKind::NoSpace, "full"));
    assert_eq!(source.and_then(std::io::Error::raw_os_error), Some(28));
}

#[test]
fn a_buffer_with_gaps_covers_the_same_bytes() {
    let mut bytes: [u8; 12] = std::array::from_fn(|at| at as u8);
    let backwards =
        Constructor::Vector { count: 3, block: 2, stride: -4, unit: Unit::Bytes, item: Datatype::BYTE };
    let datatype = crossed(Datatype::derive(backwards).unwrap());
    let mut packed = [0; 6];
    // SAFETY: the blocks lie in `bytes`.
    unsafe { crossed(Buffer::new(bytes.as_mut_ptr().wrapping_add(9), 1, &datatype)).pack(0, &mut packed) };
    assert_eq!(packed, [9, 10, 5, 6, 1, 2]);
}

#[test]
fn a_task_wakes_its_poller_and_is_freed_once() {
    struct Count(AtomicUsize);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    let count = Arc::new(Count(0.into()));
    {
        let (waker, own) = (Waker::from(count.clone()), count.clone());
        let mut task = pin!(crossed(Task::new(poll_fn(move |context| {
            context.waker().wake_by_ref();
            if own.0.load(Relaxed) == 2 { Poll::Ready(7_u32) } else { Poll::Pending }
        }))));
        let polls = [(); 2].map(|()| task.as_mut().poll(&mut Context::from_waker(&waker)));
        assert_eq!(polls, [Poll::Pending, Poll::Ready(7)]);
    }
    assert_eq!(Arc::strong_count(&count), 1);
}
