//! Write-behind: small writes wait in memory, to go out together.

use std::collections::BTreeMap;
use std::ops::Range;

use lull_core::datatype::{Constructor, Stride, Unit};
use lull_core::{Buffer, Datatype};
use lull_core::{Error, Result};

use super::driver::Driver;
use super::flat_view::{Access, FlatView};
use super::independent;

/// What it costs to keep track of one run, while it waits and while it is written.
const RUN_OVERHEAD: usize = 160;

/// The writes that a rank has reported as done, and has yet to make.
#[derive(Default)]
pub(super) struct WriteCache {
    /// The data, in the order in which it came.
    log: Vec<u8>,
    /// By offset in the file, the part of the log that goes there. No two overlap.
    runs: BTreeMap<u64, Range<usize>>,
    /// Why earlier writes were lost. Every later sync and close reports it.
    loss: Option<Error>,
}

impl WriteCache {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether there is nothing to write, and no loss to report.
    pub fn is_settled(&self) -> bool {
        self.is_empty() && self.loss.is_none()
    }

    /// The size that the file has at least, once these writes are made.
    pub fn end(&self) -> u64 {
        self.runs.last_key_value().map_or(0, |(offset, run)| offset + run.len() as u64)
    }

    /// Makes the writes now if `access` may meet any of them.
    pub fn clear_way(&mut self, driver: &Driver, access: &Access) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let span = access.span();
        match self.runs.range(..span.end).next_back() {
            Some((offset, run)) if offset + run.len() as u64 > span.start => self.flush(driver),
            _ => Ok(()),
        }
    }

    /// Takes a write on, if it fits in `limit` bytes, and says whether it did. Either way, no older write can
    /// overwrite it later.
    ///
    /// # Safety
    /// `data` is readable, and at least as long as the access.
    pub unsafe fn hold(
        &mut self,
        driver: &Driver,
        access: &Access,
        data: &Buffer,
        limit: usize,
    ) -> Result<bool> {
        if limit == 0 {
            return self.clear_way(driver, access).map(|()| false);
        }
        let runs = access.len() / access.shortest_run() + 2;
        let cost = access.len().saturating_add(runs.saturating_mul(RUN_OVERHEAD));
        if cost <= limit && self.log.len() + self.runs.len() * RUN_OVERHEAD > limit - cost {
            self.flush(driver)?;
        }
        if cost > limit || self.log.try_reserve(access.len()).is_err() {
            return self.clear_way(driver, access).map(|()| false);
        }
        let mut at = self.log.len();
        self.log.resize(at + access.len(), 0);
        // SAFETY: the caller's promise.
        unsafe { data.pack(0, &mut self.log[at..]) };
        access.for_each_run(0..access.len(), |offset, len| {
            self.insert(offset, at..at + len);
            at += len;
        });
        Ok(true)
    }

    fn insert(&mut self, offset: u64, run: Range<usize>) {
        let end = offset + run.len() as u64;
        self.cut_at(offset);
        self.cut_at(end);
        self.runs.extract_if(offset..end, |_, _| true).for_each(drop);
        match self.runs.range_mut(..offset).next_back() {
            Some((start, before)) if start + before.len() as u64 == offset && before.end == run.start => {
                before.end = run.end
            }
            _ => drop(self.runs.insert(offset, run)),
        }
    }

    /// Splits the run that straddles `offset`, if one does.
    fn cut_at(&mut self, offset: u64) {
        if let Some((start, run)) = self.runs.range_mut(..offset).next_back()
            && offset - start < run.len() as u64
        {
            let tail = run.start + (offset - start) as usize..run.end;
            run.end = tail.start;
            self.runs.insert(offset, tail);
        }
    }

    /// Makes the writes, without help from other ranks.
    pub fn flush(&mut self, driver: &Driver) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.flush_with(|everything| {
            // SAFETY: `flush_with` keeps the memory for the access.
            everything.and_then(|(access, data)| unsafe { independent::write(driver, access, data) })
        })
    }

    /// Hands all the writes to `write` as one access, whose memory lasts until that returns.
    pub fn flush_with(&mut self, write: impl FnOnce(Result<(&Access, &Buffer)>) -> Result<()>) -> Result<()> {
        let (mut log, runs) = (std::mem::take(&mut self.log), std::mem::take(&mut self.runs));
        let stride =
            |run: &Range<usize>| Stride { offset: run.start as isize, len: run.len(), step: 0, count: 1 };
        let data = Buffer::strided(log.as_mut_ptr(), runs.values().map(stride));
        let (displacements, blocks) =
            runs.into_iter().map(|(offset, run)| (offset as isize, run.len())).unzip();
        let access = Datatype::derive(Constructor::Indexed {
            blocks,
            displacements,
            unit: Unit::Bytes,
            item: Datatype::BYTE,
        })
        .and_then(|tile| FlatView::new(0, tile, "write cache")?.access(0, data.size()));
        write(access.as_ref().map(|access| (access, &data)).map_err(Clone::clone)).inspect_err(|error| {
            if data.size() > 0 {
                let cause = format!("{}; writes that were held back are lost", error.cause());
                self.note_loss(Error::new(error.kind(), cause));
            }
        })
    }

    pub fn note_loss(&mut self, error: Error) {
        self.loss.get_or_insert(error);
    }

    /// Fails if any write was ever lost.
    pub fn account(&self) -> Result<()> {
        self.loss.clone().map_or(Ok(()), Err)
    }
}
