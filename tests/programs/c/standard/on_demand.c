/* Operations that finish while their rank stays outside MPI. A rank "computes" by awaiting a sign, so a lack of
 * progress is a hang. */
#include "scenario.h"
#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { LARGE = 3 << 20, MANY = 3000 };
static char out[LARGE], in[LARGE];
static const int SIZES[] = {0, 8, 5000, 100000, LARGE};
static int step;

static const char *sign(const char *kind) {
    static char name[64];
    snprintf(name, sizeof name, "%s-%d", kind, step);
    return name;
}

static void next_step(void) {
    memset(out, ++step, sizeof out);
    MPI_Barrier(WORLD);
}

/* One rank waits, and the others compute until it has finished. */
static void finish(int waiter, int count, MPI_Request *requests) {
    if (rank != waiter) await_sign(sign("done"));
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (rank == waiter) give_sign(sign("done"));
}

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* Rank 0 sends `count` messages, after or before rank 1 has posted their receives. */
static void transfer(Send *send, int count, int bytes, int first, int waiter) {
    static MPI_Request requests[MANY];
    next_step();
    if (rank != first) await_sign(sign("started"));
    for (int i = 0; i < count; i++) {
        if (rank == 0) send(out, bytes, MPI_BYTE, 1, i, WORLD, &requests[i]);
        else MPI_Irecv(in + i * bytes, bytes, MPI_BYTE, MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    }
    if (rank == first) give_sign(sign("started"));
    finish(waiter, count, requests);
    CHECK(rank == 0 || !bytes || is_filled(in, count * bytes, step));
}

static void sends(void) {
    static char attached[2 * LARGE];
    Send *modes[] = {MPI_Isend, MPI_Issend, MPI_Ibsend};
    MPI_Buffer_attach(attached, sizeof attached);
    for (int mode = 0; mode < 3; mode++)
        for (int order = 0; order < 4; order++) {
            for (int i = 0; i < 5; i++) transfer(modes[mode], 1, SIZES[i], order % 2, order / 2);
            transfer(modes[mode], MANY, LARGE / MANY, order % 2, order / 2);
        }
}

static void nobody_waits(void) {
    for (int first = 0; first < 2; first++) {
        MPI_Request request;
        next_step();
        if (rank != first) await_sign(sign("started"));
        if (rank == 0) MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
        else MPI_Irecv(in, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
        give_sign(sign("started"));
        while (rank == 1 && ((volatile char *)in)[LARGE - 1] != step) usleep(1000);
        finish(1, 1, &request);
    }
}

/* The receiver reads from a sender that computes, but never from a buffer that the sender has taken back. */
static void reused_buffer(void) {
    static char attached[2 * LARGE];
    MPI_Buffer_attach(attached, sizeof attached);
    for (int round = 0; round < 4; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        next_step();
        if (rank == 0) {
            if (round % 2) MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
            else MPI_Bsend(out, LARGE, MPI_BYTE, 1, 0, WORLD), memset(out, 0, LARGE);
            give_sign(sign("started"));
        } else {
            await_sign(sign("started"));
            MPI_Recv(in, LARGE, MPI_BYTE, 0, 0, WORLD, IGNORE);
            CHECK(is_filled(in, LARGE, step));
        }
        finish(1, 1, &request);
    }
}

/* Both ends dial, and either call may become the link. */
static void spawned(void) {
    MPI_Comm other;
    MPI_Request request;
    char program[4096] = {0};
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    for (step = 0; step < 6 && !is_child; step++) {
        MPI_Comm_spawn(program, (char *[]){"spawned", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Sendrecv(&step, 1, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, other, IGNORE);
        await_sign(sign("started"));
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, other);
        give_sign(sign("done"));
        MPI_Comm_disconnect(&other);
    }
    if (!is_child) return;
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, &step, 1, MPI_INT, 0, 0, other, IGNORE);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, other, &request);
    give_sign(sign("started"));
    finish(-1, 1, &request);
    MPI_Comm_disconnect(&other);
}

static void first_message(void) {
    int task = rank;
    if (rank == 0) {
        await_sign("outside");
        MPI_Send(&task, 1, MPI_INT, 1, 0, WORLD);
        give_sign("sent");
    } else {
        give_sign("outside");
        await_sign("sent");
        MPI_Recv(&task, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    }
    CHECK(task == 0);
}

static void collectives(void) {
    for (int waiter = 0; waiter < size; waiter++)
        for (int i = 1; i < 5; i++) {
            MPI_Request requests[4];
            MPI_Comm copy;
            int bytes = SIZES[i] / 4;
            next_step();
            MPI_Allreduce_init(out, in, bytes, MPI_SIGNED_CHAR, MPI_MAX, WORLD, MPI_INFO_NULL, &requests[0]);
            MPI_Start(&requests[0]);
            MPI_Ibcast(rank ? in + bytes : out, bytes, MPI_BYTE, 0, WORLD, &requests[1]);
            MPI_Ibarrier(WORLD, &requests[2]);
            MPI_Comm_idup(WORLD, &copy, &requests[3]);
            finish(waiter, 4, requests);
            CHECK(is_filled(in, rank ? 2 * bytes : bytes, step));
            MPI_Request_free(&requests[0]);
            MPI_Comm_free(&copy);
        }
}

/* Ranks that have always come straight back stop waking each other, and must still do so when they stay away. */
static void chain(void) {
    for (int waiter = 2; waiter < size; waiter++) {
        MPI_Request request;
        int one = 1, sum = 0;
        for (int round = 0; round < 100; round++) {
            if (rank == 0) MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
            if (rank == 1) MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &request), usleep(300);
            if (rank < 2) MPI_Wait(&request, IGNORE);
        }
        step++;
        for (int other = rank + 1; other < size; other++) await_sign(sign((char[]){'a' + other, 0}));
        MPI_Iscan(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        give_sign(sign((char[]){'a' + rank, 0}));
        finish(waiter, 1, &request);
        CHECK(sum == rank + 1);
    }
}

static void partitions(void) {
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(out, 3, LARGE / 3, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(in, 3, LARGE / 3, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request);
    for (int waiter = 0; waiter < 2; waiter++) {
        next_step();
        MPI_Start(&request);
        if (rank == 0) MPI_Pready_range(0, 2, request);
        finish(waiter, 1, &request);
        CHECK(rank == 0 || is_filled(in, LARGE, step));
    }
    /* A partition stays arrived, whatever the progress thread is doing to the request. */
    for (int round = 0; round < 50; round++) {
        MPI_Start(&request);
        if (rank == 0) MPI_Pready_range(0, 2, request);
        for (int yeses = 0, flag; rank == 1 && yeses < 20; yeses += flag, usleep(10)) {
            MPI_Parrived(request, 0, &flag);
            CHECK(flag || !yeses);
        }
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
}

static void window(void) {
    static char memory[LARGE];
    MPI_Win win;
    MPI_Win_create(memory, LARGE, 1, MPI_INFO_NULL, WORLD, &win);
    for (int i = 1; i < 5; i++) {
        next_step();
        if (rank == 0) {
            await_sign(sign("started"));
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Put(out, SIZES[i], MPI_BYTE, 1, 0, SIZES[i], MPI_BYTE, win);
            MPI_Win_flush(1, win);
            MPI_Get(in, SIZES[i], MPI_BYTE, 1, 0, SIZES[i], MPI_BYTE, win);
            MPI_Win_unlock(1, win);
            CHECK(is_filled(in, SIZES[i], step));
        }
        give_sign(sign(rank ? "started" : "done"));
        await_sign(sign("done"));
    }
    next_step();
    if (rank == 0) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, win);
        await_sign(sign("started"));
        MPI_Rput(out, LARGE, MPI_BYTE, 1, 0, LARGE, MPI_BYTE, win, &request);
        finish(1, 1, &request);
        MPI_Win_unlock(1, win);
    } else {
        give_sign(sign("started"));
        while (((volatile char *)memory)[LARGE - 1] != step) usleep(1000);
        give_sign(sign("done"));
    }
    MPI_Win_free(&win);
}

static void file(void) {
    MPI_File handle;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &handle);
    for (int waiter = 0; waiter < 2; waiter++) {
        MPI_Request request;
        next_step();
        MPI_File_iwrite_at_all(handle, rank * LARGE, out, LARGE, MPI_BYTE, &request);
        finish(waiter, 1, &request);
    }
    MPI_File_set_atomicity(handle, 1);
    next_step();
    if (rank == 1) {
        MPI_File_read_shared(handle, in, 100, MPI_BYTE, IGNORE);
        CHECK(is_filled(in, 100, step - 1));
        give_sign("read");
    }
    await_sign("read");
    MPI_File_close(&handle);
}

/* A number in the progress thread's status file, or -1 if there is no such thread. */
static long long of_thread(const char *format) {
    long long number = -1;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], line[200];
        if (task->d_name[0] == '.' || atoi(task->d_name) == getpid()) continue;
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *status = fopen(path, "r");
        while (status && fgets(line, sizeof line, status)) sscanf(line, format, &number);
        if (status) fclose(status);
    }
    closedir(tasks);
    return number;
}

static int has_thread(void) { return of_thread("Pid: %lld") >= 0; }

static void blocking_calls_need_no_thread(void) {
    for (int round = 0; round < 100; round++) {
        int bytes = SIZES[round % 5];
        if (rank == 0) MPI_Ssend(out, bytes, MPI_BYTE, 1, 0, WORLD);
        else MPI_Recv(in, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE);
        MPI_Sendrecv(out, bytes, MPI_BYTE, !rank, 0, in, bytes, MPI_BYTE, !rank, 0, WORLD, IGNORE);
        MPI_Allreduce(out, in, bytes / 8, MPI_SIGNED_CHAR, MPI_MAX, WORLD);
        MPI_Sendrecv_replace(in, bytes, MPI_BYTE, !rank, 0, !rank, 0, WORLD, IGNORE);
        MPI_Message message;
        if (rank == 0) MPI_Ssend(out, bytes, MPI_BYTE, 1, 0, WORLD);
        else MPI_Mprobe(0, 0, WORLD, &message, IGNORE), MPI_Mrecv(in, bytes, MPI_BYTE, &message, IGNORE);
        MPI_Comm made[2];
        MPI_Comm_dup(WORLD, &made[0]);
        MPI_Comm_split(made[0], 0, -rank, &made[1]);
        for (int i = 0; i < 2; i++) MPI_Comm_free(&made[i]);
    }
    MPI_File file;
    MPI_Datatype alternate;
    MPI_Type_create_resized(MPI_INT, 0, 8, &alternate), MPI_Type_commit(&alternate);
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 4 * rank, MPI_INT, alternate, "native", MPI_INFO_NULL);
    CHECK(!MPI_File_write_at_all(file, 0, out, LARGE / 4, MPI_INT, IGNORE));
    CHECK(!MPI_File_read_at_all(file, 0, in, LARGE / 4, MPI_INT, IGNORE));
    MPI_File_close(&file), MPI_Type_free(&alternate);
    CHECK(!has_thread());
}

static void switching(void) {
    MPI_Request request;
    MPIX_Lull_set_progress_mode("calls");
    for (int round = 0; round < 3; round++) {
        next_step();
        if (rank == 0) MPI_Isend(out, LARGE, MPI_BYTE, 1, 0, WORLD, &request);
        else MPI_Irecv(in, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
        /* The kernel lists a thread for a moment after it has been joined. */
        while (has_thread()) usleep(1000);
        MPIX_Lull_set_progress_mode("auto");
        finish(round % 2, 1, &request);
        MPIX_Lull_set_progress_mode("calls");
    }
}

static pthread_t main_thread;

static void larger(void *from, void *into, int *count, MPI_Datatype *type) {
    (void)type;
    CHECK(pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < *count; i++)
        if (((char *)from)[i] > ((char *)into)[i]) ((char *)into)[i] = ((char *)from)[i];
}

/* The thread runs no callback, takes no signal, sleeps on no timer, and is not missed by a child. */
static void manners(void) {
    MPI_Request reduction, unmatched;
    MPI_Op op;
    int status;
    main_thread = pthread_self();
    MPI_Op_create(larger, 1, &op);
    MPI_Irecv(in + LARGE / 2, LARGE / 2, MPI_BYTE, !rank, 7777, WORLD, &unmatched);
    MPI_Iallreduce(out, in, 200000, MPI_SIGNED_CHAR, op, WORLD, &reduction);
    usleep(rank * 50000);
    MPI_Wait(&reduction, IGNORE);
    CHECK(of_thread("SigBlk: %llx") >> (SIGTERM - 1) & 1);
    for (int round = 0; round < 20; round++) {
        MPI_Request request;
        next_step();
        if (rank == 0) MPI_Isend(out, LARGE / 2, MPI_BYTE, 1, 0, WORLD, &request);
        else MPI_Irecv(in, LARGE / 2, MPI_BYTE, 0, 0, WORLD, &request);
        if (rank != round % 2) {
            if (!fork()) exit(0);
            CHECK(wait(&status) > 0 && status == 0);
        }
        finish(round % 2, 1, &request);
    }
    long long before, after = -1;
    do {
        before = after;
        usleep(100000);
        after = of_thread("voluntary_ctxt_switches: %lld");
    } while (before != after);
    MPI_Cancel(&unmatched);
    MPI_Wait(&unmatched, IGNORE);
}

enum { IDLERS = 12, TRIPS = 3000 };
static MPI_Comm own[IDLERS];

static void *idle(void *index) {
    long at = (long)index;
    struct rusage usage;
    MPI_Request request;
    switch (at % 4) {
    case 0: MPI_Probe(rank, 0, own[at], IGNORE); /* fall through */
    case 1: MPI_Recv(NULL, 0, MPI_INT, rank, 0, own[at], IGNORE); break;
    case 2:
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, own[at], &request);
        MPI_Waitany(1, &request, &(int){0}, IGNORE);
        break;
    default: MPI_Barrier(own[at]);
    }
    getrusage(RUSAGE_THREAD, &usage);
    return (void *)usage.ru_nvcsw;
}

static void idle_threads(void) {
    pthread_t threads[IDLERS];
    int disturbed = 0;
    for (long i = 0; i < IDLERS; i++) MPI_Comm_dup(WORLD, &own[i]);
    for (long i = 0; i < IDLERS && rank == 0; i++) pthread_create(&threads[i], NULL, idle, (void *)i);
    usleep(100000);
    for (int turn = 0; turn < 2 * TRIPS; turn++) {
        if (turn % 2 == rank) MPI_Send(NULL, 0, MPI_INT, !rank, 0, WORLD);
        else MPI_Recv(NULL, 0, MPI_INT, !rank, 0, WORLD, IGNORE);
    }
    for (int i = 0; i < IDLERS; i++) {
        void *sleeps = 0;
        if (i % 4 == 3 && rank == 1) MPI_Barrier(own[i]);
        if (i % 4 != 3 && rank == 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, own[i]);
        if (rank == 0) pthread_join(threads[i], &sleeps);
        disturbed += (long)sleeps > TRIPS / 4;
    }
    /* One watches the transports for all, and may pass that on. */
    CHECK(disturbed <= 3);
}

int main(int argc, char **argv) {
    init(argc > 1 && !strcmp(argv[1], "idle_threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    SCENARIO(sends);
    SCENARIO(nobody_waits);
    SCENARIO(reused_buffer);
    SCENARIO(spawned);
    SCENARIO(first_message);
    SCENARIO(collectives);
    SCENARIO(chain);
    SCENARIO(partitions);
    SCENARIO(window);
    SCENARIO(file);
    SCENARIO(blocking_calls_need_no_thread);
    SCENARIO(switching);
    SCENARIO(manners);
    SCENARIO(idle_threads);
    CHECK(ran == 1);
    return MPI_Finalize();
}
