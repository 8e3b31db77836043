/* Checks what a fabric must get right, on any number of ranks from 2. The arguments name the parts; by default all run.
 * Each rank exchanges with its neighbours in a ring, and every byte is compared. */
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
#define MIB (1 << 20)

static int rank, ranks, next, previous;

static uint64_t word(int owner, int round, size_t index) {
    return (index + 1) * 0x9e3779b97f4a7c15 + ((uint64_t)owner << 32) + round;
}

static void fill(uint64_t *words, size_t bytes, int owner, int round) {
    for (size_t i = 0; i < bytes / 8; i++) words[i] = word(owner, round, i);
}

static int holds(const uint64_t *words, size_t bytes, int owner, int round) {
    for (size_t i = 0; i < bytes / 8; i++)
        if (words[i] != word(owner, round, i)) return 0;
    return 1;
}

static void pass_on(uint64_t *out, uint64_t *in, size_t bytes, int round) {
    fill(out, bytes, rank, round);
    MPI_Sendrecv(out, bytes, MPI_BYTE, next, 0, in, bytes, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(in, bytes, previous, round));
}

static void *map_at(void *address, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void *pages = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

/* A line of the process's status, in KiB. */
static long status(const char *name) {
    char line[256];
    long value = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, name, strlen(name))) value = atol(line + strlen(name));
    fclose(file);
    return value;
}

static long greatest(long own) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_LONG, MPI_MAX, WORLD);
    return own;
}

/* Small messages that wait for a slow receiver take little memory, also while it answers each. */
static void flood(void) {
    enum { MESSAGES = 30000 };
    static char room[MESSAGES * (sizeof(int) + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(room, sizeof room);
    MPI_Barrier(WORLD);
    long before = status("VmHWM:");
    if (rank == 1) usleep(300000);
    for (int number = 0, got; number < MESSAGES && rank < 2; number++) {
        if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Bsend(rank == 1 ? &got : &number, 1, MPI_INT, !rank, 0, WORLD);
    }
    for (int number = 0, got; number < MESSAGES && rank == 0; number++) {
        MPI_Recv(&got, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(got == number);
    }
    CHECK(status("VmHWM:") - before < 48 << 10);
}

static void messages(void) {
    uint64_t *out = malloc(9 * MIB), *in = malloc(9 * MIB);
    for (size_t bytes = 64; bytes <= 8 * MIB; bytes *= 2)
        for (int by = -56; by <= 8; by += 32) pass_on(out + 1, in + 3, bytes + by, by);
    free(out), free(in);
}

/* A registration that outlived its transfer would still lead to the old pages. */
static void remapping(void) {
    uint64_t *out = map_at(NULL, 2 * MIB), *in = map_at(NULL, 2 * MIB);
    for (int round = 0; round < 5; round++) pass_on(map_at(out, 2 * MIB), map_at(in, 2 * MIB), 2 * MIB, round);
    munmap(out, 2 * MIB), munmap(in, 2 * MIB);
}

/* A send that is cancelled too late is delivered, although its buffer is gone. */
static void letting_go(void) {
    const size_t size = 24 * MIB;
    uint64_t *out = map_at(NULL, size), *in = map_at(NULL, size);
    MPI_Request send, receive;
    int is_done;
    fill(out, size, rank, 0);
    MPI_Irecv(in, size, MPI_BYTE, previous, 0, WORLD, &receive);
    MPI_Barrier(WORLD);
    MPI_Isend(out, size, MPI_BYTE, next, 0, WORLD, &send);
    MPI_Request_get_status(send, &is_done, MPI_STATUS_IGNORE);
    MPI_Cancel(&send);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    munmap(out, size);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK(holds(in, size, previous, 0));
    munmap(in, size);
}

/* The child sees the window as it was, and the parent's later stores reach its peers. */
static void forking(void) {
    uint64_t *own = malloc(MIB), *got = malloc(MIB);
    int ending, go[2];
    MPI_Win window;
    fill(own, MIB, rank, 0);
    MPI_Win_create(own, MIB, 1, MPI_INFO_NULL, WORLD, &window);
    CHECK(pipe(go) == 0);
    pid_t child = fork();
    if (child == 0) _exit(read(go[0], &ending, 1) != 1 || !holds(own, MIB, rank, 0));
    fill(own, MIB, rank, 1);
    MPI_Win_fence(0, window);
    MPI_Get(got, MIB, MPI_BYTE, next, 0, MIB, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(holds(got, MIB, next, 1));
    CHECK(write(go[1], "", 1) == 1 && waitpid(child, &ending, 0) == child && ending == 0);
    MPI_Win_free(&window);
    free(own), free(got);
}

static void windows(void) {
    const size_t size = 32 * MIB;
    uint64_t *own, *out = malloc(size), *in = malloc(size);
    MPI_Request request;
    MPI_Win window;
    MPI_Win_allocate(size, 1, MPI_INFO_NULL, WORLD, &own, &window);
    for (size_t bytes = 8; bytes <= size; bytes *= 4) {
        int round = bytes;
        fill(out, bytes, rank, round);
        MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
        MPI_Put(out, bytes, MPI_BYTE, next, size - bytes, bytes, MPI_BYTE, window);
        MPI_Win_flush(next, window);
        MPI_Rget(in, bytes, MPI_BYTE, next, size - bytes, bytes, MPI_BYTE, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(holds(in, bytes, rank, round));
        MPI_Win_unlock(next, window);
        MPI_Win_fence(0, window);
        CHECK(holds(own + (size - bytes) / 8, bytes, previous, round));
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    }
    MPI_Win_free(&window);
    free(out), free(in);
}

/* Rank 1 makes no call until the put has landed. */
static void busy_target(void) {
    const size_t size = 16 * MIB;
    uint64_t *own, *out = malloc(size);
    MPI_Win window;
    MPI_Win_allocate(size + 8, 1, MPI_INFO_NULL, WORLD, &own, &window);
    volatile uint64_t *flag = own + size / 8;
    *flag = 0;
    MPI_Win_lock_all(0, window);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        fill(out, size, 0, 0);
        MPI_Put(out, size, MPI_BYTE, 1, 0, size, MPI_BYTE, window);
        MPI_Win_flush(1, window);
        MPI_Put(out, 8, MPI_BYTE, 1, size, 8, MPI_BYTE, window);
        MPI_Win_flush(1, window);
    }
    while (rank == 1 && !*flag) usleep(1000);
    MPI_Win_sync(window);
    CHECK(rank != 1 || holds(own, size, 0, 0));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    free(out);
}

/* The C library maps blocks of these sizes one by one, and so gives them back unless it is hooked or told not to. */
static void memory(void) {
    long resident = 0, pinned = 0;
    for (int round = 0; round < 4; round++) {
        size_t bytes = (size_t)(33 + 8 * round) * MIB;
        uint64_t *out = malloc(bytes), *in = malloc(bytes);
        pass_on(out, in, bytes, round);
        free(out), free(in);
        if (round == 0) resident = status("RssAnon:"), pinned = status("VmPin:");
        long more_resident = greatest(status("RssAnon:") - resident), more_pinned = greatest(status("VmPin:") - pinned);
        if (rank == 0)
            printf("after two buffers of %zu MiB: %ld KiB resident, %ld KiB pinned\n", bytes / MIB, status("RssAnon:"),
                   status("VmPin:"));
        CHECK(more_resident < 8 << 10 && more_pinned < 8 << 10);
    }
}

/* The others wait for rank 0 for two seconds. */
static void waiting(void) {
    struct rusage before, after;
    MPI_Barrier(WORLD);
    getrusage(RUSAGE_SELF, &before);
    if (rank == 0) sleep(2);
    MPI_Barrier(WORLD);
    getrusage(RUSAGE_SELF, &after);
#define MICROSECONDS(usage) \
    (1000000 * (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) + usage.ru_utime.tv_usec + usage.ru_stime.tv_usec)
    long used = greatest(MICROSECONDS(after) - MICROSECONDS(before)), sleeps = greatest(after.ru_nvcsw - before.ru_nvcsw);
    if (rank == 0) printf("waiting for 2 s: %.3f%% of a core, %ld sleeps\n", used / 2e4, sleeps);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } parts[] = {{"flood", flood},     {"messages", messages}, {"remapping", remapping},     {"letting_go", letting_go},
                 {"forking", forking}, {"windows", windows},   {"busy_target", busy_target}, {"memory", memory},
                 {"waiting", waiting}};
    MPI_Init(&count, &words);
    MPI_Comm_size(WORLD, &ranks);
    rank = world_rank(), next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    CHECK(ranks > 1);
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
        int is_chosen = count == 1;
        for (int i = 1; i < count; i++) is_chosen |= !strcmp(words[i], parts[part].name);
        if (!is_chosen) continue;
        parts[part].run();
        MPI_Barrier(WORLD);
        if (rank == 0) printf("%s: done\n", parts[part].name), fflush(stdout);
    }
    return MPI_Finalize();
}
