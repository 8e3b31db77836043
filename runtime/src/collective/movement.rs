//! The typed collectives that move data.
//!
//! # Safety
//! Each unsafe function asks that the memory behind its spans and blocks stays valid until it is done or dropped.

use super::parts::{NO_PARTS, Parted, even, start_of};
use super::route::Route;
use super::runner::Runner;
use crate::Result;
use crate::data::{BounceBuffer, Element, Outgoing, Payload, RecvStorage, Span, Value, type_tag_of};
use lull_core::coll::{CollArgs, OwnedBlocks, Root};
use lull_core::fail;
use lull_core::{Buffer, TypeTag};

/// The values that a rank sends, as bytes. They are valid while the values are borrowed.
pub struct SendBlocks {
    blocks: OwnedBlocks,
    count: usize,
    _bounces: (Option<BounceBuffer>, Vec<BounceBuffer>),
}

impl SendBlocks {
    #[inline]
    pub fn one<P: Payload + ?Sized>(data: &P) -> Result<Self> {
        let Outgoing { buffer, bounce } = data.outgoing()?;
        let blocks = match buffer.contiguous() {
            Some(start) => even(start, buffer.size()),
            None => OwnedBlocks::Listed(vec![buffer]),
        };
        Ok(Self { blocks, count: 1, _bounces: (bounce, Vec::new()) })
    }

    /// One value for each part of the route. A rank that has no parts ignores its values.
    pub fn each<V: Value>(runner: &impl Runner, route: Route, values: &[V]) -> Result<Self> {
        let (count, mut bounces) = (route.parts(runner.comm())?.0, (None, Vec::new()));
        let blocks = match V::BYTES {
            _ if count == 0 => NO_PARTS,
            _ if count != values.len() => fail!(Count, "there are {} values for {count} ranks", values.len()),
            Some(size) if V::IS_PLAIN => even(values.as_ptr().cast_mut().cast(), size),
            Some(size) => even(bounces.0.insert(joined(values, count * size)?).0.as_mut_ptr(), size),
            None => {
                let all = values.iter().map(|value| {
                    let Outgoing { buffer, bounce } = value.outgoing()?;
                    bounces.1.extend(bounce);
                    Ok(buffer)
                });
                OwnedBlocks::Listed(all.collect::<Result<_>>()?)
            }
        };
        Ok(Self { blocks, count, _bounces: bounces })
    }
}

/// The bytes of all the values, of which there are so many in all.
pub fn joined<V: Value>(values: &[V], bytes: usize) -> Result<BounceBuffer> {
    let mut bounce = BounceBuffer::new(bytes)?;
    let mut rest = &mut bounce.0[..];
    for value in values {
        let outgoing = value.outgoing()?;
        let part = rest.split_off_mut(..outgoing.buffer.size()).expect("the bytes were counted");
        // SAFETY: the value is borrowed, and the part has its size.
        unsafe { outgoing.buffer.pack(0, part) };
    }
    Ok(bounce)
}

/// Gives every rank the root's value.
#[inline]
pub async fn broadcast<V: Value>(runner: &impl Runner, value: V, root: usize) -> Result<V> {
    let step = |data, type_tag| {
        // SAFETY: each buffer is a local's, which outlives the step. The root only reads its own.
        unsafe { runner.run(CollArgs::Broadcast { data, root: Root::Rank(root) }, type_tag) }
    };
    let own = if runner.is_root(root)? { Some(value.outgoing()?) } else { None };
    let mut size = V::BYTES.or(own.as_ref().map(|own| own.buffer.size())).unwrap_or(0);
    if V::BYTES.is_none() {
        step(Buffer::bytes((&raw mut size).cast(), size_of::<usize>()), TypeTag::LENGTHS).await?;
    }
    if let Some(own) = own {
        return step(own.buffer.clone(), V::type_tag()).await.map(|()| value);
    }
    drop(value);
    let mut storage = RecvStorage::new(size)?;
    step(storage.buffer(), V::type_tag()).await?;
    storage.finish()
}

/// Overwrites the elements with the root's.
#[inline]
pub async unsafe fn broadcast_into<T: Element>(
    runner: &impl Runner,
    data: Span<T>,
    root: usize,
) -> Result<()> {
    // SAFETY: the caller's promise, and the bounce buffers outlive the step.
    unsafe {
        let step =
            |data| runner.run(CollArgs::Broadcast { data, root: Root::Rank(root) }, type_tag_of::<T>());
        if runner.is_root(root)? {
            let own = data.outgoing()?;
            return step(own.buffer.clone()).await;
        }
        let into = data.incoming()?;
        step(into.buffer.clone()).await?;
        into.finish(data.bytes())
    }
}

/// Fills `sizes` with the size of each part that this rank is about to receive.
async fn learn_sizes(
    runner: &impl Runner,
    route: Route,
    send_blocks: &SendBlocks,
    sizes: &mut [usize],
) -> Result<()> {
    let mut own: Vec<usize> =
        (0..send_blocks.count).map(|index| send_blocks.blocks.get(index).size()).collect();
    let blocks = |sizes: &mut [usize]| even(sizes.as_mut_ptr().cast(), size_of::<usize>());
    let collective = route.collective(runner.comm(), blocks(&mut own), blocks(sizes), true);
    // SAFETY: both lists have a number for each part, and outlive the step.
    unsafe { runner.run(collective, TypeTag::LENGTHS) }.await
}

/// Sends the blocks, which hold what `V` is received from, and gives the values that arrive.
pub async unsafe fn deal<V: Value>(
    runner: &impl Runner,
    route: Route,
    send_blocks: SendBlocks,
) -> Result<Vec<V>> {
    let count = route.parts(runner.comm())?.1;
    let step = async |into| {
        route.check(runner.comm().rank(), &send_blocks.blocks, &into)?;
        let collective =
            route.collective(runner.comm(), send_blocks.blocks.clone(), into, V::BYTES.is_some());
        // SAFETY: the caller's promise, and each room below outlives the step.
        unsafe { runner.run(collective, V::type_tag()) }.await
    };
    let Some(size) = V::BYTES else {
        let mut sizes = vec![0; count];
        learn_sizes(runner, route, &send_blocks, &mut sizes).await?;
        let mut storages = sizes.into_iter().map(RecvStorage::<V>::new).collect::<Result<Vec<_>>>()?;
        step(OwnedBlocks::Listed(storages.iter_mut().map(RecvStorage::buffer).collect())).await?;
        return storages.into_iter().map(RecvStorage::finish).collect();
    };
    if V::IS_PLAIN {
        let mut values: Vec<V> = (0..count).map(|_| V::blank(size).expect("it is plain")).collect();
        let into = even(values.as_mut_ptr().cast(), size);
        step(into).await?;
        return Ok(values);
    }
    let mut bounce = BounceBuffer::new(count * size)?;
    let into = even(bounce.0.as_mut_ptr(), size);
    step(into).await?;
    (0..count).map(|index| V::decode(&bounce.0[index * size..][..size])).collect()
}

/// Deals the root's blocks out.
pub async unsafe fn scatter<V: Value>(
    runner: &impl Runner,
    root: usize,
    send_blocks: SendBlocks,
) -> Result<V> {
    let (route, mut size) = (Route::Scatter(root), [V::BYTES.unwrap_or(0)]);
    if V::BYTES.is_none() {
        learn_sizes(runner, route, &send_blocks, &mut size).await?;
    }
    let mut storage = RecvStorage::new(size[0])?;
    let into = even(start_of(&storage.buffer()), size[0]);
    route.check(runner.comm().rank(), &send_blocks.blocks, &into)?;
    let collective = route.collective(runner.comm(), send_blocks.blocks.clone(), into, V::BYTES.is_some());
    // SAFETY: the caller's promise, and the storage outlives the step.
    unsafe { runner.run(collective, V::type_tag()) }.await?;
    storage.finish()
}

/// Sends the parts of `data`, and fills those of `into`. A side that has no parts on this rank is not used.
#[inline(always)]
pub async unsafe fn deal_into<T: Element>(
    runner: &impl Runner,
    route: Route,
    data: Parted<'_, T>,
    into: Parted<'_, T>,
) -> Result<()> {
    let (sent, received) = route.parts(runner.comm())?;
    if sent > 0 {
        data.total(sent)?;
    }
    let total = if received > 0 { into.total(received)? } else { 0 };
    // SAFETY: the caller's promise, and the bounce buffers outlive the step.
    unsafe {
        // Runs are used as they are, since moving what describes them would cost a small call a tenth of its time.
        let (mut outgoing, mut incoming) = (None, None);
        let send = match data.span.as_run() {
            _ if sent == 0 => NO_PARTS,
            Some(run) => data.cut(&run, sent),
            None => data.cut(&outgoing.insert(data.span.copied()?).buffer, sent),
        };
        let receive = match into.span.as_run() {
            _ if received == 0 => NO_PARTS,
            Some(run) => into.cut(&run, received),
            None => into.cut(&incoming.insert(into.span.incoming_run()?).buffer, received),
        };
        let is_even = data.counts.is_none() && into.counts.is_none();
        route.check(runner.comm().rank(), &send, &receive)?;
        runner.run(route.collective(runner.comm(), send, receive, is_even), type_tag_of::<T>()).await?;
        incoming.map_or(Ok(()), |it| it.finish(total * T::WIRE_SIZE))
    }
}
