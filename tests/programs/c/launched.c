/* What a rank gets from its launcher, and what a crowd does to one rank. */
#include "standard/scenario.h"

static int attribute(int key) {
    int *value, is_set;
    MPI_Comm_get_attr(WORLD, key, &value, &is_set);
    return is_set ? *value : -1;
}

/* The job has two programs, of one rank each. */
static void facts(void) {
    char port[MPI_MAX_PORT_NAME], ranks[8];
    int length = sizeof ranks, is_set;
    init(MPI_THREAD_SINGLE);
    CHECK(attribute(MPI_APPNUM) == rank && attribute(MPI_UNIVERSE_SIZE) >= 2);
    MPI_Info_get_string(MPI_INFO_ENV, "maxprocs", &length, ranks, &is_set);
    CHECK(is_set && !strcmp(ranks, "2"));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == 0) CHECK(!MPI_Publish_name("a name", MPI_INFO_NULL, "a = port"));
    MPI_Barrier(WORLD);
    CHECK(!MPI_Lookup_name("a name", MPI_INFO_NULL, port) && !strcmp(port, "a = port"));
    REFUSED(MPI_Publish_name("a name", MPI_INFO_NULL, "another"), MPI_ERR_SERVICE, "already");
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(!MPI_Unpublish_name("a name", MPI_INFO_NULL, port));
    MPI_Barrier(WORLD);
    REFUSED(MPI_Lookup_name("a name", MPI_INFO_NULL, port), MPI_ERR_NAME, "not found");
    MPI_Finalize();
}

static void aborting(void) {
    init(MPI_THREAD_SINGLE);
    if (rank == size - 1) MPI_Abort(WORLD, 7);
    MPI_Recv(NULL, 0, MPI_CHAR, size - 1, 0, WORLD, IGNORE);
}

/* The last rank has talked to nobody. */
static void vanishing(void) {
    init(MPI_THREAD_SINGLE);
    if (rank == size - 1) _exit(0);
    MPI_Recv(NULL, 0, MPI_CHAR, size - 1, 0, WORLD, IGNORE);
}

static void silent(void) {
    init(MPI_THREAD_SINGLE);
    puts("waiting");
    MPI_Recv(NULL, 0, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
}

/* All ranks but one exit, most of them without ever having talked to that one. */
static void deserted(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm comm = comm_of_pset(session, "mpi://WORLD");
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int other = 0; rank == 1 && other < size; other += 1 + (other == 0))
        REFUSED(MPI_Recv(NULL, 0, MPI_CHAR, other, 0, comm, IGNORE), MPI_ERR_OTHER, "has finalized and exited");
    CHECK(!MPI_Session_finalize(&session));
}

/* All call rank 0, which stays outside MPI for longer than a link may be silent. */
static void storm(void) {
    char sign[16];
    long sum = 0;
    MPI_Request request;
    init(MPI_THREAD_SINGLE);
    if (rank > 0) {
        MPI_Isend(&rank, 1, MPI_INT, 0, 0, WORLD, &request);
        sprintf(sign, "%d", rank), give_sign(sign);
        MPI_Wait(&request, IGNORE);
    } else {
        for (int other = 1; other < size; other++) sprintf(sign, "%d", other), await_sign(sign);
        sleep(2 * atoi(getenv("LULL_LINK_TIMEOUT")));
        for (int count = 1, other; count < size; count++)
            MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE), sum += other;
        CHECK(sum == (long)size * (size - 1) / 2);
    }
    MPI_Finalize();
}

/* Rank 1 fills its link to rank 0, which never reads. */
static void clogged(void) {
    static char bytes[32 << 10];
    init(MPI_THREAD_SINGLE);
    MPI_Barrier(WORLD);
    if (rank == 0) pause();
    for (;;) MPI_Send(bytes, sizeof bytes, MPI_CHAR, 0, 0, WORLD);
}

int main(int argc, char **argv) {
    SCENARIO(facts);
    SCENARIO(aborting);
    SCENARIO(vanishing);
    SCENARIO(silent);
    SCENARIO(deserted);
    SCENARIO(storm);
    SCENARIO(clogged);
    return !ran;
}
