/* Epochs of each kind, on windows of each flavour. */
#pragma once
#include "messages.h"

enum flavour { ALLOCATED, CREATED, DYNAMIC, SHARED };

static MPI_Win window;
/* This rank's memory in the window, and the displacement of the right neighbour's. Both count bytes. */
static double *exposed;
static MPI_Aint origin;

/* `own` is the memory for those flavours that take the program's. */
static void open_window(enum flavour flavour, double *own, MPI_Aint bytes) {
    exposed = own;
    origin = 0;
    if (flavour == ALLOCATED) MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    if (flavour == SHARED) MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    if (flavour == CREATED) MPI_Win_create(own, bytes, 1, MPI_INFO_NULL, WORLD, &window);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
        MPI_Win_attach(window, own, bytes);
        MPI_Get_address(own, &origin);
        MPI_Sendrecv_replace(&origin, 1, MPI_AINT, beside[0], 0, beside[1], 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* The window has four blocks of zeros. */
static double time_on_window(enum flavour flavour, double (*time)(void (*)(void)), void (*step)(void)) {
    MPI_Aint bytes = 4 * (count + LINE) * sizeof(double);
    double *own = allocate(bytes);
    allocate_buffers(count + 1);
    open_window(flavour, own, bytes);
    memset(exposed, 0, bytes);
    MPI_Barrier(WORLD);
    double took = time(step);
    if (flavour == DYNAMIC) MPI_Win_detach(window, own);
    MPI_Win_free(&window);
    free(own);
    return took;
}

/* Steps take turns at the halves of the window, so that one is checked while the other is written. */
static int half(void) { return (long)stamp % 2 * 2 * count; }

static void put_block(int items, MPI_Datatype type) {
    write_block(outgoing);
    MPI_Put(outgoing, count, MPI_DOUBLE, beside[1], origin + half() * sizeof(double), items, type, window);
}

static double time_between_fences(void (*step)(void)) {
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    double time = time_steps(step);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    return time;
}

static void fence_step(void) {
    put_block(count, MPI_DOUBLE);
    MPI_Win_fence(0, window);
    check_block(exposed + half(), beside[0]);
}

static double rma_fence_allocated(void) { return time_on_window(ALLOCATED, time_between_fences, fence_step); }

static double rma_fence_created(void) { return time_on_window(CREATED, time_between_fences, fence_step); }

static void fence_strided_step(void) {
    put_block(1, layout);
    MPI_Win_fence(0, window);
    check(exposed + half(), 2 * count, 2 * stride, mark_of(beside[0]), 0.5);
}

static double rma_strided_allocated(void) {
    layout = vector_of(count, 1, 2);
    double time = time_on_window(ALLOCATED, time_between_fences, fence_strided_step);
    MPI_Type_free(&layout);
    return time;
}

static MPI_Group neighbours[2];

static void post_start_step(void) {
    MPI_Win_post(neighbours[0], 0, window);
    MPI_Win_start(neighbours[1], 0, window);
    put_block(count, MPI_DOUBLE);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    check_block(exposed + half(), beside[0]);
}

static double rma_post_start(void) {
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    for (int side = 0; side < 2; side++) MPI_Group_incl(all, 1, &beside[side], &neighbours[side]);
    double time = time_on_window(CREATED, time_steps, post_start_step);
    for (int side = 0; side < 2; side++) MPI_Group_free(&neighbours[side]);
    MPI_Group_free(&all);
    return time;
}

/* A block is stored under one lock and fetched under another, as in a distributed table. */
static void lock_step(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, beside[1], 0, window);
    put_block(count, MPI_DOUBLE);
    MPI_Win_unlock(beside[1], window);
    MPI_Win_lock(MPI_LOCK_SHARED, beside[1], 0, window);
    MPI_Get(incoming, count, MPI_DOUBLE, beside[1], origin + half() * sizeof(double), count, MPI_DOUBLE, window);
    MPI_Win_unlock(beside[1], window);
    check_block(incoming, rank);
}

static double rma_lock_allocated(void) { return time_on_window(ALLOCATED, time_steps, lock_step); }

static double rma_lock_created(void) { return time_on_window(CREATED, time_steps, lock_step); }

static double rma_lock_dynamic(void) { return time_on_window(DYNAMIC, time_steps, lock_step); }

/* The stamp before the first step under the lock. */
static double stamp_at_lock;

static double time_under_lock(void (*step)(void)) {
    stamp_at_lock = stamp;
    MPI_Win_lock_all(0, window);
    double time = time_steps(step);
    MPI_Win_unlock_all(window);
    MPI_Barrier(WORLD);
    return time;
}

/* Adds to a block and fetches it atomically, as Global Arrays do. */
static void accumulate_step(void) {
    double steps = stamp - stamp_at_lock;
    fill(outgoing, count, stride, 1);
    MPI_Accumulate(outgoing, count, MPI_DOUBLE, beside[1], 0, count, MPI_DOUBLE, MPI_SUM, window);
    MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, incoming, count, MPI_DOUBLE, beside[1], 0, count, MPI_DOUBLE, MPI_NO_OP, window);
    MPI_Win_flush(beside[1], window);
    check(incoming, count, stride, steps, steps);
}

static double rma_accumulate_allocated(void) { return time_on_window(ALLOCATED, time_under_lock, accumulate_step); }

static long ticket;

/* All draw tasks from one counter. */
static void counter_step(void) {
    long last = ticket;
    MPI_Fetch_and_op(&(long){1}, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
    expect(ticket > last);
}

static double time_counter(void (*step)(void)) {
    ticket = -1;
    double time = time_under_lock(step);
    MPI_Allreduce(MPI_IN_PLACE, &ticket, 1, MPI_LONG, MPI_MAX, WORLD);
    expect(ticket + 1 == ranks * (stamp - stamp_at_lock));
    return time;
}

static double rma_counter_allocated(void) { return time_on_window(ALLOCATED, time_counter, counter_step); }

static double rma_counter_created(void) { return time_on_window(CREATED, time_counter, counter_step); }

static enum flavour flavour_to_make;

/* A window that serves for one epoch. */
static void make_window_step(void) {
    open_window(flavour_to_make, incoming, count * sizeof(double));
    write_block(outgoing);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Put(outgoing, count, MPI_DOUBLE, beside[1], 0, count, MPI_DOUBLE, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check_block(exposed, beside[0]);
    MPI_Win_free(&window);
}

static double time_making(enum flavour flavour) {
    flavour_to_make = flavour;
    return time_with_blocks(1, make_window_step);
}

static double make_window_allocated(void) { return time_making(ALLOCATED); }

static double make_window_created(void) { return time_making(CREATED); }

static double make_window_shared(void) { return time_making(SHARED); }
