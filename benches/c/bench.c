/* The benchmark that every MPI runs unchanged.
 *
 *     bench CASE SIZE SECONDS
 *
 * Rank 0 prints "result FIGURE"; for "peak-CASE" that is the most memory that any rank had, in MiB. Some cases
 * print "cpu PERCENT" too.
 *
 * Before each send the sender writes to every cache line of the message, and the receiver checks every one, as a
 * program that used the data would. Untimed steps at the start and the end write and check every word. A wrong value
 * aborts the job.
 */
#include "common.h"
#include "progress.h"

/* There and back, with `spacing` words in memory for each one sent. */
static void bounce(int items, MPI_Datatype type, int spacing) {
    int span = count * spacing, step = stride > spacing ? stride : spacing;
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            fill(outgoing, span, step, 2 * stamp + sender);
            MPI_Send(outgoing, items, type, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(incoming, items, type, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check(incoming, span, step, 2 * stamp + sender, 1);
        }
    }
}

static void pingpong_step(void) { bounce(count, MPI_DOUBLE, 1); }

static double pingpong(void) {
    allocate_buffers(count);
    return time_steps(pingpong_step) / 2;
}

static void *receive_own_number(void *number) {
    int tag = (long)number, received;
    MPI_Recv(&received, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (received != tag) fail("a thread got another's message");
    return NULL;
}

/* A round trip of 8 B between ranks of `count` threads, all but one of which wait for a message that comes last. */
static double beside_threads(void) {
    int threads = count;
    pthread_t *idlers = allocate(threads * sizeof(pthread_t));
    for (long i = 1; i < threads; i++)
        if (pthread_create(&idlers[i], NULL, receive_own_number, (void *)i) != 0) fail("cannot start a thread");
    usleep(20000);
    count = 1;
    double trip = 2 * pingpong();
    for (int i = 1; i < threads; i++) MPI_Send(&i, 1, MPI_INT, 1 - rank, i, MPI_COMM_WORLD);
    for (int i = 1; i < threads; i++) pthread_join(idlers[i], NULL);
    return trip;
}

static MPI_Datatype every_second;

static void strided_step(void) { bounce(1, every_second, 2); }

static double strided(void) {
    allocate_buffers(2 * count);
    MPI_Type_vector(count, 1, 2, MPI_DOUBLE, &every_second);
    MPI_Type_commit(&every_second);
    double time = time_steps(strided_step) / 2;
    check(incoming + 1, 2 * count - 1, 2, 0, 0);
    MPI_Type_free(&every_second);
    return time;
}

static void stream_step(void) {
    MPI_Request requests[WINDOW];
    if (rank == 0) fill(outgoing, WINDOW * count, 1, stamp);
    for (int i = 0; i < WINDOW; i++) {
        if (rank == 0) MPI_Isend(outgoing + i * count, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        else MPI_Irecv(incoming + i * count, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        check(incoming, WINDOW * count, 1, stamp, 1);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
}

static double stream(void) {
    allocate_buffers(WINDOW * count);
    return time_steps(stream_step) / WINDOW;
}

static void sum_over_ranks(int length) {
    fill(outgoing, length, stride, stamp + rank);
    MPI_Allreduce(outgoing, incoming, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check(incoming, length, stride, ranks * (stamp + (ranks - 1) / 2.0), ranks);
}

static void allreduce_step(void) { sum_over_ranks(count); }

static double allreduce(void) {
    allocate_buffers(count);
    return time_steps(allreduce_step);
}

static void barrier_step(void) { MPI_Barrier(MPI_COMM_WORLD); }

static double barrier(void) { return time_steps(barrier_step); }

static void halo_step(void) {
    const int neighbours[2] = {(rank + ranks - 1) % ranks, (rank + 1) % ranks};
    MPI_Request requests[4];
    compute();
    for (int side = 0; side < 2; side++) {
        double *in = incoming + side * count, *out = outgoing + side * count;
        fill(out, count, stride, stamp + rank);
        MPI_Irecv(in, count, MPI_DOUBLE, neighbours[side], 1 - side, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(out, count, MPI_DOUBLE, neighbours[side], side, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int side = 0; side < 2; side++) check(incoming + side * count, count, stride, stamp + neighbours[side], 1);
    sum_over_ranks(1);
}

static double halo(void) {
    allocate_buffers(2 * count);
    return time_steps(halo_step);
}

/* Milliseconds to send messages with distinct tags, which all wait, and to take them last first. It happens once,
 * since some MPIs need a second for it. */
static double reverse(void) {
    MPI_Request *requests = allocate(count * sizeof(MPI_Request));
    allocate_buffers(count);
    fill(outgoing, count, 1, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    if (rank == 0) {
        for (int i = 0; i < count; i++) MPI_Isend(outgoing + i, 1, MPI_DOUBLE, 1, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    } else {
        for (int i = count - 1; i >= 0; i--)
            MPI_Recv(incoming + i, 1, MPI_DOUBLE, 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check(incoming, count, 1, 1, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return 1e3 * (now() - start);
}

/* The mean over ranks of the proportional set size in MiB. */
static double resident_memory(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    double own = -1, total;
    while (file && fgets(line, sizeof line, file) && sscanf(line, "Pss: %lf", &own) != 1) continue;
    if (own < 0) fail("cannot read Pss from /proc/self/smaps_rollup");
    fclose(file);
    MPI_Allreduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total / ranks / 1024;
}

static void talk_to_all(void) {
    allocate_buffers(ranks * count);
    for (int peer = 0; peer < ranks; peer++) fill(outgoing + peer * count, count, 1, rank * ranks + peer);
    MPI_Alltoall(outgoing, count, MPI_DOUBLE, incoming, count, MPI_DOUBLE, MPI_COMM_WORLD);
    for (int peer = 0; peer < ranks; peer++) check(incoming + peer * count, count, 1, peer * ranks + rank, 1);
}

static double memory(void) {
    talk_to_all();
    return resident_memory();
}

static double halo_memory(void) {
    allocate_buffers(2 * count);
    halo_step();
    return resident_memory();
}

/* Nanoseconds for a probe that finds nothing, once every rank has sent to this one and gone quiet. */
static double probe(void) {
    talk_to_all();
    double time = 0;
    if (rank == 0) {
        usleep(300000);
        long probes = 0;
        double start = now();
        for (int found = 0; now() - start < budget; probes += 1000) {
            for (int i = 0; i < 1000; i++) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            if (found) fail("a message came from nowhere");
        }
        time = 1e9 * (now() - start) / probes;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return time;
}

/* How long a message takes to wake rank 0 after `count` idle microseconds, as a multiple of what a bare futex takes.
 * The two take turns, and their medians are compared. */
static double wake_up(void) {
    enum { TURNS = 101 };
    struct { atomic_int turn; double sent; } *shared;
    MPI_Win page;
    MPI_Aint size;
    int unit;
    MPI_Win_allocate_shared(rank == 0 ? sizeof *shared : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &page);
    MPI_Win_shared_query(page, 0, &size, &unit, &shared);
    if (rank == 0) shared->turn = 0;
    double delays[2][TURNS], sent;
    for (int turn = 0; turn < TURNS; turn++) {
        for (int is_bare = 0; is_bare < 2; is_bare++) {
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == 1) {
                /* The sender computes meanwhile, as it would in a program. */
                for (double start = now(); (sent = now()) - start < 1e-6 * count;) continue;
                if (is_bare) {
                    shared->sent = sent;
                    shared->turn++;
                    syscall(SYS_futex, &shared->turn, FUTEX_WAKE, 1);
                } else {
                    MPI_Send(&sent, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
                }
            } else if (is_bare) {
                while (shared->turn == turn) syscall(SYS_futex, &shared->turn, FUTEX_WAIT, turn, NULL);
                sent = shared->sent;
            } else {
                MPI_Recv(&sent, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            }
            delays[is_bare][turn] = now() - sent;
        }
    }
    MPI_Win_free(&page);
    return median(delays[0], TURNS) / median(delays[1], TURNS);
}

/* Rank 0 waits in a receive while rank 1 does `activity` and sends its outcome. */
static double wait_for(double (*activity)(void)) {
    double outcome = 0;
    if (rank == 0) {
        MPI_Recv(&outcome, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        outcome = activity();
        MPI_Send(&outcome, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
    return outcome;
}

static double nap(void) { return usleep(2e6 * budget); }

/* The CPU time of a waiting rank, all its threads included, in per cent of a core. */
static double idle(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now(), used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    wait_for(nap);
    return 100 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used) / (now() - start);
}

static double compute_and_compare_clocks(void) {
    double start = now(), used = seconds(CLOCK_THREAD_CPUTIME_ID);
    while (now() - start < 2 * budget) compute();
    used = seconds(CLOCK_THREAD_CPUTIME_ID) - used;
    return 100 * ((now() - start) / used - 1);
}

/* By how many per cent a computation outlasts its own CPU time when a waiting rank shares its core. */
static double slowdown(void) {
    int core = sched_getcpu();
    MPI_Bcast(&core, 1, MPI_INT, 0, MPI_COMM_WORLD);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores) != 0) fail("cannot move to rank 0's core");
    MPI_Barrier(MPI_COMM_WORLD);
    return wait_for(compute_and_compare_clocks);
}

/* Milliseconds to make communicators that all live at once, to use each, and to free them. */
static double communicators(void) {
    MPI_Comm *made = allocate(count * sizeof(MPI_Comm));
    double start = now();
    for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_WORLD, &made[i]);
    for (int i = 0, sum; i < count; i++) {
        MPI_Allreduce(&i, &sum, 1, MPI_INT, MPI_SUM, made[i]);
        if (sum != i * ranks) fail("a sum is wrong");
    }
    for (int i = 0; i < count; i++) MPI_Comm_free(&made[i]);
    return 1e3 * (now() - start);
}

/* Milliseconds to describe, write and read back words that lie at irregular places in a file. */
static double extents(void) {
    char name[64];
    int *places = allocate(count * sizeof(int));
    for (int i = 0; i < count; i++) places[i] = 3 * (i * ranks + rank) + rand() % 3;
    allocate_buffers(count);
    fill(outgoing, count, 1, rank);
    MPI_File file = scratch_file(name);
    MPI_Datatype pattern;
    double start = now();
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &pattern);
    MPI_Type_commit(&pattern);
    MPI_File_set_view(file, 0, MPI_DOUBLE, pattern, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, outgoing, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, incoming, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    double took = now() - start;
    check(incoming, count, 1, rank, 1);
    MPI_File_close(&file);
    MPI_Type_free(&pattern);
    return 1e3 * took;
}

/* Milliseconds for a collective write or read of a new file in the working directory, in which the ranks' blocks of
 * `count` words alternate. It is the second of two passes, and the file is then read back without MPI. */
static double interleaved_file(int times_reading) {
    const int total = (64 << 20) / sizeof(double), blocks = total / count / ranks, own = blocks * count;
    char name[64];
    allocate_buffers(own);
    for (int i = 0; i < blocks; i++) fill(outgoing + i * count, count, 1, (i * ranks + rank) * count);
    MPI_Datatype pattern;
    MPI_Type_vector(blocks, count, ranks * count, MPI_DOUBLE, &pattern);
    MPI_Type_commit(&pattern);
    double took[2];
    for (int pass = 0; pass < 2; pass++) {
        MPI_File file = scratch_file(name);
        MPI_File_set_view(file, rank * count * sizeof(double), MPI_DOUBLE, pattern, "native", MPI_INFO_NULL);
        for (int reads = 0; reads < 2; reads++) {
            MPI_Barrier(MPI_COMM_WORLD);
            double start = now();
            if (reads) MPI_File_read_at_all(file, 0, incoming, own, MPI_DOUBLE, MPI_STATUS_IGNORE);
            else MPI_File_write_at_all(file, 0, outgoing, own, MPI_DOUBLE, MPI_STATUS_IGNORE);
            MPI_Barrier(MPI_COMM_WORLD);
            took[reads] = now() - start;
        }
        if (memcmp(incoming, outgoing, own * sizeof(double)) != 0) fail("wrong data was read");
        FILE *plain = fopen(name, "r");
        if (!plain || fseek(plain, rank * own * sizeof(double), SEEK_SET) != 0) fail("cannot open the file");
        if (fread(incoming, sizeof(double), own, plain) != (size_t)own) fail("the file is too short");
        fclose(plain);
        check(incoming, own, 1, rank * own, 1);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_File_close(&file);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Type_free(&pattern);
    return 1e3 * took[times_reading];
}

static double file_write(void) { return interleaved_file(0); }

static double file_read(void) { return interleaved_file(1); }

static MPI_Win window;

static void put_step(void) {
    if (rank != 0) return;
    fill(outgoing, count, stride, stamp);
    MPI_Put(outgoing, count, MPI_DOUBLE, 1, 0, count, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
}

/* The target holds two arrays, which are fetched in turn so that stale data is noticed. */
static void get_step(void) {
    if (rank != 0) return;
    int start = (long)stamp % 2 * count;
    MPI_Get(incoming, count, MPI_DOUBLE, 1, start, count, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
    check(incoming, count, stride, start, 1);
}

/* An access and its flush, on a window whose owner meanwhile waits in a broadcast. Without `exposed`, MPI allocates. */
static double one_sided(void (*step)(void), double *exposed) {
    MPI_Aint bytes = 2 * count * sizeof(double);
    allocate_buffers(count);
    if (exposed)
        MPI_Win_create(exposed, bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    else
        MPI_Win_allocate(bytes, sizeof(double), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    MPI_Win_lock_all(0, window);
    fill(exposed, 2 * count, 1, 0);
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
    double time = time_steps(step);
    MPI_Win_sync(window);
    if (rank == 1) check(exposed, count, 1, step == put_step ? stamp : 0, 1);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return time;
}

static double put(void) { return one_sided(put_step, NULL); }

static double put_malloc(void) { return one_sided(put_step, allocate(2 * count * sizeof(double))); }

static double get(void) { return one_sided(get_step, NULL); }

/* For timing the launch from outside. */
static double nothing(void) { return 0; }

static double peak_memory(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    double own = usage.ru_maxrss / 1024.0, most;
    MPI_Allreduce(&own, &most, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return most;
}

static const struct {
    const char *name;
    double (*run)(void);
    int needs_pair;
    /* What one of `count` is in the unit of SIZE. */
    int unit;
} CASES[] = {
    {"pingpong", pingpong, 1, sizeof(double)}, {"strided", strided, 1, sizeof(double)},
    {"stream", stream, 1, sizeof(double)},     {"allreduce", allreduce, 0, sizeof(double)},
    {"halo", halo, 0, sizeof(double)},         {"memory", memory, 0, sizeof(double)},
    {"barrier", barrier, 0, 1},                {"reverse", reverse, 1, 1},
    {"idle", idle, 1, 1},                      {"slowdown", slowdown, 1, 1},
    {"write", file_write, 0, sizeof(double)},  {"read", file_read, 0, sizeof(double)},
    {"put", put, 1, sizeof(double)},           {"get", get, 1, sizeof(double)},
    {"probe", probe, 0, sizeof(double)},       {"halo-memory", halo_memory, 0, sizeof(double)},
    {"wake-up", wake_up, 1, 1},                {"nothing", nothing, 0, 1},
    {"communicators", communicators, 0, 1},    {"extents", extents, 0, 1},
    {"put-malloc", put_malloc, 1, sizeof(double)},
    {"threads", beside_threads, 1, 1},
    {"periodic", periodic, 1, 1},
    {"unmatched", unmatched, 1, sizeof(double)},
    {"busy-sender", busy_sender, 1, sizeof(double)},
    {"waiting-sender", waiting_sender, 1, sizeof(double)},
    {"busy-receiver", busy_receiver, 1, sizeof(double)},
    {"waiting-receiver", waiting_receiver, 1, sizeof(double)},
    {"busy-partner", busy_partner, 1, sizeof(double)},
    {"waiting-partner", waiting_partner, 1, sizeof(double)},
};

int main(int argc, char **argv) {
    /* A launcher that is killed at its deadline may leave ranks behind. */
    alarm(LIFETIME_SECONDS);
    int has_threads = argc > 1 && strcmp(argv[1], "threads") == 0, level = 0;
    if (has_threads) MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    else MPI_Init(&argc, &argv);
    if (has_threads && level != MPI_THREAD_MULTIPLE) fail("this MPI lacks MPI_THREAD_MULTIPLE");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc != 4) fail("usage: bench CASE SIZE SECONDS");
    size_t chosen = 0, prefix = strncmp(argv[1], "peak-", 5) == 0 ? 5 : 0;
    while (strcmp(CASES[chosen].name, argv[1] + prefix) != 0)
        if (++chosen == sizeof CASES / sizeof *CASES) fail("no such case");
    count = atoi(argv[2]) / CASES[chosen].unit;
    budget = atof(argv[3]);
    if (count < 1 || !(budget > 0)) fail("SIZE must be at least one item, and SECONDS above 0");
    if (CASES[chosen].needs_pair && ranks != 2) fail("this case needs 2 ranks");

    double figure = CASES[chosen].run();
    if (prefix) figure = peak_memory();
    if (rank == 0) printf("result %.9g\n", figure);
    MPI_Finalize();
    return 0;
}
