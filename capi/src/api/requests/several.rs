//! Waiting for, testing and looking at any, some or all of an array of requests.

use lull_core::{Awaited, RequestView};

use crate::prelude::*;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Wait,
    Test,
    /// Like a test, but it leaves the requests as they are.
    Look,
}

/// An array of handles, all of them valid.
struct Requests {
    array: ArrayOut<Request>,
    len: usize,
    mode: Mode,
}

impl Requests {
    #[inline(always)]
    fn new(count: In<Length>, array: ArrayOut<Request>, mode: Mode) -> Result<Self> {
        let len = count.get()?;
        array.check(len)?;
        super::tick();
        Ok(Self { array, len, mode })
    }

    #[inline(always)]
    fn objects(&self) -> impl Iterator<Item = (usize, &'static RequestObject)> {
        (0..self.len).filter_map(|index| Some((index, self.array.object(index)?)))
    }

    fn has_active(&self) -> bool {
        self.objects().any(|(_, object)| object.is_active())
    }

    fn done(&self, inspector: &RequestView<'_>) -> impl Iterator<Item = usize> {
        self.objects().filter(|(_, object)| object.is_done(inspector) == Some(true)).map(|(index, _)| index)
    }

    /// What `check` finds: in the end if the mode waits, and otherwise now.
    fn find<R>(&self, check: impl FnMut(&RequestView<'_>) -> Option<R>) -> Result<Option<R>> {
        let runtime = runtime()?;
        Ok(if self.mode == Mode::Wait {
            Some(runtime.progress().wait_for(Awaited::Requests, check))
        } else {
            runtime.progress().test_for(Awaited::Requests, check)
        })
    }

    #[inline(always)]
    fn report(&self, index: usize, status: StatusOut) -> Result<(), Failure> {
        let request = self.array.at(index)?;
        if self.mode == Mode::Look { request.input().look(status) } else { request.complete(status) }
    }

    /// Reports each into the next status. The standard asks for the error fields only if some request failed, but
    /// programs for MPICH read them after a success too.
    fn report_each(&self, indices: impl Iterator<Item = usize>, statuses: StatusOut) -> Result<(), Failure> {
        let mut first_failure = None;
        for (place, index) in indices.enumerate() {
            self.report_among(index, statuses.at(place), &mut first_failure);
        }
        first_failure.map_or(Ok(()), Err)
    }

    /// The same for the whole array.
    fn report_all(&self, statuses: StatusOut) -> Result<(), Failure> {
        let (mut index, mut first_failure, mut call) = (0, None, None);
        while index < self.len {
            if self.mode != Mode::Look {
                index = self.array.complete_run(index..self.len, statuses);
            }
            if index < self.len {
                if call.is_none() && index + 1 < self.len {
                    call = runtime()?.progress().begin_call_if_needed();
                }
                self.report_among(index, statuses.at(index), &mut first_failure);
            }
            index += 1;
        }
        first_failure.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn report_among(&self, index: usize, status: StatusOut, first_failure: &mut Option<Failure>) {
        match self.report(index, status) {
            Ok(()) => status.set_error(MPI_SUCCESS),
            Err(failure) => {
                status.set_error(failure.code("a request"));
                first_failure.get_or_insert_with(|| failure.in_status());
            }
        }
    }

    fn all(&self, flag: Out<Flag>, statuses: StatusOut) -> Result<(), Failure> {
        let is_over = self.find(|inspector| {
            self.objects().all(|(_, object)| object.is_done(inspector) != Some(false)).then_some(())
        })?;
        flag.set(is_over.is_some())?;
        is_over.map_or(Ok(()), |()| self.report_all(statuses))
    }

    fn any(&self, index: Out<Natural>, flag: Option<Out<Flag>>, status: StatusOut) -> Result<(), Failure> {
        let outcome = self.find(|inspector| {
            let mut has_active = false;
            for (index, object) in self.objects() {
                match object.is_done(inspector) {
                    Some(true) => return Some(Some(index)),
                    is_done => has_active |= is_done.is_some(),
                }
            }
            (!has_active).then_some(None)
        })?;
        let (found, has_active) = (outcome.flatten(), outcome != Some(None));
        index.set_or_undefined(found)?;
        flag.map_or(Ok(()), |flag| flag.set(found.is_some() || !has_active))?;
        if !has_active {
            status.clear();
        }
        found.map_or(Ok(()), |found| self.report(found, status))
    }

    fn some(
        &self,
        outcount: Out<Natural>,
        indices: ArrayOut<Natural>,
        statuses: StatusOut,
    ) -> Result<(), Failure> {
        if !self.has_active() {
            return Ok(outcount.set_or_undefined(None)?);
        }
        let found = self.find(|inspector| {
            Some(self.done(inspector).collect::<Vec<_>>()).filter(|done| !done.is_empty())
        })?;
        let found = found.unwrap_or_default();
        indices.fill(found.iter().copied())?;
        outcount.set(found.len())?;
        self.report_each(found.into_iter(), statuses)
    }
}

pub fn MPI_Waitall(
    count: In<Length>,
    array_of_requests: ArrayOut<Request>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Wait)?.report_all(array_of_statuses)
}

pub fn MPI_Testall(
    count: In<Length>,
    array_of_requests: ArrayOut<Request>,
    flag: Out<Flag>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Test)?.all(flag, array_of_statuses)
}

pub fn MPI_Request_get_status_all(
    count: In<Length>,
    array_of_requests: Array<Request>,
    flag: Out<Flag>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Look)?.all(flag, array_of_statuses)
}

pub fn MPI_Waitany(
    count: In<Length>,
    array_of_requests: ArrayOut<Request>,
    index: Out<Natural>,
    status: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Wait)?.any(index, None, status)
}

pub fn MPI_Testany(
    count: In<Length>,
    array_of_requests: ArrayOut<Request>,
    index: Out<Natural>,
    flag: Out<Flag>,
    status: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Test)?.any(index, Some(flag), status)
}

pub fn MPI_Request_get_status_any(
    count: In<Length>,
    array_of_requests: Array<Request>,
    index: Out<Natural>,
    flag: Out<Flag>,
    status: StatusOut,
) -> Result<(), Failure> {
    Requests::new(count, array_of_requests, Mode::Look)?.any(index, Some(flag), status)
}

pub fn MPI_Waitsome(
    incount: In<Length>,
    array_of_requests: ArrayOut<Request>,
    outcount: Out<Natural>,
    array_of_indices: ArrayOut<Natural>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(incount, array_of_requests, Mode::Wait)?.some(outcount, array_of_indices, array_of_statuses)
}

pub fn MPI_Testsome(
    incount: In<Length>,
    array_of_requests: ArrayOut<Request>,
    outcount: Out<Natural>,
    array_of_indices: ArrayOut<Natural>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(incount, array_of_requests, Mode::Test)?.some(outcount, array_of_indices, array_of_statuses)
}

pub fn MPI_Request_get_status_some(
    incount: In<Length>,
    array_of_requests: Array<Request>,
    outcount: Out<Natural>,
    array_of_indices: ArrayOut<Natural>,
    array_of_statuses: StatusOut,
) -> Result<(), Failure> {
    Requests::new(incount, array_of_requests, Mode::Look)?.some(outcount, array_of_indices, array_of_statuses)
}
