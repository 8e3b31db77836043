/* The cases of bench.c in which a rank is outside MPI while its peer needs it. Rank 0 waits, and rank 1 computes. */
#pragma once
#include "common.h"

static const double COMPUTATION = 0.05;
/* By this much a peer that computes is first, so that it has surely left MPI. */
static const double HEAD_START = 200e-6;

static void compute_until(double end) {
    while (now() < end) continue;
}

/* The CPU seconds of every thread but the calling one, which in these cases are the MPI's own. */
static double other_threads(void) {
    double own = seconds(CLOCK_THREAD_CPUTIME_ID);
    return seconds(CLOCK_PROCESS_CPUTIME_ID) - own;
}

static double percent_of_core(double used, double start) { return used > 0 ? 100 * used / (now() - start) : 0; }

/* What rank 1 is in the operation. */
enum role { SENDER, RECEIVER, PARTNER };

/* The seconds that this rank spends in one operation. Rank 1 computes with it in flight if it `is_busy`, and
 * otherwise after it, so that both ways find the caches and the cores alike. */
static double overlap_step(enum role role, int is_busy) {
    int sends = (role == SENDER) == (rank == 1);
    MPI_Request request;
    stamp++;
    fill(outgoing, count, 1, stamp + rank);
    /* A rank that slept in the first barrier leaves it late. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && is_busy) compute_until(now() + HEAD_START);
    double start = now();
    if (role == PARTNER) MPI_Iallreduce(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    else if (sends) MPI_Isend(outgoing, count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &request);
    else MPI_Irecv(incoming, count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &request);
    if (rank == 1 && is_busy) compute_until(start + COMPUTATION);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    double took = now() - start;
    if (role == PARTNER) check(incoming, count, 1, 2 * stamp + 1, 2);
    else if (!sends) check(incoming, count, 1, stamp + 1 - rank, 1);
    if (rank == 1) compute_until(start + COMPUTATION);
    return took;
}

/* The median milliseconds for which rank 0 waits. The CPU is that of the MPI's own threads on both ranks. */
static double overlap(enum role role, int is_busy) {
    int steps = 1 + budget / COMPUTATION;
    double *waits = allocate(steps * sizeof(double)), total;
    allocate_buffers(count);
    overlap_step(role, is_busy);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now(), used = other_threads();
    for (int i = 0; i < steps; i++) waits[i] = overlap_step(role, is_busy);
    MPI_Barrier(MPI_COMM_WORLD);
    double own = percent_of_core(other_threads() - used, start);
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("cpu %.9g\n", total);
    return 1e3 * median(waits, steps);
}

static double busy_sender(void) { return overlap(SENDER, 1); }
static double waiting_sender(void) { return overlap(SENDER, 0); }
static double busy_receiver(void) { return overlap(RECEIVER, 1); }
static double waiting_receiver(void) { return overlap(RECEIVER, 0); }
static double busy_partner(void) { return overlap(PARTNER, 1); }
static double waiting_partner(void) { return overlap(PARTNER, 0); }

/* The CPU of rank 1's progress thread in per cent of a core, while that rank computes with a receive that nothing
 * matches and rank 0 waits for it. A reduction has needed the thread before, so that it exists. */
static double unmatched(void) {
    double share = 0;
    MPI_Request request;
    allocate_buffers(count);
    overlap_step(PARTNER, 1);
    if (rank == 0) {
        MPI_Recv(&share, 1, MPI_DOUBLE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(outgoing, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    } else {
        double start = now(), used = other_threads();
        MPI_Irecv(incoming, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
        compute_until(start + 2 * budget);
        share = percent_of_core(other_threads() - used, start);
        MPI_Send(&share, 1, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check(incoming, count, 1, stamp, 1);
    }
    return share;
}

/* The median microseconds from send to receipt of a message that comes every `count` microseconds. The CPU is the
 * receiver's, with all its threads. */
static double periodic(void) {
    enum { WARM_UP = 20 };
    int steps = 1 + 2e6 * budget / count;
    double *delays = allocate(steps * sizeof(double)), start = 0, used = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = -WARM_UP; i < steps; i++) {
        struct { double step, sent; } message;
        if (i == 0) start = now(), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
        if (rank == 1) {
            compute_until(now() + 1e-6 * count);
            message.step = i, message.sent = now();
            MPI_Send(&message, 2, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&message, 2, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (i >= 0) delays[i] = now() - message.sent;
            check(&message.step, 1, 1, i, 0);
        }
    }
    if (rank == 0) printf("cpu %.9g\n", percent_of_core(seconds(CLOCK_PROCESS_CPUTIME_ID) - used, start));
    return 1e6 * median(delays, steps);
}
