/* Ranks that disagree about a collective call. The second argument says how many calls they agree on first. */
#include "scenario.h"

enum { LONG = 100000 };
static int in[LONG], out[4 * LONG];

/* The rank that makes the mistake. */
#define IS_ODD (rank == size - 1)

static void call(void) {
    if (IS_ODD) MPI_Barrier(WORLD);
    else MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD);
}

static void making(void) {
    MPI_Comm comm;
    if (IS_ODD) MPI_Comm_split(WORLD, 0, 0, &comm);
    else MPI_Comm_dup(WORLD, &comm);
}

static void root(void) { MPI_Reduce(in, out, LONG, MPI_INT, MPI_SUM, IS_ODD, WORLD); }

static void operation(void) { MPI_Allreduce(in, out, 3, MPI_INT, IS_ODD ? MPI_MAX : MPI_SUM, WORLD); }

static void type(void) { MPI_Reduce(in, out, 3, IS_ODD ? MPI_FLOAT : MPI_INT, MPI_SUM, 0, WORLD); }

static void length(void) { MPI_Gather(in, IS_ODD ? 1 : 2, MPI_INT, out, 2, MPI_INT, 0, WORLD); }

static void sides(void) { MPI_Allgather(in, 1, MPI_INT, out, size, MPI_INT, WORLD); }

static void counts(void) {
    int counts[] = {1, 2 + IS_ODD, 1, 1}, starts[] = {0, 10, 20, 30};
    MPI_Allgatherv(in, counts[rank], MPI_INT, out, counts, starts, MPI_INT, WORLD);
}

static void empty(void) {
    MPI_Bcast(out, !IS_ODD, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void missing_part(void) {
    int counts[] = {1, 1, 1, 1}, starts[] = {0, 1, 2, 3};
    MPI_Gatherv(in, !IS_ODD, MPI_INT, out, counts, starts, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void dropped_part(void) {
    int counts[] = {1, 1, 1, 1}, starts[] = {0, 1, 2, 3};
    MPI_Scatterv(in, counts, starts, MPI_INT, out, !IS_ODD, MPI_INT, 0, WORLD);
}

static void tested(void) {
    MPI_Request request;
    MPI_Iallreduce(in, out, 1, MPI_INT, IS_ODD ? MPI_MIN : MPI_SUM, WORLD, &request);
    for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, IGNORE);
}

static void skipped(void) {
    MPI_Request request;
    if (IS_ODD) return;
    MPI_Iallreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD, &request);
    for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, IGNORE);
}

static void sign(void) { MPI_Allreduce(in, out, 1, IS_ODD ? MPI_UNSIGNED : MPI_INT, MPI_MAX, WORLD); }

static void persistent(void) {
    MPI_Request request;
    MPI_Bcast_init(out, 1 + IS_ODD, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
}

static void freed(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Bcast(out, 1, MPI_INT, rank, comm);
    MPI_Comm_free(&comm);
}

static void extra(void) {
    if (IS_ODD) MPI_Bcast(out, 1, MPI_INT, rank, WORLD);
}

static void groups(void) {
    MPI_Comm half, both;
    MPI_Comm_split(WORLD, IS_ODD, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, IS_ODD ? 0 : size - 1, 0, &both);
    if (IS_ODD) MPI_Barrier(both);
    else MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, both);
}

/* What gives the right bytes is let through, also when it is slow. */
static void harmless(void) {
    int counts[] = {2, 2, 2, 2}, starts[] = {0, 2, 4, 6};
    double pair[] = {1, 2};
    in[0] = 7;
    if (IS_ODD) usleep(60000);
    MPI_Allgather(in, IS_ODD ? 4 : 1, IS_ODD ? MPI_BYTE : MPI_INT, out, 1, MPI_FLOAT, WORLD);
    MPI_Allreduce(in, out, 1, IS_ODD ? MPI_UNSIGNED : MPI_INTEGER, MPI_SUM, WORLD);
    CHECK(out[0] == 7 * size);
    MPI_Allreduce(MPI_IN_PLACE, pair, 2 - IS_ODD, IS_ODD ? MPI_C_DOUBLE_COMPLEX : MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(pair[1] == 2 * size);
    MPI_Allreduce(in, out, IS_ODD ? 4 : 1, IS_ODD ? MPI_BYTE : MPI_INT, MPI_BOR, WORLD);
    if (IS_ODD) usleep(60000);
    MPI_Gatherv(in, 1, MPI_INT, out, counts, starts, MPI_INT, 0, WORLD);
    CHECK(rank > 0 || out[2 * size - 2] == 7);
    /* A root that was waited for is far ahead when it reads the question. */
    if (rank == 0) usleep(60000);
    for (int turn = 0; turn < 200; turn++) MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    if (IS_ODD) MPI_Bcast(in, 0, MPI_INT, 0, WORLD);
}

int main(int argc, char **argv) {
    init(MPI_THREAD_SINGLE);
    for (int turn = 0; turn < atoi(argv[2]); turn++) {
        MPI_Request request;
        MPI_Barrier(WORLD);
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, IGNORE);
    }
    SCENARIO(call);
    SCENARIO(making);
    SCENARIO(root);
    SCENARIO(operation);
    SCENARIO(type);
    SCENARIO(length);
    SCENARIO(sides);
    SCENARIO(counts);
    SCENARIO(empty);
    SCENARIO(missing_part);
    SCENARIO(dropped_part);
    SCENARIO(tested);
    SCENARIO(skipped);
    SCENARIO(sign);
    SCENARIO(persistent);
    SCENARIO(freed);
    SCENARIO(extra);
    SCENARIO(groups);
    SCENARIO(harmless);
    return MPI_Finalize() || !ran;
}
