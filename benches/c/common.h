/* What the benchmarks share: buffers, checks, clocks and files. */
#pragma once
#define _GNU_SOURCE
#include <linux/futex.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LINE = 64 / sizeof(double), WINDOW = 64, WORK = 20000, LIFETIME_SECONDS = 300 };

static int rank, ranks;
/* The length of a message in doubles, or the number of messages. */
static int count;
static double budget;
static double *outgoing, *incoming;
/* The distance between the words that are written and checked. */
static int stride = 1;
/* Differs in every step, so that stale data is noticed. */
static double stamp;

static void fail(const char *cause) {
    fprintf(stderr, "bench: rank %d: %s\n", rank, cause);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static double seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double now(void) { return seconds(CLOCK_MONOTONIC); }

static void *allocate(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, bytes) != 0) fail("out of memory");
    return memset(memory, 0, bytes);
}

static void allocate_buffers(size_t words) {
    outgoing = allocate(words * sizeof(double));
    incoming = allocate(words * sizeof(double));
}

/* Word i is base + i. */
static void fill(double *words, int length, int step, double base) {
    for (int i = 0; i < length; i += step) words[i] = base + i;
}

/* Word i must be base + slope * i. */
static void check(const double *words, int length, int step, double base, double slope) {
    int wrong = 0;
    for (int i = 0; i < length; i += step) wrong |= words[i] != base + slope * i;
    if (wrong) fail("wrong data arrived");
}

/* The seconds until all ranks are through. Those that share a core may take turns. */
static double time_batch(void (*step)(void), long steps) {
    double start = now();
    for (long i = 0; i < steps; i++) {
        stamp++;
        step();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double took = now() - start;
    MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return took;
}

/* The mean time of a step in microseconds. Batches grow to a sixteenth of the budget, which is the warm-up and tells how
 * many steps fill all of it. */
static double time_steps(void (*step)(void)) {
    time_batch(step, 1);
    stride = LINE;
    long steps = 1, done = 0;
    double took, total = 0;
    while ((took = time_batch(step, steps)) < budget / 16) steps *= 2;
    for (; total < 0.75 * budget; done += steps) {
        steps = 2 + steps * (budget - total) / took;
        total += took = time_batch(step, steps);
    }
    stride = 1;
    time_batch(step, 1);
    return 1e6 * total / done;
}

/* A fixed chain of arithmetic, some tens of microseconds long. */
static void compute(void) {
    static volatile double sink = 1;
    double value = sink;
    for (int i = 0; i < WORK; i++) value = value * 0.999 + 0.5;
    sink = value;
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median(double *values, int length) {
    qsort(values, length, sizeof(double), ascending);
    return (values[(length - 1) / 2] + values[length / 2]) / 2;
}

/* Opens a new file in the working directory, which goes when it is closed. */
static MPI_File scratch_file(char name[static 64]) {
    int job = getpid();
    MPI_File file;
    MPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
    snprintf(name, 64, "bench-%d.dat", job);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    return file;
}
