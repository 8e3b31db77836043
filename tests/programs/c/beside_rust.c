/* The C ranks of a job whose first ranks run the scenario `beside_c`. */
#include <stddef.h>
#include <stdint.h>

#include "check.h"

struct cell {
    unsigned char is_wall;
    double pressure;
    int phase;
    short corners[3];
};

static void swap_cells(void) {
    int lengths[] = {1, 1, 1, 3};
    MPI_Aint offsets[] = {offsetof(struct cell, is_wall), offsetof(struct cell, pressure),
                          offsetof(struct cell, phase), offsetof(struct cell, corners)};
    MPI_Datatype types[] = {MPI_UNSIGNED_CHAR, MPI_DOUBLE, MPI_INT, MPI_SHORT}, type;
    struct cell cells[2];
    MPI_Type_create_struct(4, lengths, offsets, types, &type);
    MPI_Type_commit(&type);
    MPI_Recv(cells, 2, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(cells[1].is_wall == 1 && cells[1].pressure == 1.5 && cells[1].phase == 5 && cells[1].corners[2] == 3);
    cells[1].pressure = 3;
    cells[1].phase = 0;
    MPI_Send(cells, 2, type, 0, 0, MPI_COMM_WORLD);
    cells[0].is_wall = 2;
    MPI_Send(cells, 1, type, 0, 0, MPI_COMM_WORLD);
    MPI_Send("from C", 6, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
}

int main(void) {
    static int many[100000];
    int rank, size, number = 42, one = 1, ranks[16], starts[16];
    unsigned char own[16], all[128];
    double half = 0.5;
    int64_t wide = 1;
    MPI_Request request;
    MPI_Comm part;
    MPI_Init(NULL, NULL);
    rank = world_rank();
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == size - 1) swap_cells();

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int at = 0; at < 100000; at++) many[at] = 1;
    MPI_Allreduce(MPI_IN_PLACE, many, 100000, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Bcast(&number, 1, MPI_INT, size - 1, MPI_COMM_WORLD);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, MPI_COMM_WORLD);
    for (int at = 0; at < size; at++) starts[at] = at * (at - 1) / 2;
    memset(own, rank, sizeof own);
    MPI_Allgatherv(own, rank, MPI_UINT8_T, all, ranks, starts, MPI_UINT8_T, MPI_COMM_WORLD);
    for (int turn = 0; turn < 20; turn++) {
        wide = 1;
        MPI_Iallreduce(MPI_IN_PLACE, &wide, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK(half == 0.5 * size && many[99999] == size && ranks[1] == 1 && all[0] == 1 && wide == size);

    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &part);
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, part);
    CHECK(one == (size + 1 - rank % 2) / 2);
    return MPI_Finalize();
}
