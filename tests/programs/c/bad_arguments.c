/* At 2 ranks: a bad argument gets its class, and a message with its name, its value and what is allowed. */
#include "check.h"

#define WORLD MPI_COMM_WORLD

static void values(void) {
    int x = 0, *bound, found;
    MPI_Request request;
    REFUSED(MPI_Send(&x, -3, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "count is -3, but must be 0 or more");
    REFUSED(MPI_Send(&x, 1, MPI_INT, 2, 0, WORLD), MPI_ERR_RANK, "dest is 2, but must be 0 to 1 or MPI_PROC_NULL");
    REFUSED(MPI_Send(&x, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "MPI_Send failed on rank");
    REFUSED(MPI_Send(&x, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "tag is -1");
    REFUSED(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "buf is NULL");
    REFUSED(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE");
    REFUSED(MPI_Send_c(&x, 1LL << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Send_c");
    REFUSED(MPI_Irecv(&x, 1, MPI_INT, -7, 0, WORLD, &request), MPI_ERR_RANK, "source is -7");
    REFUSED(MPI_Irecv(&x, 1, MPI_INT, 0, -5, WORLD, &request), MPI_ERR_TAG, "MPI_ANY_TAG");
    REFUSED(MPI_Irecv(&x, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "request is NULL");
    REFUSED(MPI_Bsend(&x, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Buffer_attach");
    REFUSED(MPI_Comm_split(WORLD, -4, 0, &x), MPI_ERR_ARG, "color is -4");
    REFUSED(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "already");
    REFUSED(MPI_Alloc_mem(1L << 62, MPI_INFO_NULL, &bound), MPI_ERR_NO_MEM, "4611686018427387904");
    REFUSED(MPI_Win_create(NULL, 80, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &(MPI_Win){0}), MPI_ERR_BUFFER, "base is NULL");
    REFUSED(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN, "win is MPI_WIN_NULL");

    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &found);
    CHECK(found && *bound >= 1 << 20);
    int rank = world_rank(), got = -1;
    MPI_Status status;
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, *bound, &got, 1, MPI_INT, 1 - rank, MPI_ANY_TAG, WORLD, &status);
    CHECK(got == 1 - rank && status.MPI_TAG == *bound);

    MPI_Datatype every_second;
    int room[3];
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_second);
    MPI_Type_commit(&every_second);
    REFUSED(MPI_Sendrecv("abc", 3, MPI_CHAR, rank, 0, room, 1, every_second, rank, 0, WORLD, &status), MPI_ERR_TYPE,
            "3 bytes, which end inside an element");
    CHECK(!MPI_Sendrecv(&rank, 1, MPI_INT, rank, 0, room, 1, every_second, rank, 0, WORLD, &status) && room[0] == rank);
}

static void handles(void) {
    int x = 0;
    MPI_Comm comm, stale_comm;
    MPI_Comm_dup(WORLD, &comm);
    stale_comm = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    REFUSED(MPI_Comm_size(stale_comm, &x), MPI_ERR_COMM, "has been freed");
    MPI_Comm_free(&comm);
    REFUSED(MPI_Comm_size(comm, &x), MPI_ERR_COMM, "comm is MPI_COMM_NULL");
    comm = WORLD;
    REFUSED(MPI_Comm_free(&comm), MPI_ERR_COMM, "MPI_COMM_WORLD");

    MPI_Datatype type, stale_type;
    MPI_Type_contiguous(1, MPI_INT, &type);
    REFUSED(MPI_Send(&x, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Type_commit");
    stale_type = type;
    MPI_Type_free(&type);
    REFUSED(MPI_Send(&x, 1, stale_type, 0, 0, WORLD), MPI_ERR_TYPE, "has been freed");
    REFUSED(MPI_Send(&x, 1, WORLD, 0, 0, MPI_INT), MPI_ERR_COMM, "comm is 0x4c000405");

    MPI_Request requests[2] = {MPI_REQUEST_NULL}, done;
    MPI_Irecv(&x, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &done);
    requests[1] = done;
    REFUSED(MPI_Start(&done), MPI_ERR_REQUEST, "persistent");
    MPI_Wait(&done, MPI_STATUS_IGNORE);
    REFUSED(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "array_of_requests[1]");
    MPI_Irecv(&x, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    requests[1] = requests[0];
    CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) != MPI_SUCCESS);

    /* Nothing is live now, so no number is a handle of these kinds. */
    unsigned noise = 1;
    for (int round = 0; round < 2000; round++) {
        noise = noise * 1664525 + 1013904223;
        int handle = round ? (int)noise : 0, size;
        CHECK(MPI_Comm_size(handle, &size) != MPI_SUCCESS);
        CHECK(MPI_Group_size(handle, &size) != MPI_SUCCESS);
        CHECK(MPI_Type_size(handle, &size) != MPI_SUCCESS);
        CHECK(MPI_Info_get_nkeys(handle, &size) != MPI_SUCCESS);
        CHECK(MPI_Op_commutative(handle, &size) != MPI_SUCCESS);
        CHECK(MPI_Comm_set_errhandler(WORLD, handle) != MPI_SUCCESS);
        CHECK(MPI_Wait(&handle, MPI_STATUS_IGNORE) != MPI_SUCCESS);
        CHECK(MPI_Mrecv(&x, 1, MPI_INT, &handle, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    }
}

/* The error of a request goes to the handler of its own communicator. */
static void truncation(void) {
    int sent[2] = {1, 2}, got[2] = {0, 0};
    MPI_Comm comm;
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Irecv(got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    MPI_Send(sent, 2, MPI_INT, 1 - world_rank(), 9, comm);
    REFUSED(MPI_Wait(&request, &status), MPI_ERR_TRUNCATE, "MPI_Wait");
    CHECK(request == MPI_REQUEST_NULL && status.MPI_TAG == 9 && got[1] == 0);
    MPI_Comm_free(&comm);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    values();
    handles();
    truncation();
    return MPI_Finalize();
}
