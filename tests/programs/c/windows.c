/* On 2 or more ranks: each flavour of window while its owner sleeps, and the mistakes that must not touch memory. */
#include <unistd.h>

#include "check.h"

#define WORLD MPI_COMM_WORLD
enum { LENGTH = 1 << 16, SIZE = LENGTH * sizeof(int) };
enum flavour { ALLOCATED, OVER_ALLOC_MEM, OVER_MALLOC, DYNAMIC, FLAVOURS };

/* Gives the displacement of the start of rank 0's memory. */
static MPI_Aint make(enum flavour flavour, int **memory, MPI_Win *win) {
    MPI_Aint start = 0;
    if (flavour == OVER_ALLOC_MEM) MPI_Alloc_mem(SIZE, MPI_INFO_NULL, memory);
    else if (flavour != ALLOCATED) *memory = malloc(SIZE);
    if (flavour == ALLOCATED) {
        MPI_Win_allocate(SIZE, 1, MPI_INFO_NULL, WORLD, memory, win);
    } else if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, win);
        MPI_Win_attach(*win, *memory, SIZE);
        MPI_Get_address(*memory, &start);
    } else {
        MPI_Win_create(*memory, SIZE, 1, MPI_INFO_NULL, WORLD, win);
    }
    memset(*memory, 0, SIZE);
    MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
    MPI_Bcast(&start, 1, MPI_AINT, 0, WORLD);
    MPI_Barrier(WORLD);
    return start;
}

/* Rank 0 makes no call until every other rank has had its turn at the lock and counted itself in word 0. */
static void while_the_owner_sleeps(MPI_Win win, MPI_Aint start, volatile int *memory, int others) {
    static int data[LENGTH / 2], back[LENGTH];
    const int one = 1;
    int turn;
    MPI_Datatype odd;
    if (world_rank() == 0) {
        while (memory[0] < others) usleep(1000);
        return;
    }
    for (int i = 0; i < LENGTH / 2; i++) data[i] = i;
    MPI_Type_vector(LENGTH / 2, 1, 2, MPI_INT, &odd);
    MPI_Type_commit(&odd);
    CHECK(!MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win));
    CHECK(!MPI_Accumulate(data, LENGTH / 2, MPI_INT, 0, start + sizeof(int), 1, odd, MPI_SUM, win));
    CHECK(!MPI_Win_flush(0, win) && !MPI_Get(back, LENGTH, MPI_INT, 0, start, LENGTH, MPI_INT, win));
    CHECK(!MPI_Win_flush(0, win) && !MPI_Fetch_and_op(&one, &turn, MPI_INT, 0, start, MPI_SUM, win));
    CHECK(!MPI_Win_unlock(0, win));
    for (int i = 1; i < LENGTH; i++) CHECK(back[i] == i % 2 * (i / 2) * (turn + 1));
    MPI_Type_free(&odd);
}

/* Calls on one word take a way of their own, which must exclude calls on arrays. */
static void words_and_arrays(MPI_Win win, MPI_Aint start, int size) {
    enum { ROUNDS = 300, WORDS = 64 };
    static const long zeroes[WORDS + 2];
    const MPI_Aint longs = start + 64, real = longs + WORDS * sizeof(long), flag = real + sizeof(double);
    const double half = 0.5;
    const int nobody = 0, me = world_rank() + 1;
    long ones[WORDS], seen;
    double sum;
    int holder;
    for (int at = 0; at < WORDS; at++) ones[at] = 1;
    MPI_Win_fence(0, win);
    if (me == 1) MPI_Put(zeroes, WORDS + 2, MPI_LONG, 0, longs, WORDS + 2, MPI_LONG, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock_all(0, win);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(!MPI_Accumulate(ones, WORDS, MPI_LONG, 0, longs, WORDS, MPI_LONG, MPI_SUM, win));
        CHECK(!MPI_Fetch_and_op(ones, &seen, MPI_LONG, 0, longs, MPI_SUM, win));
        CHECK(!MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, real, 1, MPI_DOUBLE, MPI_SUM, win));
        CHECK(!MPI_Compare_and_swap(&me, &nobody, &holder, MPI_INT, 0, flag, win) && !MPI_Win_flush(0, win));
        CHECK(seen > 2 * round && holder != me);
        if (holder != nobody) continue;
        CHECK(!MPI_Fetch_and_op(&nobody, &holder, MPI_INT, 0, flag, MPI_REPLACE, win) && !MPI_Win_flush(0, win));
        CHECK(holder == me);
    }
    MPI_Barrier(WORLD);
    CHECK(!MPI_Fetch_and_op(NULL, &seen, MPI_LONG, 0, longs, MPI_NO_OP, win));
    CHECK(!MPI_Fetch_and_op(NULL, &sum, MPI_DOUBLE, 0, real, MPI_NO_OP, win));
    REFUSED(MPI_Accumulate(ones, 1, MPI_LONG, 0, longs, 1, MPI_LONG, MPI_NO_OP, win), MPI_ERR_OP, "MPI_NO_OP");
    REFUSED(MPI_Compare_and_swap(&half, &half, &sum, MPI_DOUBLE, 0, real, win), MPI_ERR_TYPE, "an integer");
    MPI_Win_unlock_all(win);
    CHECK(seen == 2 * ROUNDS * size && sum == ROUNDS * size * half);
    for (int round = 0; round < 8; round++) {
        MPI_Win_fence(0, win);
        MPI_Accumulate(ones, 1, MPI_LONG, 0, longs + sizeof(long), 1, MPI_LONG, MPI_SUM, win);
        MPI_Win_fence(0, win);
        MPI_Get(&seen, 1, MPI_LONG, 0, longs + sizeof(long), 1, MPI_LONG, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK(seen == (ROUNDS + round + 1) * size);
    }
}

static void mistakes(enum flavour flavour, MPI_Win win, MPI_Aint start) {
    int two[2] = {-1, -1};
    const MPI_Aint last = start + SIZE - sizeof(int);
    REFUSED(MPI_Put(two, 1, MPI_INT, 0, start, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no epoch gives access to rank 0");
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    REFUSED(MPI_Put(two, 2, MPI_INT, 0, start, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "the origin has 8 bytes");
    REFUSED(MPI_Put(two, -1, MPI_BYTE, 0, start, -1, MPI_BYTE, win), MPI_ERR_COUNT, "is -1");
    REFUSED(MPI_Get(NULL, 1, MPI_INT, 0, start, 1, MPI_INT, win), MPI_ERR_BUFFER, "origin_addr is NULL");
    REFUSED(MPI_Put(two, 1, MPI_INT, 999, start, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank is 999");
    if (flavour == DYNAMIC) {
        CHECK(!MPI_Put(two, 2, MPI_INT, 0, last, 2, MPI_INT, win));
        REFUSED(MPI_Win_flush(0, win), MPI_ERR_RMA_RANGE, "has not attached that memory");
    } else {
        REFUSED(MPI_Put(two, 2, MPI_INT, 0, last, 2, MPI_INT, win), MPI_ERR_RMA_RANGE, "lie outside");
        REFUSED(MPI_Put(two, 1, MPI_INT, 0, -4, 1, MPI_INT, win), MPI_ERR_DISP, "the displacement is -4");
    }
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "rank 0 is still locked");
    CHECK(!MPI_Get(two, 1, MPI_INT, 0, last, 1, MPI_INT, win) && !MPI_Win_unlock(0, win) && two[0] > 0);
}

/* The holder of a lock sends far beyond its credit to a rank that waits for the lock, which a third rank owns. */
static void holder_floods_waiter(MPI_Win win, int size) {
    enum { MESSAGES = 3000, OWNER = 2 };
    static char bytes[4000];
    if (size <= OWNER) return;
    if (world_rank() == 0) CHECK(!MPI_Win_lock(MPI_LOCK_EXCLUSIVE, OWNER, 0, win));
    MPI_Barrier(WORLD);
    if (world_rank() == 0) {
        for (int i = 0; i < MESSAGES; i++) CHECK(!MPI_Send(bytes, sizeof bytes, MPI_CHAR, 1, 0, WORLD));
        CHECK(!MPI_Win_unlock(OWNER, win));
    } else if (world_rank() == 1) {
        CHECK(!MPI_Win_lock(MPI_LOCK_EXCLUSIVE, OWNER, 0, win) && !MPI_Win_unlock(OWNER, win));
        for (int i = 0; i < MESSAGES; i++) CHECK(!MPI_Recv(bytes, sizeof bytes, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK(!MPI_Send(NULL, 0, MPI_CHAR, OWNER, 0, WORLD));
    } else if (world_rank() == OWNER) {
        CHECK(!MPI_Recv(NULL, 0, MPI_CHAR, 1, 0, WORLD, MPI_STATUS_IGNORE));
    }
    MPI_Barrier(WORLD);
}

/* Single accesses to a target that is slow to answer go round it, and must stay in order with those that cannot. */
static void past_a_slow_owner(MPI_Win win, MPI_Aint start, volatile int *memory, int size) {
    enum { ROUNDS = 400, FIRST = 1024, LONG = 100 };
    const MPI_Aint counter = start + FIRST * sizeof(int), own = counter + world_rank() * 4 * LONG * sizeof(int);
    int ones[LONG], last = -1, ticket, seen;
    for (int i = 0; i < LONG; i++) ones[i] = 1;
    MPI_Barrier(WORLD);
    if (world_rank() == 0) memset((int *)memory + FIRST, 0, size * 4 * LONG * sizeof(int));
    MPI_Barrier(WORLD);
    CHECK(!MPI_Win_lock_all(0, win));
    for (int round = 1; round <= ROUNDS && world_rank() > 0; round++) {
        CHECK(!MPI_Accumulate(ones, round % 7 ? 1 : LONG, MPI_INT, 0, own, round % 7 ? 1 : LONG, MPI_INT, MPI_SUM, win));
        CHECK(!MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, own, MPI_NO_OP, win) && !MPI_Win_flush(0, win) && seen == round);
        CHECK(!MPI_Put(&round, 1, MPI_INT, 0, own + LONG * sizeof(int), 1, MPI_INT, win) && !MPI_Win_flush(0, win));
        CHECK(!MPI_Get(&seen, 1, MPI_INT, 0, own + LONG * sizeof(int), 1, MPI_INT, win) && !MPI_Win_flush(0, win) && seen == round);
        CHECK(!MPI_Fetch_and_op(ones, &ticket, MPI_INT, 0, counter, MPI_SUM, win) && !MPI_Win_flush(0, win) && ticket > last);
        last = ticket;
    }
    CHECK(!MPI_Win_unlock_all(win));
    while (world_rank() == 0 && memory[FIRST] < (size - 1) * ROUNDS) usleep(1000);
    MPI_Barrier(WORLD);
    CHECK(world_rank() > 0 || memory[FIRST] == (size - 1) * ROUNDS);
}

int main(void) {
    int size, *memory;
    MPI_Win win;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_Win_allocate(world_rank() == 1 ? 1L << 45 : 8, 1, MPI_INFO_NULL, WORLD, &memory, &win), MPI_ERR_NO_MEM, "window");
    for (enum flavour flavour = 0; flavour < FLAVOURS; flavour++) {
        MPI_Aint start = make(flavour, &memory, &win);
        while_the_owner_sleeps(win, start, memory, size - 1);
        MPI_Barrier(WORLD);
        holder_floods_waiter(win, size);
        mistakes(flavour, win, start);
        words_and_arrays(win, start, size);
        past_a_slow_owner(win, start, memory, size);
        mistakes(flavour, win, start);
        CHECK(!MPI_Win_free(&win));
    }
    return MPI_Finalize();
}
