//! Telling a program's strategy what a wait is for, from what the rank would show `lull top`.

use lull_monitor::status_table::{WaitItem, WaitSnapshot};

use super::WaitKind;

/// The messages of windows and files look like any others, so their calls are known by name: whole, or by its start.
const CALLS: [(WaitKind, &[&str], &[&str]); 2] = [
    (
        WaitKind::Window,
        &[
            "window",
            "fence",
            "lock",
            "flush",
            "free",
            "put",
            "get",
            "accumulate",
            "fetch_and_accumulate",
            "swap",
            "compare_and_swap",
        ],
        &["MPI_Win_", "MPI_Put", "MPI_Get", "MPI_Accumulate", "MPI_Fetch_and_op", "MPI_Compare_and_swap"],
    ),
    (
        WaitKind::File,
        &[
            "open",
            "close",
            "sync",
            "preallocate",
            "set_size",
            "set_view",
            "set_atomic",
            "seek_shared",
            "shared_position",
        ],
        &["MPI_File_", "read", "write"],
    ),
];

impl WaitKind {
    /// That of a wait in the `call` of this name.
    pub(in crate::progress) fn of(call: &[u8], snapshot: &WaitSnapshot) -> Self {
        let named = CALLS.iter().find(|(_, names, prefixes)| {
            names.iter().any(|name| call == name.as_bytes())
                || prefixes.iter().any(|prefix| call.starts_with(prefix.as_bytes()))
        });
        let item = &snapshot.awaited[0];
        match (named, item.kind) {
            (Some(&(kind, ..)), _) => kind,
            (_, WaitItem::NOTHING) if call.starts_with(b"send") || call.ends_with(b"end") => Self::Send,
            (_, WaitItem::NOTHING) => Self::Other,
            _ if item.is_finalize_barrier() => Self::Other,
            _ if item.is_collective() => Self::Collective,
            (_, WaitItem::RECEIVE) => Self::Receive,
            _ => Self::Send,
        }
    }
}
