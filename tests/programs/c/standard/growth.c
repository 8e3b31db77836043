/* What the library holds stays in proportion to the ranks, and bounded in the operations. */
#include "scenario.h"

static long kib_of(const char *path, const char *key) {
    char line[200];
    long kib = -1;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, key, strlen(key))) kib = atol(line + strlen(key));
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

static long own_kib(void) { return kib_of("/proc/self/status", "RssAnon:"); }

/* The host's shared memory and page tables, for each rank. */
static long shared_kib(void) {
    MPI_Barrier(WORLD);
    long kib = kib_of("/proc/self/smaps_rollup", "Pss_Shmem:") + kib_of("/proc/self/status", "VmPTE:");
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_LONG, MPI_SUM, WORLD);
    return kib / size;
}

/* Every rank has something for every other. A page for each pair would be over the limit. */
static void all_pairs(void) {
    enum { EACH = 25 };
    int *out = malloc(size * EACH * sizeof *out), *in = malloc(size * EACH * sizeof *in);
    MPI_Comm half;
    MPI_Request *sends = malloc(size * sizeof *sends);
    long before = shared_kib();
    for (int at = 0; at < size * EACH; at++) out[at] = rank;
    MPI_Allgather(out, EACH, MPI_INT, in, EACH, MPI_INT, WORLD);
    for (int at = 0; at < size * EACH; at++) CHECK(in[at] == at / EACH);
    memset(in, -1, size * EACH * sizeof *in);
    MPI_Alltoall(out, EACH, MPI_INT, in, EACH, MPI_INT, WORLD);
    for (int at = 0; at < size * EACH; at++) CHECK(in[at] == at / EACH);
    for (int round = 0; round < 2; round++) {
        memset(in, -1, size * EACH * sizeof *in);
        for (int peer = 0; peer < size; peer++) MPI_Isend(out, EACH, MPI_INT, peer, 0, WORLD, &sends[peer]);
        for (int peer = 0; peer < size; peer++) MPI_Recv(in + peer * EACH, EACH, MPI_INT, peer, 0, WORLD, IGNORE);
        MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
        for (int at = 0; at < size * EACH; at++) CHECK(in[at] == at / EACH);
    }
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Comm_free(&half);
    CHECK(shared_kib() - before < 4 * size);
}

static void start_collective(int kind, const long *in, long *out, MPI_Request *request) {
    switch (kind) {
    case 0: MPI_Iallreduce(in, out, 1, MPI_LONG, MPI_SUM, WORLD, request); break;
    case 1: MPI_Iallgather(in, 1, MPI_LONG, out, 1, MPI_LONG, WORLD, request); break;
    case 2: MPI_Ialltoall(in, 1, MPI_LONG, out, 1, MPI_LONG, WORLD, request); break;
    case 3: MPI_Ireduce(in, out, 1, MPI_LONG, MPI_SUM, 0, WORLD, request); break;
    case 4: MPI_Ireduce_scatter_block(in, out, 1, MPI_LONG, MPI_SUM, WORLD, request); break;
    case 5: MPI_Ibarrier(WORLD, request); break;
    }
}

/* Rank 0 starts them all before rank 1 starts any. */
static void pending_collectives(void) {
    enum { KINDS = 6, EACH = 1500 };
    static const long ones[2] = {1, 1}, expected[KINDS] = {2, 1, 1, 2, 2, -1};
    static long results[KINDS][EACH][2];
    static MPI_Request requests[KINDS][EACH];
    memset(results, -1, sizeof results);
    if (rank == 1) await_sign("started");
    for (int kind = 0; kind < KINDS; kind++) {
        long before = own_kib();
        for (int at = 0; at < EACH; at++) start_collective(kind, ones, results[kind][at], &requests[kind][at]);
        CHECK(rank == 1 || own_kib() - before < 5 * EACH);
    }
    give_sign("started");
    MPI_Waitall(KINDS * EACH, *requests, MPI_STATUSES_IGNORE);
    for (int at = 0; rank == 0 && at < KINDS * EACH; at++) CHECK(*results[at / EACH][at % EACH] == expected[at / EACH]);
}

/* Each epoch's commands would take twice the limit, or more. */
static void floods(void) {
    enum { WORDS = 256, TIMES = 60000, LIMIT = 24 };
    static int exposed[WORDS], ones[WORDS], fetched[TIMES];
    MPI_Win window;
    MPI_Request request;
    for (int at = 0; at < WORDS; at++) ones[at] = 1;
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &window);
    long before = peak_mib();
    MPI_Win_fence(0, window);
    for (int at = 0; at < TIMES; at++) MPI_Put(ones, WORDS, MPI_INT, 1 - rank, 0, WORDS, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    for (int at = 0; at < TIMES; at++) {
        MPI_Raccumulate(ones, WORDS, MPI_INT, 1 - rank, 0, WORDS, MPI_INT, MPI_SUM, window, &request);
        MPI_Wait(&request, IGNORE);
    }
    for (int at = 0; at < 4 * TIMES; at++) MPI_Fetch_and_op(ones, &fetched[at / 4], MPI_INT, 1 - rank, 0, MPI_SUM, window);
    MPI_Win_unlock_all(window);
    for (int at = 0; at < TIMES; at++) CHECK(fetched[at] == TIMES + 4 * at + 4);
    MPI_Win_free(&window);
    CHECK(peak_mib() - before < LIMIT && exposed[WORDS - 1] == TIMES + 1);
}

/* Short results share a message, and must not be mixed up with long ones, scattered ones or those of requests. */
static void mixed_results(void) {
    enum { WORDS = 4096, GETS = 600 };
    static int exposed[WORDS], got[GETS][2 * WORDS];
    const int lengths[] = {1, 256, 3, 257, 2, WORDS - GETS, 1};
    MPI_Datatype spaced;
    MPI_Win window;
    MPI_Request request;
    for (int at = 0; at < WORDS; at++) exposed[at] = at + 1;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, window);
    for (int at = 0; at < GETS; at++) {
        int length = at < GETS / 2 ? lengths[at % 7] : 256;
        MPI_Datatype type = at % 3 ? MPI_INT : spaced;
        if (at % 50) {
            MPI_Get(got[at], length + at % 2, type, 1 - rank, at, length, MPI_INT, window);
        } else {
            MPI_Rget(got[at], length, type, 1 - rank, at, length, MPI_INT, window, &request);
            MPI_Wait(&request, IGNORE);
            CHECK(*got[at] == at + 1);
        }
    }
    MPI_Win_flush_local(1 - rank, window);
    for (int at = 0; at < GETS; at++) {
        int length = at < GETS / 2 ? lengths[at % 7] : 256, step = at % 3 ? 1 : 2;
        for (int word = 0; word < 2 * WORDS; word++)
            CHECK(got[at][word] == (word % step || word / step >= length ? 0 : at + word / step + 1));
    }
    MPI_Win_unlock(1 - rank, window);
    MPI_Win_free(&window);
    MPI_Type_free(&spaced);
}

/* Windows of several sizes and sets of ranks reuse each other's memory, and still begin as zeroes and unlocked. */
static void churn(void) {
    enum { LIVE = 3, ROUNDS = 200 };
    MPI_Win windows[LIVE];
    MPI_Comm comms[3] = {WORLD};
    char *memory[LIVE];
    MPI_Comm_split(WORLD, 0, -rank, &comms[1]);
    MPI_Comm_split(WORLD, rank % 2, 0, &comms[2]);
    long before = kib_of("/proc/self/status", "VmSize:");
    for (int round = 0; round < ROUNDS + LIVE; round++) {
        int at = round % LIVE, bytes = 100 << round / 10 % 14;
        if (round >= LIVE) {
            CHECK(*memory[at] == (char)(round - LIVE));
            MPI_Win_free(&windows[at]);
        }
        if (round >= ROUNDS) continue;
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comms[round / 4 % 3], &memory[at], &windows[at]);
        CHECK(is_filled(memory[at], bytes, 0));
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, windows[at]);
        memset(memory[at], round, bytes);
        MPI_Win_unlock(0, windows[at]);
    }
    CHECK(kib_of("/proc/self/status", "VmSize:") - before < 4096);
}

/* Among many ranks these are the first frames of their pairs. Only rank 0 makes calls until they are done. */
static void letters_to_absent_ranks(void) {
    int sum, word = 0;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    if (rank > 0) MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &requests[1]), await_sign("done");
    for (int peer = 1; rank == 0 && peer < size; peer++) MPI_Ssend(&peer, 1, MPI_INT, peer, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    give_sign("done");
    CHECK(word == rank && sum == size * (size - 1) / 2);
}

/* Rank 64 shares rank 0's bit among a lock's waiters. It makes no call while ranks 0 and 1 hand the lock on. */
static void bystander(void) {
    int *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, WORLD, &memory, &window);
    if (rank == 64) give_sign("outside"), await_sign("handed");
    if (rank < 2) await_sign("outside");
    for (int round = 0; round < 600 && rank < 2; round++) {
        if (rank == 1) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
        rank == 1 ? usleep(1000) : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
        MPI_Win_unlock(2, window);
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 0, NULL, 0, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    }
    if (rank == 1) give_sign("handed");
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    init(MPI_THREAD_SINGLE);
    SCENARIO(all_pairs);
    SCENARIO(pending_collectives);
    SCENARIO(floods);
    SCENARIO(mixed_results);
    SCENARIO(churn);
    SCENARIO(letters_to_absent_ranks);
    SCENARIO(bystander);
    return MPI_Finalize() || !ran;
}
