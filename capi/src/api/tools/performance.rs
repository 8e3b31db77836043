//! lull's counters as performance variables. Each handle is a stopwatch over its counter, and starts at zero.

use std::collections::BTreeMap;

use lull_core::Counters;

use super::{ToolResult, Tools, index_of, item, serve};
use crate::prelude::*;

pub struct Counter {
    name: &'static str,
    class: PerAbi,
    help: &'static str,
    pub read: fn(&Counters) -> u64,
}

impl Counter {
    /// The name that `MPIX_Lull_get_counter` takes.
    pub fn short_name(&self) -> &'static str {
        self.name.trim_start_matches("lull_")
    }

    fn now(&self) -> u64 {
        any_runtime().map_or(0, |runtime| (self.read)(&runtime.progress().counters()))
    }
}

pub const COUNTERS: &[Counter] = &[
    Counter {
        name: "lull_polls",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Looks for messages that found nothing",
        read: |counters| counters.polls,
    },
    Counter {
        name: "lull_yields",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Offers of the core to other threads",
        read: |counters| counters.yields,
    },
    Counter {
        name: "lull_sleeps",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Times that the rank went to sleep",
        read: |counters| counters.sleeps,
    },
    Counter {
        name: "lull_wakeups",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Sleeps that a peer, a socket or another thread ended",
        read: |counters| counters.wakeups,
    },
    Counter {
        name: "lull_waiting_ns",
        class: MPI_T_PVAR_CLASS_TIMER,
        help: "Nanoseconds spent in waits",
        read: |counters| counters.waiting.as_nanos() as u64,
    },
    Counter {
        name: "lull_naps",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Timed sleeps that no message could end",
        read: |counters| counters.naps,
    },
    Counter {
        name: "lull_thread_wakeups",
        class: MPI_T_PVAR_CLASS_COUNTER,
        help: "Times that a peer woke the progress thread",
        read: |counters| counters.thread_wakeups,
    },
    Counter {
        name: "lull_thread_time_ns",
        class: MPI_T_PVAR_CLASS_TIMER,
        help: "Nanoseconds for which the progress thread has worked",
        read: |counters| counters.thread_time.as_nanos() as u64,
    },
];

/// The handles of one session.
pub type PvarHandles = BTreeMap<i64, PvarHandle>;

pub struct PvarHandle {
    counter: &'static Counter,
    /// The value when it was last started, stopped or reset.
    total: u64,
    /// The counter at that moment, while it runs.
    since: Option<u64>,
}

impl PvarHandle {
    /// Brings the total up to date, and gives it.
    fn update(&mut self) -> &mut u64 {
        if let Some(since) = &mut self.since {
            let now = self.counter.now();
            self.total += now - std::mem::replace(since, now);
        }
        &mut self.total
    }

    fn switch(&mut self, on: bool) {
        self.update();
        self.since = on.then(|| self.since.unwrap_or_else(|| self.counter.now()));
    }
}

fn pvars(tools: &mut Tools, session: In<PerformanceSession>) -> ToolResult<&mut PvarHandles> {
    tools.sessions.get_mut(&session.raw()).ok_or(ToolError(MPI_T_ERR_INVALID_SESSION))
}

fn pvar(
    tools: &mut Tools,
    session: In<PerformanceSession>,
    handle: In<PerformanceHandle>,
) -> ToolResult<&mut PvarHandle> {
    pvars(tools, session)?.get_mut(&handle.raw()).ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))
}

/// Changes one handle, or all of the session's.
fn change(
    session: In<PerformanceSession>,
    handle: In<PerformanceHandle>,
    action: fn(&mut PvarHandle),
) -> c_int {
    serve(|tools| {
        if MPI_T_PVAR_ALL_HANDLES.is(std::ptr::without_provenance(handle.raw() as usize)) {
            pvars(tools, session).map(|pvars| pvars.values_mut().for_each(action))
        } else {
            pvar(tools, session, handle).map(action)
        }
    })
}

pub fn MPI_T_pvar_get_num(num_pvar: ArrayOut<Int>) -> c_int {
    serve(|_| num_pvar.give(COUNTERS.len() as i64))
}

pub fn MPI_T_pvar_get_index(name: Text, var_class: c_int, pvar_index: ArrayOut<Int>) -> c_int {
    serve(|_| match index_of(COUNTERS.iter().map(|counter| counter.name), name)? {
        index if var_class == COUNTERS[index as usize].class => pvar_index.give(index),
        _ => Err(ToolError(MPI_T_ERR_INVALID_NAME)),
    })
}

pub fn MPI_T_pvar_get_info(
    pvar_index: c_int,
    name: TextOut,
    name_len: ArrayOut<Int>,
    verbosity: ArrayOut<Int>,
    var_class: ArrayOut<Int>,
    datatype: ArrayOut<Datatype>,
    enumtype: ArrayOut<EnumHandle>,
    desc: TextOut,
    desc_len: ArrayOut<Int>,
    bind: ArrayOut<Int>,
    readonly: ArrayOut<Int>,
    continuous: ArrayOut<Int>,
    atomic: ArrayOut<Int>,
) -> c_int {
    serve(|_| {
        let counter = item(COUNTERS, pvar_index)?;
        name.set_if_given(counter.name, name_len)?;
        desc.set_if_given(counter.help, desc_len)?;
        verbosity.set_if_given(MPI_T_VERBOSITY_USER_BASIC)?;
        var_class.set_if_given(counter.class)?;
        datatype.set_if_given(MPI_UNSIGNED_LONG_LONG)?;
        enumtype.set_if_given(0)?;
        bind.set_if_given(MPI_T_BIND_NO_OBJECT)?;
        readonly.set_if_given(0)?;
        continuous.set_if_given(0)?;
        atomic.set_if_given(1)
    })
}

pub fn MPI_T_pvar_session_create(session: ArrayOut<PerformanceSession>) -> c_int {
    serve(|tools| {
        let fresh = tools.fresh_handle();
        session.give(fresh).map(|()| _ = tools.sessions.insert(fresh, PvarHandles::new()))
    })
}

pub fn MPI_T_pvar_session_free(session: ArrayOut<PerformanceSession>) -> c_int {
    serve(|tools| {
        tools.sessions.remove(&session.get(0)?).ok_or(ToolError(MPI_T_ERR_INVALID_SESSION))?;
        session.give(0)
    })
}

pub fn MPI_T_pvar_handle_alloc(
    session: In<PerformanceSession>,
    pvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: ArrayOut<PerformanceHandle>,
    count: ArrayOut<Int>,
) -> c_int {
    serve(|tools| {
        let fresh = tools.fresh_handle();
        let (pvars, counter) = (pvars(tools, session)?, item(COUNTERS, pvar_index)?);
        count.give(1)?;
        handle.give(fresh)?;
        pvars.insert(fresh, PvarHandle { counter, total: 0, since: None });
        Ok(())
    })
}

pub fn MPI_T_pvar_handle_free(session: In<PerformanceSession>, handle: ArrayOut<PerformanceHandle>) -> c_int {
    serve(|tools| {
        pvars(tools, session)?.remove(&handle.get(0)?).ok_or(ToolError(MPI_T_ERR_INVALID_HANDLE))?;
        handle.give(0)
    })
}

pub fn MPI_T_pvar_start(session: In<PerformanceSession>, handle: In<PerformanceHandle>) -> c_int {
    change(session, handle, |pvar| pvar.switch(true))
}

pub fn MPI_T_pvar_stop(session: In<PerformanceSession>, handle: In<PerformanceHandle>) -> c_int {
    change(session, handle, |pvar| pvar.switch(false))
}

pub fn MPI_T_pvar_reset(session: In<PerformanceSession>, handle: In<PerformanceHandle>) -> c_int {
    change(session, handle, |pvar| *pvar.update() = 0)
}

pub fn MPI_T_pvar_read(
    session: In<PerformanceSession>,
    handle: In<PerformanceHandle>,
    buf: ValueOut,
) -> c_int {
    serve(|tools| buf.set(&pvar(tools, session, handle)?.update().to_ne_bytes()))
}

pub fn MPI_T_pvar_readreset(
    session: In<PerformanceSession>,
    handle: In<PerformanceHandle>,
    buf: ValueOut,
) -> c_int {
    serve(|tools| {
        let total = pvar(tools, session, handle)?.update();
        buf.set(&total.to_ne_bytes()).map(|()| *total = 0)
    })
}

pub fn MPI_T_pvar_write(
    session: In<PerformanceSession>,
    handle: In<PerformanceHandle>,
    buf: ValueIn,
) -> c_int {
    serve(|tools| {
        *pvar(tools, session, handle)?.update() = u64::from_ne_bytes(buf.bytes()?);
        Ok(())
    })
}
