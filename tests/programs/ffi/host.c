/* A C program with two Rust libraries in it, both copies of guest.rs: host c|rust|session LIBRARY COPY FILE
 * The first argument says what initialises. */
#include <dlfcn.h>
#include <string.h>

#include "../c/check.h"

enum { LONG = 100000 };

static void *guests[2];
static int numbers[LONG], theirs[LONG];

#define GUEST(index, result, name, ...) ((result(*)(__VA_ARGS__))dlsym(guests[index], #name))
#define CALL(index, name, comm) GUEST(index, void, name, int)(MPI_Comm_toint(comm))
#define REFUSES(handle, words) GUEST(0, int, refuses, int, const char *)(handle, words)

static void converse(MPI_Comm comm, int rank, int size) {
    int left = (rank + size - 1) % size, one = 1, count;
    double half = 0.5, sum;
    MPI_Request request;
    MPI_Comm part;
    for (int i = 0; i < LONG; i++) numbers[i] = rank;
    MPI_Sendrecv(numbers, LONG, MPI_INT, (rank + 1) % size, 5, theirs, LONG, MPI_INT, left, 5, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(&half, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Iallreduce(&one, &count, 1, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(comm, rank % 2, 0, &part);
    MPI_Comm_free(&part);
    CHECK(theirs[LONG - 1] == left && sum == 0.5 * size && count == size);
}

static void share(MPI_Comm comm, const char *path) {
    int rank, size, backwards, periodic = 1;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    /* In each turn C and both libraries meet in the same calls. */
    for (int turn = 0; turn < 3; turn++) {
        int language = (rank + turn) % 3;
        if (language == 2) converse(comm, rank, size);
        else CALL(language, converse, comm);
    }
    GUEST(0, void, send_and_return, int, int)(MPI_Comm_toint(comm), (rank + 1) % size);
    MPI_Recv(theirs, LONG, MPI_INT, MPI_ANY_SOURCE, 6, comm, MPI_STATUS_IGNORE);
    CHECK(theirs[LONG - 1] == 7);

    MPI_Comm made = MPI_Comm_fromint(GUEST(1, int, reversed, int)(MPI_Comm_toint(comm))), ring, half, both;
    MPI_Comm_rank(made, &backwards);
    CHECK(backwards == size - 1 - rank);
    CALL(0, cross, made);
    int stale = MPI_Comm_toint(made);
    MPI_Comm_free(&made);
    CHECK(REFUSES(stale, "from_raw failed on rank") && REFUSES(MPI_Comm_toint(MPI_COMM_NULL), "the handle"));

    MPI_Cart_create(comm, 1, &size, &periodic, 0, &ring);
    CALL(1, meet_neighbours, ring);
    MPI_Comm_split(comm, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, comm, 1 - rank % 2, 0, &both);
    CHECK(REFUSES(MPI_Comm_toint(both), "MPI_Intercomm_merge"));
    CALL(0, panic_in_closure, comm);
    CALL(1, use_threads, comm);

    MPI_File file;
    GUEST(1, void, write_file, int, const char *)(MPI_Comm_toint(comm), path);
    CHECK(MPI_File_open(comm, path, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file) == 0);
    MPI_File_read_all(file, theirs, 2 * size, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    for (int i = 0; i < 2 * size; i++) CHECK(theirs[i] == i);
}

static void free_handle(int handle) {
    MPI_Comm comm = MPI_Comm_fromint(handle);
    MPI_Comm_free(&comm);
}

static void finalize(void) { MPI_Finalize(); }

int main(int argc, char **argv) {
    MPI_Comm comm;
    int flag;
    for (int i = 0; i < 2; i++) CHECK((guests[i] = dlopen(argv[2 + i], RTLD_NOW | RTLD_LOCAL)));
    CHECK(REFUSES(MPI_Comm_toint(MPI_COMM_WORLD), "MPI_Init has not been called"));
    if (!strcmp(argv[1], "c")) {
        MPI_Init(&argc, &argv);
        share(MPI_COMM_WORLD, argv[4]);
        CHECK(GUEST(1, int, join, void)() == 4);
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        GUEST(0, void, outlive, int, void (*)(int), void (*)(void))(MPI_Comm_toint(comm), free_handle, finalize);
    } else if (!strcmp(argv[1], "rust")) {
        CHECK(GUEST(0, int, join, void)() == 4 && GUEST(1, int, join, void)() == 4);
        MPI_Initialized(&flag);
        CHECK(flag);
        share(MPI_COMM_WORLD, argv[4]);
        /* The first still finalizes at the exit. */
        dlclose(guests[0]);
    } else {
        MPI_Session session;
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "host", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        share(comm, argv[4]);
        MPI_Initialized(&flag);
        CHECK(!flag);
        MPI_Session_finalize(&session);
    }
    puts("ok");
}
