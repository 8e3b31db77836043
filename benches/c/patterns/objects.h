/* Objects that are made, used once and freed, as libraries do behind a program's back. */
#pragma once
#include "messages.h"

static void datatypes_step(void) {
    int rows = 2 + (long)stamp % 7, size;
    MPI_Datatype types[3] = {vector_of(rows, 3, 8), particle_type()};
    MPI_Type_create_subarray(2, (int[]){16, 16}, (int[]){rows, 4}, (int[]){1, 1}, MPI_ORDER_C, MPI_DOUBLE, &types[2]);
    MPI_Type_commit(&types[2]);
    const int sizes[3] = {24 * rows, 36, 32 * rows};
    for (int i = 0; i < 3; i++) {
        MPI_Type_size(types[i], &size);
        expect(size == sizes[i]);
        MPI_Type_free(&types[i]);
    }
}

static double local_datatypes(void) { return time_steps(datatypes_step); }

static void use_and_free(MPI_Comm comm, int members) {
    double sum;
    MPI_Allreduce(&stamp, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    expect(sum == members * stamp);
    MPI_Comm_free(&comm);
}

static void duplicate_step(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    use_and_free(comm, ranks);
}

static double make_duplicate(void) { return time_steps(duplicate_step); }

static void split_step(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank / 2, -rank, &comm);
    use_and_free(comm, 2);
}

static double make_split(void) { return time_steps(split_step); }

static void grid_step(void) {
    MPI_Comm grid = periodic_grid(), line;
    int shape[3], periods[3], place[3];
    MPI_Cart_get(grid, 3, shape, periods, place);
    MPI_Cart_sub(grid, (int[]){1, 0, 0}, &line);
    use_and_free(line, shape[0]);
    MPI_Comm_free(&grid);
}

static double make_grid(void) { return time_steps(grid_step); }

static void groups_step(void) {
    MPI_Group all, others;
    int first;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &others);
    MPI_Group_translate_ranks(others, 1, (int[]){0}, all, &first);
    expect(first == (rank == 0));
    MPI_Group_free(&others);
    MPI_Group_free(&all);
}

static double local_groups(void) { return time_steps(groups_step); }

static int key;

/* As PETSc finds its own communicator in each call. */
static void attributes_step(void) {
    void *value;
    int found;
    MPI_Comm_set_attr(WORLD, key, &stamp);
    for (int i = 0; i < 4; i++) {
        MPI_Comm_get_attr(WORLD, key, &value, &found);
        expect(found && value == &stamp);
    }
    MPI_Comm_delete_attr(WORLD, key);
}

static double local_attributes(void) {
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    double time = time_steps(attributes_step);
    MPI_Comm_free_keyval(&key);
    return time;
}

enum { REQUESTS = 256 };

static void requests_step(void) {
    MPI_Request requests[2 * REQUESTS];
    fill(outgoing, REQUESTS, 1, mark_of(rank));
    for (int i = 0; i < REQUESTS; i++) MPI_Irecv(incoming + i, 1, MPI_DOUBLE, beside[0], i, WORLD, &requests[i]);
    for (int i = 0; i < REQUESTS; i++) MPI_Isend(outgoing + i, 1, MPI_DOUBLE, beside[1], i, WORLD, &requests[REQUESTS + i]);
    MPI_Waitall(2 * REQUESTS, requests, MPI_STATUSES_IGNORE);
    check(incoming, REQUESTS, 1, mark_of(beside[0]), 1);
}

static double make_requests(void) {
    allocate_buffers(REQUESTS);
    return time_steps(requests_step);
}

static void cancel_step(void) {
    MPI_Request requests[REQUESTS];
    MPI_Status status;
    for (int i = 0; i < REQUESTS; i++) MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    for (int i = 0, is_cancelled; i < REQUESTS; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        expect(is_cancelled);
    }
}

static double local_cancel(void) { return time_steps(cancel_step); }

static void use_memory(MPI_Aint bytes) {
    double *memory;
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &memory);
    write_block(memory);
    check_block(memory, rank);
    MPI_Free_mem(memory);
}

static void alloc_mem_step(void) { use_memory(count * sizeof(double)); }

static double local_alloc_mem(void) { return time_steps(alloc_mem_step); }

/* Work space for the worst case, of which two pages are used. */
static void barely_used_step(void) { use_memory(32 << 20); }

static double local_alloc_mem_barely_used(void) {
    count = 1024;
    return time_steps(barely_used_step);
}
