/* Threads that communicate at once, under MPI_THREAD_MULTIPLE. */
#pragma once
#include "ring.h"

enum { THREADS = 2, STEPS_A_BATCH = 8 };

struct worker {
    pthread_t thread;
    int number, has_own_communicator;
    MPI_Comm own;
    void (*step)(const struct worker *, double *out, double *in, double mark);
    double micros;
};

static void exchange(const struct worker *worker, double *out, double *in, double mark) {
    MPI_Comm comm = worker->has_own_communicator ? worker->own : WORLD;
    int tag = worker->number;
    MPI_Sendrecv(out, count, MPI_DOUBLE, beside[1], tag, in, count, MPI_DOUBLE, beside[0], tag, comm, MPI_STATUS_IGNORE);
    check(in, count, LINE, mark + beside[0], 1);
}

static void sum_up(const struct worker *worker, double *out, double *in, double mark) {
    MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, worker->own);
    check(in, count, LINE, ranks * (mark + (ranks - 1) / 2.0), ranks);
}

/* It runs for several time slices, after a batch that warms up. */
static void *work(void *argument) {
    struct worker *worker = argument;
    double *out = allocate(count * sizeof(double)), *in = allocate(count * sizeof(double)), start = 0, took = 0;
    long steps = -STEPS_A_BATCH;
    while (took < 3 * budget) {
        for (int i = 0; i < STEPS_A_BATCH; i++) {
            double mark = (steps++ * THREADS + worker->number) * MOST_RANKS;
            fill(out, count, LINE, mark + rank);
            worker->step(worker, out, in, mark);
        }
        if (steps == 0) start = now();
        took = steps == 0 ? 0 : now() - start;
        MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, worker->own);
    }
    worker->micros = 1e6 * took / steps;
    free(out);
    free(in);
    return NULL;
}

/* The time in which the threads together make one step each. */
static double time_threads(int threads, struct worker model) {
    struct worker workers[THREADS];
    double rate = 0;
    for (int i = 0; i < threads; i++) {
        workers[i] = model;
        workers[i].number = i;
        MPI_Comm_dup(WORLD, &workers[i].own);
    }
    for (int i = 0; i < threads; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0) fail("cannot start a thread");
    for (int i = 0; i < threads; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < threads; i++) {
        rate += 1 / workers[i].micros;
        MPI_Comm_free(&workers[i].own);
    }
    return threads / rate;
}

static double threads_one(void) { return time_threads(1, (struct worker){.step = exchange}); }

static double threads_by_tag(void) { return time_threads(THREADS, (struct worker){.step = exchange}); }

static double threads_by_communicator(void) {
    return time_threads(THREADS, (struct worker){.step = exchange, .has_own_communicator = 1});
}

static double threads_allreduce(void) { return time_threads(THREADS, (struct worker){.step = sum_up}); }
