/* Collectives as solvers call them: in place, with moving roots, with derived types, and with uneven shares. */
#pragma once
#include "messages.h"

static void in_place_step(void) {
    write_block(incoming);
    MPI_Allreduce(MPI_IN_PLACE, incoming, count, MPI_DOUBLE, MPI_SUM, WORLD);
    check_sums(incoming, count, ranks, 0);
    /* Words that the timed steps skip would grow without end, unless they are zero. */
    if (stride == 1) memset(incoming, 0, count * sizeof(double));
}

static double allreduce_in_place(void) { return time_with_blocks(1, in_place_step); }

static int in_turn(void) { return (long)stamp % ranks; }

/* The search for pivots. */
static void maxloc_step(void) {
    struct { double value; int owner; } *own = (void *)outgoing, *best = (void *)incoming;
    int pairs = (count + 1) / 2, step = (stride + 1) / 2, winner = in_turn();
    for (int i = 0; i < pairs; i += step) {
        own[i].value = stamp + i + (rank == winner);
        own[i].owner = rank;
    }
    MPI_Allreduce(own, best, pairs, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    for (int i = 0; i < pairs; i += step) expect(best[i].value == stamp + i + 1 && best[i].owner == winner);
}

static double allreduce_maxloc(void) { return time_with_blocks(2, maxloc_step); }

static MPI_Op user_op;

static void add(void *terms, void *sums, int *length, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *length; i++) ((double *)sums)[i] += ((double *)terms)[i];
}

static void user_op_step(void) {
    write_block(outgoing);
    MPI_Allreduce(outgoing, incoming, count, MPI_DOUBLE, user_op, WORLD);
    check_sums(incoming, count, ranks, 0);
}

static double allreduce_user_op(void) {
    MPI_Op_create(add, 1, &user_op);
    double time = time_with_blocks(1, user_op_step);
    MPI_Op_free(&user_op);
    return time;
}

static void standing_allreduce_step(void) {
    write_block(outgoing);
    MPI_Start(standing);
    MPI_Wait(standing, MPI_STATUS_IGNORE);
    check_sums(incoming, count, ranks, 0);
}

static double allreduce_persistent(void) {
    allocate_buffers(count);
    MPI_Allreduce_init(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, WORLD, MPI_INFO_NULL, standing);
    double time = time_steps(standing_allreduce_step);
    MPI_Request_free(standing);
    return time;
}

/* As in pipelined conjugate gradients. */
static void beside_halo_step(void) {
    MPI_Request requests[5];
    double own = mark_of(rank), sum;
    MPI_Iallreduce(&own, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &requests[4]);
    start_halo(requests);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; side++) check_side(side);
    MPI_Wait(&requests[4], MPI_STATUS_IGNORE);
    check_sums(&sum, 1, ranks, 0);
}

static double allreduce_beside_halo(void) { return time_with_blocks(2, beside_halo_step); }

/* As the panels of a factorisation are. */
static void bcast_step(void) {
    if (rank == in_turn()) write_block(incoming);
    MPI_Bcast(incoming, count, MPI_DOUBLE, in_turn(), WORLD);
    check_block(incoming, in_turn());
}

static double bcast_in_turn(void) { return time_with_blocks(1, bcast_step); }

static void reduce_step(void) {
    write_block(outgoing);
    MPI_Reduce(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, in_turn(), WORLD);
    if (rank == in_turn()) check_sums(incoming, count, ranks, 0);
}

static double reduce_in_turn(void) { return time_with_blocks(1, reduce_step); }

static void scan_step(void) {
    write_block(outgoing);
    MPI_Exscan(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, WORLD);
    if (rank > 0) check_sums(incoming, count, rank, 0);
    MPI_Scan(outgoing, incoming, count, MPI_DOUBLE, MPI_SUM, WORLD);
    check_sums(incoming, count, rank + 1, 0);
}

static double scan(void) { return time_with_blocks(1, scan_step); }

static int tile_width(void) { return count % 32 == 0 ? 32 : 1; }

/* Each rank gets a tile of every rank's rows, as in a Fourier transform. */
static void transpose_step(void) {
    int width = tile_width();
    for (int row = 0; row < count / width; row++)
        for (int peer = 0; peer < ranks; peer++)
            fill(outgoing + (row * ranks + peer) * width, width, stride, mark_of(rank) - peer + row * width);
    MPI_Alltoall(outgoing, 1, layout, incoming, count, MPI_DOUBLE, WORLD);
    for (int peer = 0; peer < ranks; peer++) check(incoming + peer * count, count, stride, mark_of(peer) - rank, 1);
}

static double transpose(void) {
    int width = tile_width();
    MPI_Datatype tile = vector_of(count / width, width, ranks * width), narrow;
    MPI_Type_create_resized(tile, 0, width * sizeof(double), &narrow);
    MPI_Type_free(&tile);
    return time_with_layout(committed(narrow), ranks, transpose_step);
}

/* Shares of none to two blocks, each at the start of room for two. */
static int shares[MOST_RANKS], starts[MOST_RANKS];

static void deal_shares(int offset) {
    for (int peer = 0; peer < ranks; peer++) {
        shares[peer] = ((long)stamp + offset + peer) % 5 * count / 2;
        starts[peer] = 2 * peer * count;
    }
}

static void check_shares(void) {
    for (int peer = 0; peer < ranks; peer++) check(incoming + starts[peer], shares[peer], stride, mark_of(peer), 1);
}

/* The shares change with each step and come round after five, so a step of the timer is five of these. */
static void (*uneven_call)(void);

static void uneven_step(void) {
    for (int i = 0; i < 5; i++, stamp++) uneven_call();
}

static double time_uneven(void (*call)(void)) {
    uneven_call = call;
    return time_with_blocks(2 * ranks, uneven_step) / 5;
}

static void allgatherv_call(void) {
    deal_shares(0);
    fill(outgoing, shares[rank], stride, mark_of(rank));
    MPI_Allgatherv(outgoing, shares[rank], MPI_DOUBLE, incoming, shares, starts, MPI_DOUBLE, WORLD);
    check_shares();
}

static double uneven_allgatherv(void) { return time_uneven(allgatherv_call); }

/* As in a bucket sort, the counts go first. */
static void alltoallv_call(void) {
    int arriving[MOST_RANKS];
    deal_shares(rank);
    for (int peer = 0; peer < ranks; peer++) fill(outgoing + starts[peer], shares[peer], stride, mark_of(rank));
    MPI_Alltoall(shares, 1, MPI_INT, arriving, 1, MPI_INT, WORLD);
    expect(memcmp(shares, arriving, ranks * sizeof(int)) == 0);
    MPI_Alltoallv(outgoing, shares, starts, MPI_DOUBLE, incoming, arriving, starts, MPI_DOUBLE, WORLD);
    check_shares();
}

static double uneven_alltoallv(void) { return time_uneven(alltoallv_call); }

static void gather_scatter_call(void) {
    double *returned = outgoing + 2 * count;
    deal_shares(0);
    fill(outgoing, shares[rank], stride, mark_of(rank));
    MPI_Gatherv(outgoing, shares[rank], MPI_DOUBLE, incoming, shares, starts, MPI_DOUBLE, 0, WORLD);
    if (rank == 0) check_shares();
    MPI_Scatterv(incoming, shares, starts, MPI_DOUBLE, returned, shares[rank], MPI_DOUBLE, 0, WORLD);
    check(returned, shares[rank], stride, mark_of(rank), 1);
}

static double uneven_gather_scatter(void) { return time_uneven(gather_scatter_call); }

static void reduce_scatter_call(void) {
    int own = 0;
    deal_shares(0);
    for (int peer = 0, start = 0; peer < ranks; start += shares[peer++]) {
        fill(outgoing + start, shares[peer], stride, mark_of(rank) + start);
        if (peer == rank) own = start;
    }
    MPI_Reduce_scatter(outgoing, incoming, shares, MPI_DOUBLE, MPI_SUM, WORLD);
    check_sums(incoming, shares[rank], ranks, own);
}

static double uneven_reduce_scatter(void) { return time_uneven(reduce_scatter_call); }
