//! One rank's own reads and writes. Memory beyond the user's stays bounded, however large or fine the access.

use std::ops::Range;
use std::slice;

use lull_core::Buffer;
use lull_core::Result;
use smallvec::SmallVec;

use super::driver::{Driver, Piece, ReadBuf, as_uninit};
use super::flat_view::Access;
use super::scratch;

/// How much scattered memory is packed at a time.
const MAX_PACKED: usize = 4 << 20;
/// How many pieces are listed at a time.
const MAX_PIECES: usize = 64 << 10;

type Pieces = SmallVec<[Piece; 2]>;

/// Cuts an access into batches, each with its pieces, of which none touch.
fn batches(access: &Access, data: &Buffer) -> impl Iterator<Item = (Range<usize>, Pieces)> {
    let most = if data.contiguous().is_some() { usize::MAX } else { MAX_PACKED };
    let step = access.shortest_run().saturating_mul(MAX_PIECES).min(most);
    (0..access.len()).step_by(step).map(move |start| {
        let bytes = start..start + step.min(access.len() - start);
        let (mut pieces, mut at) = (Pieces::new(), 0);
        access.for_each_run(bytes.clone(), |offset, len| {
            match pieces.last_mut() {
                Some(last) if last.end() == offset => last.len += len,
                _ => pieces.push(Piece { offset, at, len }),
            }
            at += len;
        });
        (bytes, pieces)
    })
}

fn bounce_buffer(access: &Access, data: &Buffer) -> Result<Vec<u8>> {
    if data.contiguous().is_some() { Ok(Vec::new()) } else { scratch(access.len().min(MAX_PACKED)) }
}

/// # Safety
/// `data` is readable, unchanged meanwhile, and at least as long as the access.
pub(super) unsafe fn write(driver: &Driver, access: &Access, data: &Buffer) -> Result<()> {
    let mut bounce = bounce_buffer(access, data)?;
    batches(access, data).try_for_each(|(bytes, pieces)| {
        // SAFETY: the caller's promise.
        let memory = unsafe {
            match data.contiguous() {
                Some(start) => slice::from_raw_parts(start.add(bytes.start).cast(), bytes.len()),
                None => {
                    data.pack(bytes.start, &mut bounce[..bytes.len()]);
                    as_uninit(&bounce)
                }
            }
        };
        driver.write(&pieces, memory)
    })
}

/// Says how many bytes came before the end of the file. Holes of up to `hole` bytes are read and dropped.
///
/// # Safety
/// `data` is writable, untouched by others meanwhile, and at least as long as the access.
pub(super) unsafe fn read(driver: &Driver, access: &Access, data: &Buffer, hole: usize) -> Result<usize> {
    let mut bounce = bounce_buffer(access, data)?;
    for (bytes, pieces) in batches(access, data) {
        let memory = match data.contiguous() {
            // SAFETY: the caller's promise.
            Some(start) => ReadBuf::uninit(unsafe {
                slice::from_raw_parts_mut(start.add(bytes.start).cast(), bytes.len())
            }),
            None => ReadBuf::new(&mut bounce[..bytes.len()]),
        };
        let end = driver.read(&pieces, memory, hole)?;
        let cut = pieces.iter().find(|piece| piece.end() > end);
        let done = cut.map_or(bytes.len(), |piece| piece.at + end.saturating_sub(piece.offset) as usize);
        if data.contiguous().is_none() {
            // SAFETY: the caller's promise.
            unsafe { data.unpack(bytes.start, &bounce[..done]) };
        }
        if cut.is_some() {
            return Ok(bytes.start + done);
        }
    }
    Ok(access.len())
}
