//! Making communicators from others. Each function is collective, and begins its call before it returns the future.

use bytemuck::{Pod, Zeroable};

use super::{CollContext, Comm, ContextId, ContextOffset};
use crate::coll::{self, Blocks, CollTransport};
use crate::datatype::{BYTE, Buffer};
use crate::p2p::{Collective, Group};
use crate::{Result, fail};

/// What each rank tells the others in a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SplitEntry {
    context: ContextId,
    colour: i64,
    key: i64,
    takes_part: u64,
}

pub(super) fn buffer_of<T: Pod>(values: &mut [T]) -> Buffer {
    Buffer::bytes(values.as_mut_ptr().cast(), size_of_val(values))
}

impl<C: std::borrow::Borrow<Comm> + Send + Sync> CollContext<C> {
    pub(super) async fn broadcast<T: Pod + Send>(&self, values: &mut [T], root: usize) -> Result<()> {
        let data = buffer_of(values);
        // SAFETY: the values are borrowed until the call ends.
        unsafe { coll::broadcast(self, &data, root) }.await
    }

    /// Gives every rank's value.
    pub async fn gather_all<T: Pod + Send>(&self, own: T) -> Result<Vec<T>> {
        let mut all = vec![own; self.size()];
        let blocks = Blocks::even(all.as_mut_ptr().cast(), size_of::<T>(), &BYTE);
        // SAFETY: `all` has a block for each rank, and outlives the call.
        unsafe { coll::allgather(self, None, blocks) }.await?;
        Ok(all)
    }

    pub(super) async fn swap<T: Pod + Send>(
        &self,
        other: usize,
        ours: &mut [T],
        theirs: &mut [T],
    ) -> Result<()> {
        // SAFETY: both are borrowed until the transfers end.
        let (send, receive) =
            unsafe { (self.send(other, buffer_of(ours)), self.receive(other, buffer_of(theirs))) };
        send.await.and(receive.await).map(drop)
    }

    async fn agree_on_context(&self) -> Result<ContextId> {
        let mut context = [self.comm().process().fresh_context()];
        self.broadcast(&mut context, 0).await?;
        Ok(context[0])
    }
}

impl Comm {
    /// A communicator with the same groups and topology, and a context of its own.
    pub fn dup(&self) -> impl Future<Output = Result<Self>> + Send + use<> {
        let call = self.call_everyone(Collective::Dup).owned();
        async move {
            let (context, old) = (call.agree_on_context().await?, call.comm());
            let new = Self::new(
                old.process(),
                context,
                old.group().clone(),
                old.rank(),
                old.remote_group().cloned(),
            );
            if let Some(topology) = old.topology() {
                _ = new.0.topology.set(topology.clone());
            }
            Ok(new)
        }
    }

    /// A communicator of the ranks with the caller's colour, ordered by key and then by rank. There is none
    /// without a colour or, in an inter-communicator, if the remote group lacks it.
    pub fn split(
        &self,
        colour: Option<i64>,
        key: i64,
    ) -> impl Future<Output = Result<Option<Self>>> + Send + use<> {
        let call = self.call_everyone(Collective::Split).owned();
        async move {
            let (old, process) = (call.comm(), call.comm().process());
            let (context, takes_part) = (process.fresh_context(), colour.is_some().into());
            let entries =
                call.gather_all(SplitEntry { context, colour: colour.unwrap_or(0), key, takes_part }).await?;
            let mut fellows: Vec<_> = (entries.iter().enumerate())
                .filter(|(_, entry)| entry.takes_part != 0 && Some(entry.colour) == colour)
                .map(|(rank, entry)| (entry.key, call.peer(rank)))
                .collect();
            fellows.sort_by_key(|&(key, _)| key);
            let among = |group: &Group| -> Group {
                fellows.iter().map(|&(_, peer)| peer).filter(|&peer| group.rank_of(peer).is_some()).collect()
            };
            let (group, remote) = (among(old.group()), old.remote_group().map(among));
            let rank = group.peers().position(|peer| peer == process.peer());
            // The new communicators have no member in common, so they can share a context.
            Ok(rank
                .filter(|_| remote.as_ref().is_none_or(|remote| remote.size() > 0))
                .map(|rank| Self::new(process, entries[0].context, group, rank, remote)))
        }
    }

    /// A communicator of `group`, for its members. Other ranks may pass other groups that share no member with it.
    pub async fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.check_contains(group)?;
        let rank = group.rank_of(self.process().peer());
        let name = if self.remote_group().is_some() {
            Some(0)
        } else {
            group.peer(0).and_then(|first| self.group().rank_of(first))
        };
        self.split(rank.and(name).map(|name| name as i64), rank.unwrap_or(0) as i64).await
    }

    /// Like [`create`](Self::create), but collective over the members alone. `tag` keeps concurrent calls apart.
    pub async fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        self.check_contains(group)?;
        self.gather_members(group, tag).await
    }

    /// Uses this communicator's context for a group that need not be part of it.
    pub(super) async fn gather_members(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        let Some(rank) = group.rank_of(self.process().peer()) else { return Ok(None) };
        let with_context = |context| Self::new(self.process(), context, group.clone(), rank, None);
        let context =
            with_context(self.0.context).call_on(ContextOffset::Subgroup, tag).agree_on_context().await?;
        Ok(Some(with_context(context)))
    }

    fn check_contains(&self, group: &Group) -> Result<()> {
        match group.peers().position(|peer| self.group().rank_of(peer).is_none()) {
            Some(rank) => fail!(Group, "rank {rank} of the group is not in the communicator"),
            None => Ok(()),
        }
    }

    /// The two groups of an inter-communicator as one, with the group that says `high` last.
    pub async fn merge(&self, high: bool) -> Result<Self> {
        let call = self.call_everyone(Collective::Merge);
        let entries = call.gather_all([self.process().fresh_context(), high.into()]).await?;
        let mut ranks: Vec<_> = (0..entries.len()).collect();
        ranks.sort_by_key(|&rank| entries[rank][1]);
        let rank = ranks.iter().position(|&rank| rank == call.rank()).expect("the caller is among all ranks");
        Ok(Self::new(
            self.process(),
            entries[0][0],
            ranks.iter().map(|&rank| call.peer(rank)).collect(),
            rank,
            None,
        ))
    }
}
