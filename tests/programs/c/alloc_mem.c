/* MPI_Alloc_mem stands in for malloc, with and without windows on its memory. Run it on two ranks of one host,
   without an argument and with one. */
#define _GNU_SOURCE
#include "check.h"
#include <linux/aio_abi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static void *take(size_t size) {
    void *memory;
    MPI_Alloc_mem(size, MPI_INFO_NULL, &memory);
    CHECK((size_t)memory % 64 == 0);
    return memory;
}

static MPI_Win expose(void *memory, size_t size) {
    MPI_Win window;
    MPI_Win_create(memory, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    return window;
}

static char *other_ranks(MPI_Win window) {
    MPI_Aint size;
    int unit;
    char *memory;
    MPI_Win_shared_query(window, 1 - world_rank(), &size, &unit, &memory);
    return memory;
}

static int holds(const char *bytes, size_t size, int value) {
    for (size_t at = 0; at < size; at++)
        if (bytes[at] != value) return 0;
    return 1;
}

static long resident_mebibytes(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * getpagesize() / MIB;
}

static int mappings(void) {
    int lines = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    for (int letter; (letter = getc(file)) != EOF;) lines += letter == '\n';
    fclose(file);
    return lines;
}

/* Neither side of a fork sees the other's stores. A child that frees the block takes nothing from its parent. */
static void forks_apart(char *bytes, size_t size, void *block, int is_copied) {
    int turn[2], status;
    memset(bytes, 1, size);
    CHECK(!pipe(turn));
    if (!fork()) {
        int is_right = read(turn[0], &status, 1) == 1 && (!is_copied || holds(bytes, size, 1));
        memset(bytes, 3, size);
        if (block) MPI_Free_mem(block);
        _exit(!is_right);
    }
    memset(bytes, 2, size);
    CHECK(write(turn[1], "", 1) == 1 && wait(&status) > 0 && status == 0 && holds(bytes, size, 2));
    close(turn[0]), close(turn[1]);
}

/* A child that no fork handler knows of. Says whether it had the memory, with the parent's bytes. */
static int bare_child_has(char *bytes, size_t size) {
    int status;
    memset(bytes, 5, size);
    if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) {
        int is_right = !msync(bytes - (size_t)bytes % getpagesize(), 1, MS_ASYNC) && holds(bytes, size, 5);
        if (is_right) memset(bytes, 6, size);
        _exit(!is_right);
    }
    CHECK(wait(&status) > 0 && holds(bytes, size, 5));
    return status == 0;
}

static void windows_and_forks(size_t size) {
    char *before = take(size), *block = take(size);
    forks_apart(block, size, block, 1);
    /* Windows on the middle, and then on all of it. */
    MPI_Win inner = expose(block + size / 2, size / 4), outer = expose(block, size);
    CHECK(holds(other_ranks(inner), size / 4, 2) && holds(other_ranks(outer), size, 2));
    MPI_Win_fence(0, outer);
    forks_apart(block, size, block, 1);
    forks_apart(before, size, before, 1);
    MPI_Win_fence(0, outer);
    memset(other_ranks(inner), 4, size / 4);
    MPI_Win_fence(0, outer);
    CHECK(holds(block, size / 2, 2) && holds(block + size / 2, size / 4, 4));
    CHECK(!bare_child_has(block, size));
    MPI_Win_free(&outer);
    /* The window that is left keeps its pages. */
    MPI_Win_fence(0, inner);
    memset(other_ranks(inner), 4, size / 4);
    MPI_Win_fence(0, inner);
    CHECK(holds(block, size / 2, 5) && holds(block + size / 2, size / 4, 4));
    MPI_Win_free(&inner);
    CHECK(bare_child_has(block, size));
    forks_apart(block, size, block, 1);
    outer = expose(block, size);
    CHECK(holds(other_ranks(outer), size, 2));
    MPI_Win_free(&outer);
    MPI_Free_mem(block), MPI_Free_mem(before);

    MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &block, &outer);
    forks_apart(block, size, NULL, 1);
    MPI_Win_fence(0, outer);
    forks_apart(other_ranks(outer), size, NULL, size <= MIB);
    MPI_Win_free(&outer);
}

static void many_and_large(void) {
    enum { BLOCKS = 70000 };
    static char *blocks[BLOCKS];
    int mapped = mappings();
    long resident = resident_mebibytes();
    for (int at = 0; at < BLOCKS; at++) *(blocks[at] = take(24)) = at % 100;
    CHECK(resident_mebibytes() < resident + 16);
    for (int at = 0; at < BLOCKS; at++) {
        CHECK(*blocks[at] == at % 100);
        MPI_Free_mem(blocks[at]);
    }
    for (int at = 0; at < BLOCKS / 10; at++) blocks[at] = take(20000);
    CHECK(mappings() < mapped + 100);
    for (int at = 0; at < BLOCKS / 10; at++) MPI_Free_mem(blocks[at]);

    resident = resident_mebibytes();
    char *large = take(256 * MIB);
    MPI_Win window = expose(large + 100 * MIB, 100);
    CHECK(other_ranks(window) && resident_mebibytes() < resident + 16);
    MPI_Win_free(&window);
    memset(large, 1, 64 * MIB);
    MPI_Free_mem(large);
    CHECK(resident_mebibytes() < resident + 16);
}

/* Each block is full of its length. The size in use keeps changing, so that memory comes back as another size. */
static void *pass_blocks_on(void *seed) {
    static _Atomic(int *) shelf[512];
    unsigned state = (size_t)seed;
    for (int turn = 0; turn < 12000; turn++) {
        int length = 1 + rand_r(&state) % (8 << turn / 500 % 11), *block = take(length * sizeof(int));
        for (int at = 0; at < length; at += 16) block[at] = length;
        if (!(block = atomic_exchange(&shelf[rand_r(&state) % 512], block))) continue;
        for (int at = 0; at < block[0]; at += 16) CHECK(block[at] == block[0]);
        MPI_Free_mem(block);
    }
    return NULL;
}

static void blocks_that_pass_between_threads_never_overlap(void) {
    pthread_t threads[3];
    for (size_t at = 0; at < 3; at++) CHECK(!pthread_create(&threads[at], NULL, pass_blocks_on, (void *)at));
    for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    pass_blocks_on(NULL);
}

static long page_faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* It runs first, since what malloc has seen decides what it keeps. */
static void freed_blocks_are_reused(void) {
    long faults[2];
    for (int by_malloc = 0; by_malloc < 2; by_malloc++) {
        faults[by_malloc] = -page_faults();
        for (int turn = 0; turn < 40; turn++) {
            char *volatile block = by_malloc ? malloc(MIB) : take(MIB);
            memset(block, 1, MIB);
            by_malloc ? free(block) : (void)MPI_Free_mem(block);
        }
        faults[by_malloc] += page_faults();
    }
    CHECK(faults[0] < faults[1] + 10 * MIB / getpagesize());
}

/* Only the pages that either rank touches move, or take memory. */
static void sparse_window(void) {
    enum { SIZE = 256 * MIB, STEP = 3 * MIB + 1 };
    long faults = page_faults();
    char *block = take(SIZE);
    int status;
    for (int at = 0; at < SIZE; at += 2 * STEP) block[at] = 1;
    MPI_Win window = expose(block, SIZE);
    for (int at = STEP; at < SIZE; at += 2 * STEP) other_ranks(window)[at] = other_ranks(window)[at - STEP] + 1;
    MPI_Win_fence(0, window);
    pid_t child = fork();
    if (child) MPI_Win_free(&window);
    for (int at = 0; at < SIZE; at += STEP) {
        if (block[at] != 1 + at / STEP % 2 || block[at + 1] || block[at + MIB / 2]) _exit(1);
    }
    if (!child) _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
    /* Under `ulimit -f` it is System V memory, of which the kernel does not say what has been touched. */
    struct rlimit limit;
    CHECK(!getrlimit(RLIMIT_FSIZE, &limit));
    CHECK(limit.rlim_cur != RLIM_INFINITY || page_faults() - faults < SIZE / getpagesize() / 4);
    MPI_Free_mem(block);
}

static void windows_again_and_again(void) {
    char *block = take(MIB);
    for (int turn = 0; turn < 8; turn++) {
        memset(block, turn, MIB);
        MPI_Win window = expose(block, MIB);
        CHECK(holds(other_ranks(window), MIB, turn));
        MPI_Win_free(&window);
        if (turn == 6) forks_apart(block, MIB, block, 1);
    }
    MPI_Free_mem(block);
    CHECK(bare_child_has(block = take(MIB), MIB));
    MPI_Free_mem(block);
}

/* Each new window stops lull's thread, which the other rank's accesses keep at work. */
static void windows_beside_a_busy_thread(MPI_Win by_messages) {
    for (int turn = 0; turn < 200; turn++) {
        char *block = take(5000);
        MPI_Win window = expose(block, 5000);
        CHECK(other_ranks(window));
        MPI_Win_free(&window);
        for (int access = 0; access < 3 * (turn % 2 == world_rank()); access++) {
            MPI_Win_lock(MPI_LOCK_SHARED, 1 - world_rank(), 0, by_messages);
            MPI_Accumulate("", 1, MPI_BYTE, 1 - world_rank(), 0, 1, MPI_BYTE, MPI_BOR, by_messages);
            MPI_Win_unlock(1 - world_rank(), by_messages);
        }
        MPI_Free_mem(block);
    }
}

/* The other rank reaches an attached piece by its address at any time, so no window may move the page under it. */
static void attached_pages_stay(void) {
    enum { TURNS = 100, EACH = 40 };
    long *counter = take(64), one = 1, earlier;
    char *beside = take(64);
    MPI_Aint address;
    MPI_Win dynamic, window = expose(beside, 64);
    CHECK(other_ranks(window) && (size_t)counter / getpagesize() == (size_t)beside / getpagesize());
    *counter = 0;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_attach(dynamic, counter, 64);
    MPI_Get_address(counter, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Win_free(&window);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, dynamic);
        for (int access = 0; access < EACH; access++) {
            MPI_Fetch_and_op(&one, &earlier, MPI_LONG, 0, address, MPI_SUM, dynamic);
            MPI_Win_flush(0, dynamic);
        }
        MPI_Win_unlock(0, dynamic);
        window = expose(beside, 64);
    }
    MPI_Win_free(&dynamic), MPI_Win_free(&window);
    CHECK(world_rank() == 1 || *counter == 2 * TURNS * EACH);
    /* A private page stays too, until the piece is detached. */
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_attach(dynamic, counter, 64);
    window = expose(beside, 64);
    CHECK(!other_ranks(window));
    MPI_Win_free(&window);
    MPI_Win_detach(dynamic, counter);
    window = expose(beside, 64);
    CHECK(other_ranks(window));
    MPI_Win_free(&window), MPI_Win_free(&dynamic);
    MPI_Free_mem(counter), MPI_Free_mem(beside);
}

/* Whether a new window on the block is reached by loads and stores. It works either way. */
static int is_mapped(char *block) {
    MPI_Win window = expose(block, MIB);
    int is_mapped = other_ranks(window) != NULL;
    MPI_Win_fence(0, window);
    MPI_Put("arrived", 8, MPI_CHAR, 1 - world_rank(), 0, 8, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(!strcmp(block, "arrived"));
    MPI_Free_mem(block);
    return is_mapped;
}

static sem_t work;
static int feed[2];
static atomic_int sleeper;

/* Sleeps as a pool's thread does, or else in a read into the block. */
static void *sleep_in(void *block) {
    sleeper = syscall(SYS_gettid);
    CHECK(block ? read(feed[0], block, 1) == 1 : !sem_wait(&work));
    return NULL;
}

static pthread_t start_sleeper(void *block) {
    pthread_t thread;
    sleeper = 0;
    CHECK(!pthread_create(&thread, NULL, sleep_in, block));
    while (!sleeper) usleep(100);
    for (int call = -1; call != (block ? SYS_read : SYS_futex); usleep(100)) {
        char path[64];
        sprintf(path, "/proc/self/task/%d/syscall", sleeper);
        FILE *file = fopen(path, "r");
        if (fscanf(file, "%d", &call) != 1) call = -1;
        fclose(file);
    }
    return thread;
}

static void ignore(int signal) { (void)signal; }

static void pages_move_only_while_nothing_else_can_touch_them(void) {
    CHECK(!sem_init(&work, 0, 0) && !pipe(feed));
    pthread_t idle = start_sleeper(NULL);
    CHECK(is_mapped(take(MIB)));
    char *block = take(2 * MIB);
    MPI_Win first = expose(block, MIB);

    signal(SIGUSR1, ignore);
    CHECK(!is_mapped(take(MIB)));
    signal(SIGUSR1, SIG_DFL);

    aio_context_t ring = 0;
    if (!syscall(SYS_io_setup, 1, &ring)) CHECK(!is_mapped(take(MIB)) && !syscall(SYS_io_destroy, ring));

    /* A read is pending while one window is freed and another is made. */
    pthread_t reader = start_sleeper(block + MIB + 1);
    MPI_Win second = expose(block + MIB, MIB);
    CHECK(other_ranks(first) && !other_ranks(second));
    MPI_Win_free(&first), MPI_Win_free(&second);
    forks_apart(block, MIB, block, 1);
    CHECK(write(feed[1], "x", 1) == 1 && !pthread_join(reader, NULL) && block[MIB + 1] == 'x');
    MPI_Free_mem(block);
    CHECK(!sem_post(&work) && !pthread_join(idle, NULL));
}

enum { COUNTERS = 512, SPACING = 512 };
static volatile long *_Atomic counters;
static atomic_int is_counting;

static void *count(void *rounds) {
    for (volatile long *all; (all = counters); ++*(long *)rounds) {
        for (int at = 0; at < COUNTERS; at++) all[at * SPACING]++;
        is_counting = 1;
    }
    return NULL;
}

static void no_store_of_another_thread_is_lost(void) {
    size_t size = COUNTERS * SPACING * sizeof(long);
    for (int turn = 0; turn < 10; turn++) {
        pthread_t thread;
        long rounds = 0, *block = memset(take(size), 0, size);
        is_counting = 0;
        counters = block;
        CHECK(!pthread_create(&thread, NULL, count, &rounds));
        while (!is_counting) usleep(100);
        MPI_Win window = expose(block, size);
        counters = NULL;
        pthread_join(thread, NULL);
        for (int at = 0; at < COUNTERS; at++) CHECK(block[at * SPACING] == rounds);
        MPI_Win_free(&window);
        MPI_Free_mem(block);
    }
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    if (argc > 1) {
        pages_move_only_while_nothing_else_can_touch_them();
        return MPI_Finalize();
    }
    attached_pages_stay();
    freed_blocks_are_reused();
    sparse_window();
    windows_and_forks(40), windows_and_forks(100001), windows_and_forks(9 * MIB);
    many_and_large();
    windows_again_and_again();
    /* This window starts lull's own thread, which keeps no other window from being mapped. */
    char plain[8];
    MPI_Win by_messages = expose(plain, sizeof plain);
    windows_and_forks(5000);
    windows_beside_a_busy_thread(by_messages);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - world_rank(), 0, by_messages);
    MPI_Put("arrived", 8, MPI_CHAR, 1 - world_rank(), 0, 8, MPI_CHAR, by_messages);
    MPI_Win_unlock(1 - world_rank(), by_messages);
    MPI_Win_free(&by_messages);
    CHECK(!strcmp(plain, "arrived"));
    no_store_of_another_thread_is_lost();
    blocks_that_pass_between_threads_never_overlap();
    return MPI_Finalize();
}
