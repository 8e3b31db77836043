//! lull's settings as control variables. All are text, as in the environment, and the two modes may be written.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use lull_core::config::settings::{Setting, TABLE};
use lull_core::{ProgressMode, WaitMode};
use parking_lot::Mutex;

use super::{ToolResult, Tools, index_of, invalid, item, serve};
use crate::prelude::*;

const WAIT: &str = "LULL_WAIT";
const PROGRESS: &str = "LULL_PROGRESS";
/// The room that a text needs, with its final zero. Longer ones are cut.
const TEXT_SIZE: usize = 1024;

/// The modes that were written before the runtime started.
static EARLY_WAIT: Mutex<Option<WaitMode>> = Mutex::new(None);
static EARLY_PROGRESS: Mutex<Option<ProgressMode>> = Mutex::new(None);
/// Whether a tool may read counters while another thread is in the runtime.
static HAS_THREADS: AtomicBool = AtomicBool::new(false);

/// Gives a runtime that has started what was written for it.
pub fn apply_early_writes(runtime: &Runtime) {
    if HAS_THREADS.load(Relaxed) {
        runtime.progress().enable_threads_abruptly();
    }
    EARLY_WAIT.lock().take().inspect(|&mode| runtime.progress().set_wait_mode(mode));
    EARLY_PROGRESS.lock().take().inspect(|&mode| runtime.progress().set_progress_mode(mode));
}

pub(super) fn ask_for_threads() {
    HAS_THREADS.store(true, Relaxed);
    any_runtime().inspect(|runtime| apply_early_writes(runtime));
}

fn is_writable(setting: &Setting) -> bool {
    matches!(setting.variable, WAIT | PROGRESS)
}

fn text_of(setting: &Setting) -> String {
    let progress = any_runtime().map(|runtime| runtime.progress());
    let chosen = match setting.variable {
        WAIT => progress.map(|it| it.wait_mode()).or(*EARLY_WAIT.lock()).map(|mode| mode.to_string()),
        PROGRESS => {
            progress.map(|it| it.progress_mode()).or(*EARLY_PROGRESS.lock()).map(|mode| mode.to_string())
        }
        _ => None,
    };
    let given = chosen.or_else(|| std::env::var(setting.variable).ok()).unwrap_or_default();
    Some(given.trim()).filter(|text| !text.is_empty()).unwrap_or(setting.default).into()
}

fn setting_of(tools: &Tools, handle: In<ControlHandle>) -> ToolResult<&'static Setting> {
    tools.controls.get(&handle.raw()).map(|&index| &TABLE[index]).ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
}

pub fn MPI_T_cvar_get_num(num_cvar: ArrayOut<Int>) -> c_int {
    serve(|_| num_cvar.give(TABLE.len() as i64))
}

pub fn MPI_T_cvar_get_index(name: Text, cvar_index: ArrayOut<Int>) -> c_int {
    serve(|_| cvar_index.give(index_of(TABLE.iter().map(|setting| setting.variable), name)?))
}

pub fn MPI_T_cvar_get_info(
    cvar_index: c_int,
    name: TextOut,
    name_len: ArrayOut<Int>,
    verbosity: ArrayOut<Int>,
    datatype: ArrayOut<Datatype>,
    enumtype: ArrayOut<EnumHandle>,
    desc: TextOut,
    desc_len: ArrayOut<Int>,
    bind: ArrayOut<Int>,
    scope: ArrayOut<Int>,
) -> c_int {
    serve(|_| {
        let setting = item(TABLE, cvar_index)?;
        name.set_if_given(setting.variable, name_len)?;
        desc.set_if_given(setting.help, desc_len)?;
        verbosity.set_if_given(MPI_T_VERBOSITY_USER_BASIC)?;
        datatype.set_if_given(MPI_CHAR)?;
        enumtype.set_if_given(0)?;
        bind.set_if_given(MPI_T_BIND_NO_OBJECT)?;
        scope.set_if_given(if is_writable(setting) { MPI_T_SCOPE_LOCAL } else { MPI_T_SCOPE_READONLY })
    })
}

pub fn MPI_T_cvar_handle_alloc(
    cvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: ArrayOut<ControlHandle>,
    count: ArrayOut<Int>,
) -> c_int {
    serve(|tools| {
        let fresh = item(TABLE, cvar_index).map(|_| tools.fresh_handle())?;
        count.give(TEXT_SIZE as i64)?;
        handle.give(fresh)?;
        tools.controls.insert(fresh, cvar_index as usize);
        Ok(())
    })
}

pub fn MPI_T_cvar_handle_free(handle: ArrayOut<ControlHandle>) -> c_int {
    serve(|tools| {
        tools.controls.remove(&handle.get(0)?).ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))?;
        handle.give(0)
    })
}

pub fn MPI_T_cvar_read(handle: In<ControlHandle>, buf: ValueOut) -> c_int {
    serve(|tools| {
        let text = text_of(setting_of(tools, handle)?);
        buf.set(&[&text.as_bytes()[..text.len().min(TEXT_SIZE - 1)], &[0]].concat())
    })
}

pub fn MPI_T_cvar_write(handle: In<ControlHandle>, buf: ValueIn) -> c_int {
    serve(|tools| {
        match setting_of(tools, handle)?.variable {
            WAIT => *EARLY_WAIT.lock() = Some(buf.text().get()?.to_string_lossy().parse()?),
            PROGRESS => *EARLY_PROGRESS.lock() = Some(buf.text().get()?.to_string_lossy().parse()?),
            _ => return Err(ToolError(MPI_T_ERR_CVAR_SET_NEVER)),
        }
        any_runtime().inspect(|runtime| apply_early_writes(runtime));
        Ok(())
    })
}

/// No variable has an enumeration.
pub fn MPI_T_enum_get_info(
    _enumtype: MPI_T_enum,
    _num: *mut c_int,
    _name: *mut c_char,
    _name_len: *mut c_int,
) -> c_int {
    invalid(MPI_T_ERR_INVALID_HANDLE)
}

pub fn MPI_T_enum_get_item(
    _enumtype: MPI_T_enum,
    _indx: c_int,
    _value: *mut c_int,
    _name: *mut c_char,
    _name_len: *mut c_int,
) -> c_int {
    invalid(MPI_T_ERR_INVALID_HANDLE)
}
