/* Jobs that are deadlocked, and jobs that only look so: `stuck NAME`. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "asleep.h"

/* Longer than it takes to find a deadlock. */
#define LONG_US 1800000

static int rank, size, value;
static char large[1 << 20];

static void receive(int from, int tag) { MPI_Recv(&value, 1, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
static void send(int to, int tag) { MPI_Send(&rank, 1, MPI_INT, to, tag, MPI_COMM_WORLD); }

static void cycle(void) { receive((rank + 1) % size, 7); }
static void sends(void) { MPI_Send(large, sizeof large, MPI_CHAR, 1 - rank, 5, MPI_COMM_WORLD); }
static void finalized(void) { if (rank == 0) receive(1, 3); }

/* Each of the other ranks waits for the last in a way of its own. */
static void deserted(void) {
    MPI_Request request;
    int last = size - 1;
    if (rank == 0) MPI_Ssend(&rank, 1, MPI_INT, last, 1, MPI_COMM_WORLD);
    if (rank == 1) MPI_Probe(last, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 2) receive(MPI_ANY_SOURCE, 3);
    if (rank == 3) MPI_Irecv(&value, 1, MPI_INT, last, 4, MPI_COMM_WORLD, &request), MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    if (rank == 4) MPI_Send(large, sizeof large, MPI_CHAR, last, 5, MPI_COMM_WORLD);
}

/* After so many calls, the ranks of a host wait in a collective area. */
static void skipped(void) {
    for (int turn = 0; turn < 20; turn++) MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank != 1) MPI_Allreduce(&rank, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void mismatched(void) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 0) MPI_Barrier(copy);
    else MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void wrong_tag(void) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 0) MPI_Probe(MPI_ANY_SOURCE, 2, copy, MPI_STATUS_IGNORE);
    else MPI_Ssend(&rank, 1, MPI_INT, 0, 1, copy);
}

/* Over TCP a window has a thread of lull's own, and so has a file. */
static void served(void) {
    MPI_Win window;
    MPI_File file;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, window);
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    MPI_Win_unlock(1 - rank, window);
    MPI_File_open(MPI_COMM_WORLD, "shared", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    cycle();
}

static void late(void) {
    if (rank == 0) usleep(LONG_US);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 0 gives up its wait by itself. */
static void impatient(void) {
    if (rank != 0) return receive(0, 1);
    for (double began = MPI_Wtime(); MPI_Wtime() - began < LONG_US / 1e6;)
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE);
    send(1, 1);
}

static void *rescue(void *go) {
    if (!go) usleep(LONG_US);
    else printf("ready\n"), fflush(stdout);
    while (go && access(go, F_OK) != 0) usleep(50000);
    send(1, 7);
    return NULL;
}

static void rescued_when(char *go) {
    pthread_t thread;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) pthread_create(&thread, NULL, rescue, go);
    cycle();
    if (rank == 0) pthread_join(thread, NULL);
    else send(0, 7);
}

static void rescued(void) { rescued_when(NULL); }
static void rescued_on_demand(void) { rescued_when("go"); }

/* All ranks of the first job wait for a slow one of the second. */
static char *own_path;
static void spawning(void) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) usleep(LONG_US);
    else MPI_Comm_spawn(own_path, (char *[]){"spawning", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
}

/* Rank 1 has a receive posted and two messages that it has not asked for, while rank 0 waits for the file `go`. */
static void watched(void) {
    int second = process_of(1);
    if (rank == 0) {
        send(1, 1);
        send(1, 2);
        CHECK(mkfifo("go", 0600) == 0);
        printf("ready\n");
        fflush(stdout);
        /* A loop of naps would now and then be seen waiting for a core, and not blocked. */
        CHECK(open("go", O_RDONLY) >= 0);
        send(1, 9);
        receive(1, 0);
        await_sleep(second);
        send(1, 9);
    } else {
        receive(0, 9);
        send(0, 0);
        receive(0, 9);
        receive(0, 1);
        receive(0, 2);
        const char *mode;
        MPIX_Lull_get_wait_mode(&mode);
        printf("%s\n", mode);
    }
}

int main(int count, char **words) {
#define PART(name) {#name, name}
    const struct { const char *name; void (*play)(void); } parts[] = {
        PART(cycle), PART(sends), PART(finalized), PART(deserted), PART(skipped), PART(mismatched),
        PART(wrong_tag), PART(served), PART(late), PART(impatient), PART(rescued), PART(rescued_on_demand),
        PART(spawning), PART(watched)};
    int threads;
    own_path = words[0];
    MPI_Init_thread(NULL, NULL, strstr(words[1], "rescued") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t part = 0;
    while (strcmp(parts[part].name, words[1]) != 0) CHECK(++part < sizeof parts / sizeof *parts);
    parts[part].play();
    return MPI_Finalize();
}
