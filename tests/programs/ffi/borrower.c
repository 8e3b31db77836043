/* A library that, like PETSc, keeps its state in an attribute of the communicator that it is lent. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int key = MPI_KEYVAL_INVALID, deleted;

static int delete(MPI_Comm comm, int key, void *calls, void *state) {
    if (comm == MPI_COMM_WORLD) puts("finalized");
    free(calls);
    deleted++;
    return MPI_SUCCESS;
}

int count_calls(MPI_Comm comm) {
    int *calls, is_set;
    if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete, &key, NULL);
    MPI_Comm_get_attr(comm, key, &calls, &is_set);
    if (!is_set) MPI_Comm_set_attr(comm, key, calls = calloc(1, sizeof *calls));
    MPI_Barrier(comm);
    return ++*calls;
}

int freed(void) { return deleted; }

void finalize(void) { MPI_Finalize(); }
