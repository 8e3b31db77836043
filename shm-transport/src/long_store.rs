//! Copying into a long buffer of the program's, which may be in no cache.
//!
//! A plain store first fetches its line. Where that comes from memory, writing past the cache is up to twice as fast;
//! where it is cached, that is slower, and leaves the program to fetch its data. So each stretch of the buffer begins
//! with a race between the two.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use crate::layout::LINE;
use crate::non_temporal::{finish_loads, finish_streams, stream};

/// The bytes for which a race's verdict holds. Races lie at fixed offsets, so a buffer's next use finds the plain
/// piece cached if there is room for it. Otherwise what was once written past the cache would be so for ever.
const STRETCH: usize = 1 << 20;

/// The bytes that each side copies in a race.
const HEAT: usize = 8 << 10;

/// Writing past the cache must take less than this share of the time.
const MARGIN: f32 = 0.8;

/// It must win so many races in a row. Any buffer is cold at first, and only plain stores warm it.
const CONVICTION: u8 = 8;

thread_local! {
    /// How many of the latest races it has won in a row, up to that.
    static WINS: Cell<u8> = const { Cell::new(0) };
    /// A plain copy that is as quick as this needs no race.
    static QUICKEST_STREAM: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Whether [`store_long`] is worth calling for `len` bytes of a buffer of that `size`.
#[inline(always)]
pub fn is_long_store(len: usize, size: usize) -> bool {
    cfg!(target_arch = "x86_64") && len >= 2 * HEAT && size >= STRETCH / 4
}

/// Copies `len` bytes to a place that is `offset` bytes into its buffer. `plain` is the usual copy.
///
/// # Safety
/// As for `ptr::copy_nonoverlapping`, which `plain` must do.
#[inline(never)]
pub unsafe fn store_long(
    from: *const u8,
    to: *mut u8,
    len: usize,
    offset: usize,
    plain: impl Fn(*const u8, *mut u8, usize),
) {
    let copy = |streams: bool, start: usize, len: usize| {
        let (from, to) = (from.wrapping_add(start), to.wrapping_add(start));
        if streams {
            // SAFETY: each call is for a part of what the caller vouches for, and the stores are finished next.
            unsafe { stream(from, to, len) };
            finish_streams();
        } else {
            plain(from, to, len);
        }
    };
    let mut done = 0;
    while done < len {
        let within = (offset + done) % STRETCH;
        let end = len.min(done + STRETCH - within);
        if within < 2 * HEAT && end - done >= 2 * HEAT {
            let start = done;
            // Otherwise both sides would mostly wait for the source.
            for at in (start..start + 2 * HEAT).step_by(LINE) {
                // SAFETY: the byte is within the source.
                unsafe { from.add(at).cast::<MaybeUninit<u8>>().read_volatile() };
            }
            finish_loads();
            let has_won = race(|streams| {
                let began = Instant::now();
                copy(streams, done, HEAT);
                done = if streams { start + 2 * HEAT } else { start + HEAT };
                began.elapsed()
            });
            WINS.set(if has_won { CONVICTION.min(WINS.get() + 1) } else { 0 });
        }
        copy(WINS.get() == CONVICTION, done, end - done);
        done = end;
    }
}

/// Says whether writing past the cache wins. `time` copies the next [`HEAT`] bytes, in that way or plainly.
fn race(mut time: impl FnMut(bool) -> Duration) -> bool {
    let to_beat = time(false).mul_f32(MARGIN);
    if QUICKEST_STREAM.get().is_some_and(|quickest| quickest >= to_beat) {
        return false;
    }
    let streamed = time(true);
    QUICKEST_STREAM.set(Some(QUICKEST_STREAM.get().map_or(streamed, |quickest| quickest.min(streamed))));
    streamed < to_beat
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_the_same_whichever_way_wins() {
        let source: Vec<u8> = (0..2 * STRETCH + 70_000).map(|index| (index % 251) as u8).collect();
        let cases = [(0, 2 * HEAT), (3, 2 * HEAT + 1), (STRETCH - 5, 40_000), (77, source.len())];
        for ((offset, len), is_cold) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
            let mut buffer = vec![0; offset + len + LINE];
            let plain = |from: *const u8, to: *mut u8, len| {
                // SAFETY: it is given parts of the two vectors.
                unsafe { to.copy_from_nonoverlapping(from, len) };
                std::thread::sleep(Duration::from_millis(if is_cold { 2 } else { 0 }));
            };
            WINS.set(if is_cold { CONVICTION } else { 0 });
            // SAFETY: both have room for `len` bytes.
            unsafe { store_long(source.as_ptr(), buffer[offset..].as_mut_ptr(), len, offset, plain) };
            assert!(buffer[offset..][..len] == source[..len], "{len} bytes at {offset}");
            assert!(buffer[..offset].iter().chain(&buffer[offset + len..]).all(|&byte| byte == 0));
        }
    }

    #[test]
    fn streaming_must_win_clearly_and_is_not_tried_against_a_quick_copy() {
        let verdict = |plain, streamed: Option<u64>| {
            race(|streams| {
                Duration::from_nanos(if streams { streamed.expect("it cannot win") } else { plain })
            })
        };
        assert!(!verdict(450, Some(400)));
        assert!(verdict(900, Some(420)));
        assert!(!verdict(900, Some(800)));
        assert!(!verdict(200, None));
    }
}
