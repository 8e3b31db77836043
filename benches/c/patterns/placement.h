/* How far apart the cores of two ranks are. A hypervisor changes that several times in a job. */
#pragma once
#include <fcntl.h>
#include <sys/mman.h>

#include "ring.h"

enum { TRIPS = 100, BATCHES = 5, SPINS_BEFORE_YIELDING = 1 << 14 };

/* The line that they pass back and forth, if they were given a file for it. */
static atomic_uint *turn;

static void share_line(const char *path) {
    if (!path || ranks != 2) return;
    int descriptor = open(path, O_RDWR | O_CREAT, 0600);
    if (descriptor < 0 || ftruncate(descriptor, sizeof *turn) != 0) fail("cannot make the file of LINE_FILE");
    turn = mmap(NULL, sizeof *turn, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (turn == MAP_FAILED) fail("cannot map the file of LINE_FILE");
    close(descriptor);
    if (rank == 0) *turn = 0;
}

/* The nanoseconds in which the line reaches the other rank, in the fastest of some batches. */
static int time_line(void) {
    static unsigned passes;
    double fastest = 1;
    if (!turn) return 0;
    MPI_Barrier(WORLD);
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int trip = 0; trip < TRIPS; trip++, passes += 2) {
            for (long spins = 0; *turn != passes + rank; spins++)
                if (spins > SPINS_BEFORE_YIELDING) sched_yield();
            atomic_store_explicit(turn, passes + rank + 1, memory_order_relaxed);
        }
        double each = (now() - start) / (2 * TRIPS);
        if (each < fastest) fastest = each;
    }
    return 1e9 * fastest;
}
