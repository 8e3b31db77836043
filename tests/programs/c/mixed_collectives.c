/* Seeded runs of every collective in every form, on communicators that come and go. Every word is checked.
   Arguments: the seed, the number of calls, the most items in a block, and the number of threads. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

enum { BARRIER, BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, KINDS };
enum { BLOCKING, IMMEDIATE, PERSISTENT };
enum { COMMS = 4, MOST_PENDING = 40, MOST_RANKS = 64, POISON = -7 };

static int calls, most_items;
static MPI_Datatype spaced;
static MPI_Op own_sum;

typedef struct {
    int kind, rank, size, root, count, is_varied, is_in_place;
    /* The words from one item to the next. Outside reductions it differs between the ranks. */
    int step;
    long salt, words, *in, *out, *expected;
    int sent[MOST_RANKS], received[MOST_RANKS], starts[MOST_RANKS];
    MPI_Comm comm;
    MPI_Op op;
    MPI_Request request;
} Call;

static unsigned draw(unsigned long *state, unsigned below) {
    *state = *state * 6364136223846793005ul + 1442695040888963407ul;
    return (*state >> 33) % below;
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    long step = *type == spaced ? 2 : 1;
    for (long at = 0; at < *count; at++) ((long *)inout)[at * step] += ((long *)in)[at * step];
}

static long value(const Call *c, int from, int to, long at) { return c->salt + from * 1000003L + to * 10007L + at; }

static long sum(const Call *c, long ranks, long at) {
    return ranks * value(c, 0, 0, at) + ranks * (ranks - 1) / 2 * 1000003L;
}

/* The items that go from one rank to another. */
static int length(const Call *c, int from, int to) {
    if (c->kind == ALLGATHER) to = 0;
    if (c->kind == REDUCE_SCATTER) from = 0;
    return c->is_varied ? c->count * ((from + to + c->count) % 4) / 3 : c->count;
}

static void expect_block(Call *c, long start, int from, int to, int count) {
    for (long at = 0; at < count; at++) c->expected[(start + at) * c->step] = value(c, from, to, at);
}

static void fill_block(Call *c, long *array, long start, int to, long count) {
    for (long at = 0; at < count; at++) array[(start + at) * c->step] = value(c, c->rank, to, at);
}

/* Writes new inputs, and what the output must become. */
static void rewrite(Call *c) {
    int me = c->rank, is_root = me == c->root;
    long *in = c->is_in_place ? c->out : c->in, total = 0, own_start = 0;
    c->salt += 31;
    for (long at = 0; at < c->words; at++) c->in[at] = c->out[at] = POISON;
    for (int other = 0; other < c->size; other++) {
        c->starts[other] = (c->is_varied ? c->size - 1 - other : other) * c->count;
        c->sent[other] = length(c, me, other), c->received[other] = length(c, other, me);
        if (other == me) own_start = total;
        total += c->sent[other];
    }
    switch (c->kind) {
    case BCAST: fill_block(c, c->out, 0, 0, is_root ? c->count : 0); break;
    case GATHER:
    case ALLGATHER: fill_block(c, in, c->is_in_place ? c->starts[me] : 0, 0, length(c, me, c->root)); break;
    case SCATTER:
    case ALLTOALL:
        for (int to = 0; to < c->size; to++) fill_block(c, c->kind == SCATTER ? c->in : in, c->starts[to], to, c->sent[to]);
        break;
    default: fill_block(c, in, 0, 0, c->kind == REDUCE_SCATTER ? total : c->count);
    }
    memcpy(c->expected, c->out, c->words * sizeof(long));
    int operands = c->kind == SCAN ? me + 1 : c->kind == EXSCAN ? me : c->kind == REDUCE && !is_root ? 0 : c->size;
    switch (c->kind) {
    case BARRIER: break;
    case BCAST: expect_block(c, 0, c->root, 0, c->count); break;
    case SCATTER: expect_block(c, 0, c->root, me, c->is_in_place ? 0 : c->received[c->root]); break;
    case GATHER:
    case ALLGATHER:
    case ALLTOALL:
        for (int from = 0; from < c->size && (is_root || c->kind != GATHER); from++)
            expect_block(c, c->starts[from], from, c->kind == ALLTOALL ? me : 0, c->received[from]);
        break;
    case REDUCE_SCATTER:
        for (long at = 0; at < c->sent[me]; at++) c->expected[at * c->step] = sum(c, c->size, own_start + at);
        break;
    default:
        for (long at = 0; operands && at < c->count; at++) c->expected[at * c->step] = sum(c, operands, at);
    }
}

static void check(const Call *c) {
    for (long at = 0; at < c->words; at++) {
        if (c->out[at] == c->expected[at]) continue;
        fprintf(stderr, "kind %d, rank %d of %d, root %d, count %d, varied %d, in place %d, step %d: word %ld is %ld, not %ld\n",
                c->kind, c->rank, c->size, c->root, c->count, c->is_varied, c->is_in_place, c->step, at, c->out[at],
                c->expected[at]);
        CHECK(0);
    }
}

#define ISSUE(blocking, immediate, ...)                                     \
    (form == BLOCKING    ? MPI_##blocking(__VA_ARGS__)                      \
     : form == IMMEDIATE ? MPI_##immediate(__VA_ARGS__, &c->request)        \
                         : MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &c->request))

static int issue(Call *c, int form) {
    MPI_Datatype t = c->step == 2 ? spaced : MPI_LONG;
    MPI_Comm comm = c->comm;
    void *in = c->is_in_place ? MPI_IN_PLACE : c->in, *out = c->out;
    int n = c->count, root = c->root, own = length(c, c->rank, root);
    switch (c->kind) {
    case BARRIER: return ISSUE(Barrier, Ibarrier, comm);
    case BCAST: return ISSUE(Bcast, Ibcast, out, n, t, root, comm);
    case GATHER:
        return c->is_varied ? ISSUE(Gatherv, Igatherv, in, own, t, out, c->received, c->starts, t, root, comm)
                            : ISSUE(Gather, Igather, in, n, t, out, n, t, root, comm);
    case SCATTER:
        if (c->is_in_place) out = MPI_IN_PLACE;
        return c->is_varied ? ISSUE(Scatterv, Iscatterv, c->in, c->sent, c->starts, t, out, own, t, root, comm)
                            : ISSUE(Scatter, Iscatter, c->in, n, t, out, n, t, root, comm);
    case ALLGATHER:
        return c->is_varied ? ISSUE(Allgatherv, Iallgatherv, in, own, t, out, c->received, c->starts, t, comm)
                            : ISSUE(Allgather, Iallgather, in, n, t, out, n, t, comm);
    case ALLTOALL:
        return c->is_varied ? ISSUE(Alltoallv, Ialltoallv, in, c->sent, c->starts, t, out, c->received, c->starts, t, comm)
                            : ISSUE(Alltoall, Ialltoall, in, n, t, out, n, t, comm);
    case REDUCE: return ISSUE(Reduce, Ireduce, in, out, n, t, c->op, root, comm);
    case ALLREDUCE: return ISSUE(Allreduce, Iallreduce, in, out, n, t, c->op, comm);
    case REDUCE_SCATTER:
        return c->is_varied ? ISSUE(Reduce_scatter, Ireduce_scatter, in, out, c->sent, t, c->op, comm)
                            : ISSUE(Reduce_scatter_block, Ireduce_scatter_block, in, out, n, t, c->op, comm);
    case SCAN: return ISSUE(Scan, Iscan, in, out, n, t, c->op, comm);
    default: return ISSUE(Exscan, Iexscan, in, out, n, t, c->op, comm);
    }
}

static Call *plan(MPI_Comm comm, unsigned long *state) {
    Call *c = calloc(1, sizeof *c);
    MPI_Comm_rank(c->comm = comm, &c->rank), MPI_Comm_size(comm, &c->size);
    c->kind = draw(state, KINDS), c->root = draw(state, 1 << 20) % c->size, c->salt = draw(state, 1 << 30);
    int scale = draw(state, 8), is_rooted = c->kind == GATHER || c->kind == SCATTER || c->kind == REDUCE;
    c->count = draw(state, scale < 4 ? 6 : scale < 6 ? 70 : scale < 7 ? most_items / 16 + 1 : most_items);
    c->is_varied = draw(state, 3) == 0;
    c->is_in_place = draw(state, 3) == 0 && (!is_rooted || c->rank == c->root);
    c->step = draw(state, 4) == 0 && (c->kind >= REDUCE || c->rank % 2) ? 2 : 1;
    c->op = draw(state, 4) == 0 ? own_sum : MPI_SUM;
    int has_blocks = c->kind == REDUCE_SCATTER || (c->kind > BCAST && c->kind < REDUCE);
    c->words = (long)c->count * (has_blocks ? c->size : 1) * c->step + 1;
    c->in = malloc(3 * c->words * sizeof(long)), c->out = c->in + c->words, c->expected = c->out + c->words;
    rewrite(c);
    return c;
}

static void discard(Call *c) { free(c->in), free(c); }

/* Ranks wait in different orders. */
static void drain(Call **pending, int *count) {
    for (int at = 0; at < *count; at++) {
        Call *c = pending[world_rank() % 2 ? at : *count - 1 - at];
        MPI_Wait(&c->request, MPI_STATUS_IGNORE);
        check(c), discard(c);
    }
    *count = 0;
}

typedef struct {
    MPI_Comm all;
    unsigned long state;
} Run;

static void *run(void *argument) {
    Run *run = argument;
    unsigned long *state = &run->state, own = *state + world_rank();
    MPI_Comm comms[COMMS];
    Call *pending[MOST_PENDING];
    int count = 0;
    for (int at = 0; at < COMMS; at++) MPI_Comm_dup(run->all, &comms[at]);
    for (int turn = 0; turn < calls; turn++) {
        MPI_Comm *comm = &comms[draw(state, 2) ? 0 : draw(state, COMMS)];
        if (draw(&own, 100) == 0) usleep(draw(&own, 2000));
        if (draw(state, 60) == 0 && comm != comms) {
            drain(pending, &count);
            MPI_Comm_free(comm);
            MPI_Comm_split(run->all, world_rank() % (1 + draw(state, 2)), draw(&own, 9), comm);
        }
        int form = draw(state, 40);
        Call *c = plan(*comm, state);
        if (form < 24) {
            issue(c, BLOCKING), check(c), discard(c);
        } else if (form < 39) {
            issue(pending[count++] = c, IMMEDIATE);
            if (draw(state, 8) == 0 || count == MOST_PENDING) drain(pending, &count);
        } else {
            issue(c, PERSISTENT);
            for (int start = 0; start < 20; start++) {
                MPI_Start(&c->request);
                MPI_Wait(&c->request, MPI_STATUS_IGNORE);
                check(c), rewrite(c);
            }
            MPI_Request_free(&c->request), discard(c);
        }
    }
    drain(pending, &count);
    for (int at = 0; at < COMMS; at++) MPI_Comm_free(&comms[at]);
    return NULL;
}

int main(int argc, char **argv) {
    int threads = atoi(argv[4]), provided;
    Run runs[threads];
    pthread_t handles[threads];
    calls = atoi(argv[2]), most_items = atoi(argv[3]);
    MPI_Init_thread(&argc, &argv, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(add, 0, &own_sum);
    for (int at = 0; at < threads; at++) {
        runs[at].state = atol(argv[1]) * 100 + at;
        MPI_Comm_dup(MPI_COMM_WORLD, &runs[at].all);
    }
    for (int at = 1; at < threads; at++) CHECK(!pthread_create(&handles[at], NULL, run, &runs[at]));
    run(runs);
    for (int at = 1; at < threads; at++) pthread_join(handles[at], NULL);
    MPI_Finalize();
}
