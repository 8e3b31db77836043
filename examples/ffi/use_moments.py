"""Hands communicators to the extension that moments.rs makes, which must be on Python's path as moments.so."""

import importlib
import math
import statistics

# Only the environment that runs this has them, so type checkers are not asked to find them.
MPI, moments = (importlib.import_module(name) for name in ("mpi4py.MPI", "moments"))

world = MPI.COMM_WORLD
half = world.Split(world.rank % 2)
samples = [math.sin(world.rank + step) for step in range(100 * (1 + world.rank))]
for comm in (world, half):
    mean, variance = moments.mean_and_variance(comm, samples)
    everything = comm.allreduce(samples)
    assert math.isclose(mean, statistics.fmean(everything))
    assert math.isclose(variance, statistics.pvariance(everything))
half.Free()
if world.rank == 0:
    print(f"moments on {world.size} ranks: verified")
