/* What the patterns share: a ring of ranks, and blocks of `count` words that tell who wrote them and when. */
#pragma once
#include "../common.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 64 };

/* The ranks on the left and on the right. */
static int beside[2];

static double mark_of(int writer) { return stamp * MOST_RANKS + writer; }

static void write_block(double *block) { fill(block, count, stride, mark_of(rank)); }

static void check_block(const double *block, int writer) { check(block, count, stride, mark_of(writer), 1); }

/* The words must be the sums over the first `writers` ranks. */
static void check_sums(const double *words, int length, int writers, int first_word) {
    check(words, length, stride, writers * (mark_of(0) + (writers - 1) / 2.0 + first_word), writers);
}

static void expect(int is_right) {
    if (!is_right) fail("a result is wrong");
}

static double time_with_blocks(int blocks, void (*step)(void)) {
    allocate_buffers((size_t)blocks * count);
    return time_steps(step);
}

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype vector_of(int blocks, int length, int spacing) {
    MPI_Datatype type;
    MPI_Type_vector(blocks, length, spacing, MPI_DOUBLE, &type);
    return committed(type);
}

/* Begins to exchange a block with each neighbour. The receives are the first two requests. */
static void start_halo(MPI_Request requests[4]) {
    for (int side = 0; side < 2; side++)
        MPI_Irecv(incoming + side * count, count, MPI_DOUBLE, beside[side], !side, WORLD, &requests[side]);
    for (int side = 0; side < 2; side++) {
        write_block(outgoing + side * count);
        MPI_Isend(outgoing + side * count, count, MPI_DOUBLE, beside[side], side, WORLD, &requests[2 + side]);
    }
}

static void check_side(int side) { check_block(incoming + side * count, beside[side]); }
