//! Calls in either direction: of functions, closures and futures.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::{Carry, Object, Reader, Words};
use crate::carry_as;

/// A function of the other side. It gives its result to the [`Reply`] before it returns.
pub type Entry = unsafe extern "C-unwind" fn(closure: *mut (), arguments: *const u64, reply: Reply);

/// Takes a result while its words exist, so that neither side frees the other's memory.
#[repr(C)]
pub struct Reply {
    place: *mut (),
    take: unsafe extern "C-unwind" fn(place: *mut (), result: *const u64),
}

/// # Safety
/// `entry` [answers](answer) with the same `A` and `R`, and what it asks of `closure` and the arguments holds.
#[inline(always)]
pub unsafe fn call<A: Carry, R: Carry>(entry: Entry, closure: *mut (), arguments: A) -> R::Taken {
    unsafe extern "C-unwind" fn take<R: Carry>(place: *mut (), result: *const u64) {
        // SAFETY: `answer` has put an `R`, and passes the place below.
        unsafe { place.cast::<R::Taken>().write(Reader(result).take::<R>()) }
    }
    let (mut words, mut result) = (Words::new(), MaybeUninit::<R::Taken>::uninit());
    arguments.put(&mut words);
    // SAFETY: the caller's promise. An entry that returns has replied.
    unsafe {
        entry(closure, words.as_ptr(), Reply { place: result.as_mut_ptr().cast(), take: take::<R> });
        result.assume_init()
    }
}

/// The body of an [`Entry`].
///
/// # Safety
/// `arguments` and `reply` come from a [`call`] with the same `A` and `R`.
#[inline(always)]
pub unsafe fn answer<A: Carry, R: Carry>(
    arguments: *const u64,
    reply: Reply,
    body: impl FnOnce(A::Taken) -> R,
) {
    let mut words = Words::new();
    // SAFETY: the caller's promise.
    unsafe {
        body(Reader(arguments).take::<A>()).put(&mut words);
        (reply.take)(reply.place, words.as_ptr());
    }
}

/// A closure that one side makes and the other may call and drop.
pub struct Closure<A, R> {
    state: Object,
    entry: Entry,
    signature: PhantomData<fn(A) -> R>,
}

impl<A: Carry, R: Carry> Closure<A, R> {
    /// # Safety
    /// It is called by one thread at a time. It is called and dropped only on threads that may have `function`, and
    /// while what that borrows is there.
    pub unsafe fn new<F: FnMut(A::Taken) -> R>(function: F) -> Self {
        unsafe extern "C-unwind" fn entry<A: Carry, R: Carry, F: FnMut(A::Taken) -> R>(
            function: *mut (),
            arguments: *const u64,
            reply: Reply,
        ) {
            // SAFETY: only `Closure::call` comes here, under the promise made to `new`.
            unsafe { answer::<A, R>(arguments, reply, &mut *function.cast::<F>()) }
        }
        // SAFETY: the caller's promise.
        Self { state: unsafe { Object::new(function) }, entry: entry::<A, R, F>, signature: PhantomData }
    }

    /// One that any threads may call at once.
    pub fn shared<F: Fn(A::Taken) -> R + Send + Sync + 'static>(function: F) -> Self {
        unsafe extern "C-unwind" fn entry<A: Carry, R: Carry, F: Fn(A::Taken) -> R>(
            function: *mut (),
            arguments: *const u64,
            reply: Reply,
        ) {
            // SAFETY: only `Closure::call` comes here.
            unsafe { answer::<A, R>(arguments, reply, &*function.cast::<F>()) }
        }
        // SAFETY: any thread may have it, for as long as it likes.
        Self { state: unsafe { Object::new(function) }, entry: entry::<A, R, F>, signature: PhantomData }
    }

    #[inline]
    pub fn call(&self, arguments: A) -> R::Taken {
        // SAFETY: the entry was made for this state and these types, and its maker answers for the rest.
        unsafe { call::<A, R>(self.entry, self.state.address(), arguments) }
    }
}

impl<A, R> Carry for Closure<A, R> {
    type Taken = Self;

    fn put(self, words: &mut Words) {
        (self.state, self.entry as *mut ()).put(words);
    }

    unsafe fn take(words: &mut Reader) -> Self {
        // SAFETY: the caller's promise, so the address is an entry's.
        unsafe {
            let (state, entry) = words.take::<(Object, *mut ())>();
            Self { state, entry: std::mem::transmute::<*mut (), Entry>(entry), signature: PhantomData }
        }
    }
}

/// A future that one side makes and the other may poll and drop.
#[must_use]
pub struct Task<T>(Closure<Waker, Poll<T>>);

impl<T: Carry> Task<T> {
    pub fn new(future: impl Future<Output = T> + Send + 'static) -> Self {
        // SAFETY: any thread may have it, for as long as it likes.
        unsafe { Self::local(future) }
    }

    /// # Safety
    /// It is polled and dropped only on threads that may have `future`, and while what that borrows is there.
    pub unsafe fn local(future: impl Future<Output = T>) -> Self {
        let mut future = Box::pin(future);
        // SAFETY: the caller's promise, and polling takes the task exclusively.
        Self(unsafe { Closure::new(move |waker| future.as_mut().poll(&mut Context::from_waker(&waker))) })
    }
}

impl<T: Carry> Future for Task<T> {
    type Output = T::Taken;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T::Taken> {
        self.0.call(context.waker().clone())
    }
}

impl Wake for Closure<(), ()> {
    fn wake(self: Arc<Self>) {
        self.call(());
    }
}

carry_as! {
    impl<T> for Task<T> as Closure<Waker, Poll<T>> => Self { |task| task.0, |poll| Self(poll) }
    impl for Waker as Closure<(), ()> => Self {
        |waker| Closure::shared(move |()| waker.wake_by_ref()),
        |wake| Arc::new(wake).into(),
    }
}
