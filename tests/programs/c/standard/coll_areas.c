/* What holds for collectives once a communicator has made enough calls to do them in shared memory. */
#include "scenario.h"

enum { LONG = 300000, AHEAD = 80 };
static int in[LONG], out[LONG];

static void open_areas(void) {
    MPI_Request request;
    for (int turn = 0; turn < 20; turn++) {
        MPI_Barrier(WORLD);
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, IGNORE);
    }
}

static void check_in_step(void) {
    int one = 1, sum;
    CHECK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && sum == size);
}

/* For two ranks. After each mistake in a length they are still in step. */
static void disagreeing(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    open_areas();
    for (int length = 2; length < LONG; length *= 7) {
        out[1] = -1;
        int code = MPI_Bcast(rank ? out : in, rank ? 1 : length, MPI_INT, 0, WORLD);
        if (rank) REFUSED(code, MPI_ERR_TRUNCATE, "");
        CHECK(out[1] == -1);
        check_in_step();
        code = MPI_Bcast(out, rank ? length : 1, MPI_INT, 0, WORLD);
        if (rank) REFUSED(code, MPI_ERR_OTHER, "world rank 0 made broadcast (root 0, 4 bytes)");
        check_in_step();
        code = MPI_Allreduce(in, out, rank ? 1 : length, MPI_INT, MPI_SUM, WORLD);
        REFUSED(code, rank ? MPI_ERR_TRUNCATE : MPI_ERR_OTHER, "world rank");
        check_in_step();
    }
}

/* Each rank in turn starts more than a collective area holds, and makes no call until all others have finished. */
static void absent(void) {
    static int words[AHEAD];
    MPI_Request requests[AHEAD + 2];
    open_areas();
    for (int away = 0; away < size; away++) {
        char sign[32];
        for (int at = 0; at < LONG; at++) in[at] = at + rank;
        if (rank != away) usleep(20000 * rank);
        MPI_Iallreduce(in, out, LONG, MPI_INT, MPI_SUM, WORLD, &requests[AHEAD]);
        for (int at = 0; at < AHEAD; at++) {
            words[at] = rank + at;
            MPI_Ibcast(&words[at], 1, MPI_INT, at < AHEAD / 2 ? away : (away + 1) % size, WORLD, &requests[at]);
        }
        MPI_Ibarrier(WORLD, &requests[AHEAD + 1]);
        for (int other = 0; rank == away && other < size; other++) {
            sprintf(sign, "%d-%d", away, other);
            if (other != away) await_sign(sign);
        }
        MPI_Waitall(AHEAD + 2, requests, MPI_STATUSES_IGNORE);
        sprintf(sign, "%d-%d", away, rank);
        give_sign(sign);
        for (int at = 0; at < LONG; at++) CHECK(out[at] == at * size + size * (size - 1) / 2);
        CHECK(words[0] == away && words[AHEAD - 1] == (away + 1) % size + AHEAD - 1);
    }
}

/* A rank that waits in a collective area serves its other transfers. */
static void serving(void) {
    MPI_Request request;
    open_areas();
    in[LONG - 1] = 7;
    if (rank == 0) MPI_Irecv(out, LONG, MPI_INT, 1, 0, WORLD, &request);
    if (rank == 1) MPI_Ssend(in, LONG, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(MPI_Wait(&request, IGNORE) == MPI_SUCCESS && out[LONG - 1] == 7);
}

/* The root waits for room on account of ranks that get nothing of it. */
static void far_ahead(void) {
    int *counts = calloc(size, sizeof *counts), *starts = calloc(size, sizeof *starts);
    counts[1] = 1;
    open_areas();
    if (rank > 1) usleep(50000);
    for (int turn = 0; turn < AHEAD; turn++) {
        int word = -1;
        MPI_Scatterv(&turn, counts, starts, MPI_INT, &word, counts[rank], MPI_INT, 0, WORLD);
        CHECK(word == (rank == 1 ? turn : -1));
    }
    free(counts), free(starts);
}

/* The bytes of shared memory that the process has mapped. */
static size_t shared_addresses(void) {
    size_t start, end, sum = 0;
    char sharing;
    FILE *file = fopen("/proc/self/maps", "r");
    while (fscanf(file, "%zx-%zx %*3c%c%*[^\n]", &start, &end, &sharing) == 3) sum += sharing == 's' ? end - start : 0;
    fclose(file);
    return sum;
}

/* More communicators than there are collective slots, and then than the shared heap takes. The ranks run out at
   different times. */
static void many(void) {
    enum { COMMS = 150 };
    MPI_Comm comms[COMMS], pair;
    MPI_Request request;
    size_t before = shared_addresses();
    MPI_Comm_split(WORLD, rank < 2, -rank, &pair);
    for (int turn = 0; turn < 5; turn++) MPI_Barrier(pair);
    for (int at = 0; at < COMMS; at++) MPI_Comm_dup(at % 3 ? WORLD : pair, &comms[at]);
    for (int turn = 0; turn < 215; turn++) {
        for (int at = 0; at < COMMS; at++) {
            int length = 1 + at * (turn % 8 ? 0 : turn), members;
            MPI_Comm_size(comms[at], &members);
            for (int item = 0; item < length; item++) in[item] = at + turn + item;
            if (at % 2) MPI_Allreduce(in, out, length, MPI_INT, MPI_SUM, comms[at]);
            else MPI_Iallreduce(in, out, length, MPI_INT, MPI_SUM, comms[at], &request), MPI_Wait(&request, IGNORE);
            for (int item = 0; item < length; item++) CHECK(out[item] == members * in[item]);
        }
    }
    CHECK(shared_addresses() > before + (40 << 20));
    for (int at = 0; at < COMMS; at++) MPI_Comm_free(&comms[at]);
    CHECK(shared_addresses() == before);
    MPI_Comm_free(&pair);
}

/* Crowded ranks open an area for single calls, and leave it when they come to have several in flight. */
static void pipelined(void) {
    enum { MOST = 12 };
    MPI_Request requests[MOST];
    for (int turn = 0; turn < 150; turn++) {
        int depth = turn < 40 || turn > 120 ? 1 : MOST;
        for (int at = 0; at < depth; at++) {
            in[at] = out[at] = rank + turn + at;
            if (at % 3 == 2) MPI_Ibcast(&out[at], 1, MPI_INT, at % size, WORLD, &requests[at]);
            else MPI_Iallreduce(&in[at], &out[at], 1, MPI_INT, MPI_MAX, WORLD, &requests[at]);
            /* So this rank alone never has several. */
            if (rank == 0) MPI_Wait(&requests[at], IGNORE);
        }
        MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
        for (int at = 0; at < depth; at++) CHECK(out[at] == (at % 3 == 2 ? at % size : size - 1) + turn + at);
    }
}

int main(int argc, char **argv) {
    init(MPI_THREAD_SINGLE);
    SCENARIO(disagreeing);
    SCENARIO(absent);
    SCENARIO(serving);
    SCENARIO(far_ahead);
    SCENARIO(many);
    SCENARIO(pipelined);
    return MPI_Finalize() || !ran;
}
