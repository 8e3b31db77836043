//! Adding processes to a running program.

#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::sync::OnceLock;

use super::comm::{Comm, named};
use super::self_launch::spawned;
use super::world::World;
use crate::Result;
use lull_core::fail;
use lull_core::{Program, Spawn};

impl Comm {
    /// Starts so many new ranks of `command`, which is a program and its arguments, and gives a communicator of these
    /// ranks followed by the new ones. All ranks must call it, and only the root's `command` and `ranks` count.
    ///
    /// The new ranks have a world of their own, and must call [`World::parent`] or, in C, `MPI_Intercomm_merge` with
    /// `high` set. They are started by the `lull` command that started this job or is on the `PATH`. Without one the
    /// root starts them itself, on its own host.
    pub fn spawn(
        &self,
        command: impl IntoIterator<Item = impl Into<OsString>>,
        ranks: usize,
        root: usize,
    ) -> Result<Self> {
        let (runtime, command) =
            (self.init_guard.runtime(), Vec::from_iter(command.into_iter().map(Into::into)));
        named("spawn", || {
            let both = self.untyped().meet(root, || {
                if command.is_empty() || !(1..=lull_core::MAX_RANKS).contains(&ranks) {
                    fail!(
                        Arg,
                        "it needs a program and 1 to {} ranks, not {command:?} and {ranks}",
                        lull_core::MAX_RANKS
                    );
                }
                let programs = vec![Program { ranks: ranks as u32, command, hints: Vec::new() }];
                runtime.dpm().start_job(Spawn { programs, launcher: None, stand_in: Some(spawned::serve) })
            })?;
            self.init_guard.finalize_at_exit();
            Ok(self.sibling(runtime.progress().block_on(both.merge(false))?))
        })
    }
}

impl World {
    /// If [`spawn`](Comm::spawn) started this job, the communicator that it gives. All ranks must make the first call.
    pub fn parent(&self) -> Result<Option<Comm>> {
        static JOINT: OnceLock<lull_core::Comm> = OnceLock::new();
        named("parent", || {
            let runtime = self.init_guard.runtime();
            if let Some(both) = runtime.dpm().take_parent() {
                let joint = runtime.progress().block_on(both.merge(true))?;
                JOINT.get_or_init(|| joint);
            }
            Ok(JOINT.get().map(|joint| self.sibling(joint.clone())))
        })
    }
}
