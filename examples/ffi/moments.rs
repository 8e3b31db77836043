//! A Python extension that works on the communicator which mpi4py hands it. `use_moments.py` uses it.

use lull_mpi::op::Sum;
use lull_mpi::{Comm, Error};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// The mean and the variance of the samples of all ranks.
#[pyfunction]
fn mean_and_variance(py: Python<'_>, comm: &Bound<'_, PyAny>, samples: Vec<f64>) -> PyResult<(f64, f64)> {
    let handle = comm.call_method0("py2f")?.extract()?;
    // Python's other threads go on while this one waits for the ranks.
    let moments = py.detach(|| {
        let comm = Comm::from_raw(handle)?;
        let [count, sum] = comm.all_reduce(&[samples.len() as f64, samples.iter().sum()], Sum)?;
        let squares: f64 = samples.iter().map(|sample| (sample - sum / count).powi(2)).sum();
        Ok((sum / count, comm.all_reduce(&squares, Sum)? / count))
    });
    moments.map_err(|error: Error| PyRuntimeError::new_err(error.to_string()))
}

#[pymodule]
fn moments(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(mean_and_variance, module)?)
}
