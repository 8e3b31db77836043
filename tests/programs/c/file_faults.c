/* The right data or an error. Usage: file_faults CHECK, on two or more ranks, in a folder that it may fill. */
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>
#include <wchar.h>

#include "check.h"

#define NO MPI_STATUS_IGNORE

static int rank;

static int try_open(const char *name, int mode, MPI_File *file) {
    return MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, file);
}

static MPI_File create(const char *name) {
    MPI_File file;
    CHECK(!try_open(name, MPI_MODE_CREATE | MPI_MODE_RDWR, &file));
    return file;
}

static int pack(const void *value, MPI_Datatype type) {
    char bytes[16], back[16] = {0};
    MPI_Aint end = 0, start = 0;
    int size, code = MPI_Pack_external("external32", value, 1, type, bytes, sizeof bytes, &end);
    MPI_Type_size(type, &size);
    CHECK(code ? end == 0 : !MPI_Unpack_external("external32", bytes, end, &start, back, 1, type) && !memcmp(back, value, size));
    return code;
}

static void range(void) {
    struct { long value; int index; } pair = {1L << 32, 0};
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(!pack(&(long){-(1L << 31)}, MPI_LONG) && !pack(&(long){(1L << 31) - 1}, MPI_LONG));
    CHECK(!pack(&(unsigned long){0xffffffff}, MPI_UNSIGNED_LONG) && !pack(&(wchar_t){0xffff}, MPI_WCHAR));
    REFUSED(pack(&(long){1L << 31}, MPI_LONG), MPI_ERR_CONVERSION, "2147483648 does not fit");
    REFUSED(pack(&(long){-(1L << 31) - 1}, MPI_LONG), MPI_ERR_CONVERSION, "-2147483649 does not fit");
    REFUSED(pack(&(unsigned long){-1}, MPI_UNSIGNED_LONG), MPI_ERR_CONVERSION, "MPI_UNSIGNED_LONG");
    REFUSED(pack(&(wchar_t){0x1f600}, MPI_WCHAR), MPI_ERR_CONVERSION, "MPI_WCHAR");
    REFUSED(pack(&pair, MPI_LONG_INT), MPI_ERR_CONVERSION, "MPI_LONG");
}

static void prefixes(void) {
    const char *names[][2] = {{"lustre:a", "a"}, {"GPFS:b", "b"},           {"ufs:c:d", "c:d"},
                              {"12:30", "12:30"}, {"./lustre:e", "lustre:e"}, {"lustres:f", "lustres:f"}};
    for (size_t at = 0; at < sizeof names / sizeof *names; at++) {
        MPI_File file = create(names[at][0]);
        CHECK(!access(names[at][1], F_OK) && !MPI_File_close(&file));
        if (rank == 0) CHECK(!MPI_File_delete(names[at][0], MPI_INFO_NULL) && access(names[at][1], F_OK));
    }
    MPI_File file;
    REFUSED(try_open("daos:g", MPI_MODE_CREATE | MPI_MODE_RDWR, &file), MPI_ERR_UNSUPPORTED_OPERATION, "daos:g");
    REFUSED(MPI_File_delete("testfs:g", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_OPERATION, "testfs:g");
}

static pthread_t main_thread;

static int int_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)state;
    CHECK(pthread_equal(pthread_self(), main_thread));
    *extent = sizeof(int);
    return MPI_SUCCESS;
}

static int encode(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    int size;
    CHECK(pthread_equal(pthread_self(), main_thread) && !MPI_Type_size(type, &size) && size == 2 * sizeof(int));
    for (int i = 0; i < count; i++) ((int *)file)[i] = ~((int *)memory)[position + i];
    return *(int *)state;
}

static int decode(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    return encode(file, type, count, (int *)memory + position, 0, state);
}

/* Each operation outlives its datatype and its view, and has time to end before the program waits for it. */
static void callbacks(void) {
    static int outcome;
    main_thread = pthread_self();
    CHECK(!MPI_Register_datarep("inverted", decode, encode, int_extent, &outcome));
    MPI_File file = create("data");
    for (int form = 0; form < 5; form++) {
        int values[2] = {rank, form / 2}, found[2] = {-1, -1};
        MPI_Datatype pair;
        MPI_Request request;
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        CHECK(!MPI_File_set_view(file, 0, MPI_INT, pair, "inverted", MPI_INFO_NULL));
        outcome = form == 4 && rank == 1;
        if (form == 0) CHECK(!MPI_File_iwrite_at(file, 2 * rank, values, 1, pair, &request));
        if (form == 1) CHECK(!MPI_File_iread_at(file, 2 * rank, found, 1, pair, &request));
        if (form == 2) CHECK(!MPI_File_iwrite_at_all(file, 2 * rank, values, 1, pair, &request));
        if (form >= 3) CHECK(!MPI_File_iread_at_all(file, 2 * rank, found, 1, pair, &request));
        MPI_Type_free(&pair);
        usleep(20000);
        CHECK(!MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
        int code = MPI_Wait(&request, NO);
        if (form == 4) REFUSED(code, MPI_ERR_CONVERSION, "rank 1 on");
        else CHECK(!code && (form % 2 == 0 || !memcmp(values, found, sizeof values)));
    }
    CHECK(!MPI_File_close(&file));
}

/* The limit's signal keeps its default action, which is to kill. */
static void limit(void) {
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    MPI_File file = create("data");
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max}));
    CHECK(!MPI_File_write_at(file, 99, "a", 1, MPI_CHAR, NO));
    REFUSED(MPI_File_write_at(file, 99, "ab", 2, MPI_CHAR, NO), MPI_ERR_IO, "ulimit -f");
    REFUSED(MPI_File_set_size(file, 101), MPI_ERR_IO, "EFBIG");
    REFUSED(MPI_File_preallocate(file, 101), MPI_ERR_IO, "EFBIG");
    CHECK(!MPI_File_write_at_all_begin(file, 100, "a", 1, MPI_CHAR));
    REFUSED(MPI_File_close(&file), MPI_ERR_IO, "EFBIG");

    char letter;
    MPI_Offset position;
    CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max}));
    CHECK(!try_open("data", MPI_MODE_RDONLY, &file) && !MPI_File_read_shared(file, &letter, 1, MPI_CHAR, NO));
    CHECK(!MPI_File_get_position_shared(file, &position) && position > 0 && !MPI_File_close(&file));
    CHECK(!setrlimit(RLIMIT_FSIZE, &usual));
}

static int handled;

static void count_error(MPI_File *file, int *code, ...) {
    (void)file, (void)code;
    handled++;
}

/* A failed write is reported whichever of its request and its file goes first. */
static void lifetimes(void) {
    for (int frees_request = 0; frees_request < 2; frees_request++) {
        MPI_File file;
        MPI_Errhandler handler;
        MPI_Request request;
        CHECK(!try_open("/dev/full", MPI_MODE_WRONLY, &file) && !MPI_File_create_errhandler(count_error, &handler));
        CHECK(!MPI_File_set_errhandler(file, handler) && !MPI_Errhandler_free(&handler));
        CHECK(!MPI_File_iwrite_at(file, rank, "x", 1, MPI_CHAR, &request));
        CHECK(frees_request ? !MPI_Request_free(&request) : !MPI_File_close(&file));
        REFUSED(frees_request ? MPI_File_close(&file) : MPI_Wait(&request, NO), MPI_ERR_NO_SPACE, "/dev/full");
        CHECK(handled == frees_request + 1);
    }
}

static void closed_streams(void) {
    close(0), close(1);
    MPI_File file = create("data");
    MPI_Offset size;
    CHECK(write(0, "a", 1) < 0 && write(1, "b", 1) < 0);
    CHECK(!MPI_File_get_size(file, &size) && size == 0 && !MPI_File_close(&file));
}

/* Rank 0 only looks at the file, which rank 1 writes once a long message from rank 0 has come. */
static void progress(void) {
    enum { LONG = 1 << 22 };
    static int message[2 * LONG];
    MPI_Datatype scattered;
    MPI_Type_vector(LONG, 1, 2, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    MPI_File file = create("data");
    for (int way = 0; way < 3; way++) {
        MPI_Request sending, reading;
        MPI_Offset size = 0;
        char flag = 0;
        if (rank == 0) {
            MPI_Isend(message, 1, scattered, 1, 0, MPI_COMM_WORLD, &sending);
            while (way == 0 && !size) CHECK(!MPI_File_get_size(file, &size));
            while (way == 1 && !flag) CHECK(!MPI_File_read_at(file, way, &flag, 1, MPI_CHAR, NO));
            while (way == 2 && !flag) CHECK(!MPI_File_iread_at(file, way, &flag, 1, MPI_CHAR, &reading) && !MPI_Wait(&reading, NO));
            MPI_Wait(&sending, NO);
        } else if (rank == 1) {
            MPI_Recv(message, 1, scattered, 0, 0, MPI_COMM_WORLD, NO);
            CHECK(!MPI_File_write_at(file, way, "x", 1, MPI_CHAR, NO));
        }
    }
    CHECK(!MPI_File_close(&file));
}

/* The disk fails only when the kernel writes its cache back. */
static void write_back(void) {
    static char block[1 << 22];
    MPI_File file = create("data");
    if (rank == 1) CHECK(!MPI_File_write_at(file, 0, block, sizeof block, MPI_CHAR, NO));
    CHECK(MPI_File_close(&file));
    file = create("more");
    if (rank == 1) CHECK(!MPI_File_write_at(file, 0, block, sizeof block, MPI_CHAR, NO));
    CHECK(MPI_File_sync(file) && MPI_File_close(&file));
}

/* The folder has room for under 8 MiB. Short runs go through a mapping, where a full disk could be a signal. */
static void full_disk(void) {
    static char block[1 << 22];
    MPI_Datatype run, tile;
    MPI_File file = create("sparse");
    MPI_Type_contiguous(64, MPI_CHAR, &run);
    MPI_Type_create_resized(run, 0, 128, &tile);
    MPI_Type_commit(&tile);
    CHECK(!MPI_File_set_view(file, rank % 2 * 64, MPI_CHAR, tile, "native", MPI_INFO_NULL));
    REFUSED(MPI_File_write(file, block, sizeof block, MPI_CHAR, NO), MPI_ERR_NO_SPACE, "ENOSPC");
    MPI_File_close(&file);
    if (rank == 0) CHECK(!unlink("sparse"));
}

/* Prints, for each way to open "data", whether it worked. */
static void copies(void) {
    int modes[] = {MPI_MODE_RDONLY, MPI_MODE_RDWR, MPI_MODE_WRONLY | MPI_MODE_CREATE};
    for (int at = 0; at < 3; at++) {
        MPI_File file;
        int code = try_open("data", modes[at], &file);
        if (code) REFUSED(code, MPI_ERR_IO, "not the file that the first rank has");
        else CHECK(!MPI_File_close(&file));
        if (rank == 0) printf("%s%c", code ? "refused" : "opened", at < 2 ? ' ' : '\n');
    }
}

/* Pairs of ranks keep opening one file, while other pairs do so too and write to it. */
static void crowd(void) {
    int ranks;
    MPI_Comm pair;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_split(MPI_COMM_WORLD, rank % (ranks / 2), rank, &pair);
    for (int round = 0; round < 30; round++) {
        MPI_File file;
        CHECK(!MPI_File_open(pair, "data", round % 3 == 2 ? MPI_MODE_RDONLY : MPI_MODE_RDWR, MPI_INFO_NULL, &file));
        if (round % 3 < 2) CHECK(!MPI_File_write_at(file, round * ranks + rank, "x", 1, MPI_CHAR, NO));
        CHECK(!MPI_File_close(&file));
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = world_rank();
#define NAMED(check) {#check, check}
    struct { const char *name; void (*run)(void); } checks[] = {
        NAMED(range),          NAMED(prefixes), NAMED(callbacks),  NAMED(limit),
        NAMED(closed_streams), NAMED(progress), NAMED(write_back), NAMED(copies), NAMED(crowd),
        NAMED(lifetimes),      NAMED(full_disk),
    };
    size_t at = 0;
    while (strcmp(checks[at].name, argv[1])) CHECK(++at < sizeof checks / sizeof *checks);
    checks[at].run();
    return MPI_Finalize();
}
