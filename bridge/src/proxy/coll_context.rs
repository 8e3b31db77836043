//! A collective call whose steps the guest takes itself.

use bytemuck::Pod;
use lull_core::coll::{self, Blocks};
use lull_core::{BYTE, Buffer, Result, TypeTag};

use crate::abi::Task;
use crate::{calls, proxies};

proxies! {
    pub struct CollContext(lull_core::CollContext);
}

pub type Transfer = Task<Result<usize>>;

calls! {
    impl CollContext {
        pub fn owned(self: &Self) -> CollContext = |call| CollContext::of(call.owned());
        pub fn with_type_tag(self: &Self, type_tag: TypeTag) -> CollContext =
            |call| CollContext::of(call.with_type_tag(type_tag).owned());
        unsafe fn start_send(self: &Self, to: usize, data: Buffer) -> Transfer =
            |call| Task::new(coll::CollTransport::send(call, to, data));
        unsafe fn start_receive(self: &Self, from: usize, into: Buffer) -> Transfer =
            |call| Task::new(coll::CollTransport::receive(call, from, into));
        fn gather_bytes(self: &Self, own: Vec<u8>) -> Task<Result<Vec<u8>>> = |call| {
            let call = call.clone();
            Task::new(async move {
                let mut all = own.repeat(call.comm().size());
                let blocks = Blocks::even(all.as_mut_ptr(), own.len(), &BYTE);
                // SAFETY: `all` has a block for each rank, and outlives the call.
                unsafe { coll::allgather(&call, None, blocks) }.await.map(|()| all)
            })
        };
    }
}

impl CollContext {
    pub async fn gather_all<T: Pod>(&self, own: T) -> Result<Vec<T>> {
        Ok(bytemuck::pod_collect_to_vec(&self.gather_bytes(bytemuck::bytes_of(&own).into()).await?))
    }
}

pub trait CollTransport {
    unsafe fn send(&self, to: usize, data: Buffer) -> Transfer;
    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer;
}

impl CollTransport for CollContext {
    unsafe fn send(&self, to: usize, data: Buffer) -> Transfer {
        // SAFETY: the caller's promise.
        unsafe { self.start_send(to, data) }
    }

    unsafe fn receive(&self, from: usize, into: Buffer) -> Transfer {
        // SAFETY: the caller's promise.
        unsafe { self.start_receive(from, into) }
    }
}
