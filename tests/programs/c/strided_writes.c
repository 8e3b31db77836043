/* All ranks write their own short runs of one file at once, without a collective call, and leave a hole after each
   round of runs. With an argument, it also counts the writes that reach the kernel. */
#include "check.h"

enum { RUNS = 3000, LONGEST = 100, OLD = 255, START = 5001 };
static int rank, size;

static long calls(const char *key) {
    char word[32];
    long count = 0;
    FILE *file = fopen("/proc/self/io", "r");
    while (file && fscanf(file, "%31s %ld", word, &count) == 2 && strcmp(word, key)) continue;
    if (file) fclose(file);
    return count;
}

static unsigned char value(int writer, long at) { return (at * 7 + writer) % 250 + 1; }

/* The file's first half exists beforehand. */
static void interleave(int length, int mode, int is_counted) {
    static unsigned char mine[RUNS * LONGEST], back[RUNS * LONGEST];
    const long round = (size + 1) * length, end = START + RUNS * round - length;
    MPI_Datatype run, tile;
    MPI_File file;
    if (rank == 0) {
        FILE *old = fopen("data", "w");
        for (long at = 0; at < end / 2; at++) putc(OLD, old);
        fclose(old);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int at = 0; at < RUNS * length; at++) mine[at] = value(rank, at);
    MPI_Type_contiguous(length, MPI_BYTE, &run);
    MPI_Type_create_resized(run, 0, round, &tile);
    MPI_Type_commit(&tile);
    CHECK(!MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_set_view(file, START + rank * length, MPI_BYTE, tile, "native", MPI_INFO_NULL));
    long writes = calls("syscw:"), reads = calls("syscr:");
    CHECK(!MPI_File_write(file, mine, RUNS * length, MPI_BYTE, MPI_STATUS_IGNORE));
    if (mode == MPI_MODE_RDWR) {
        CHECK(!MPI_File_read_at(file, 0, back, RUNS * length, MPI_BYTE, MPI_STATUS_IGNORE));
        CHECK(!memcmp(mine, back, RUNS * length));
    }
    CHECK(!is_counted || calls("syscw:") - writes + calls("syscr:") - reads < RUNS / 50);
    CHECK(!MPI_File_close(&file));

    FILE *whole = fopen("data", "r");
    for (long at = 0; at < end; at++) {
        long writer = at < START ? size : (at - START) % round / length;
        long index = (at - START) / round * length + (at - START) % length;
        CHECK(getc(whole) == (writer < size ? value(writer, index) : at < end / 2 ? OLD : 0));
    }
    CHECK(getc(whole) == EOF && !fclose(whole));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Type_free(&run), MPI_Type_free(&tile);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    rank = world_rank();
    interleave(1, MPI_MODE_RDWR, argc > 1);
    interleave(12, MPI_MODE_WRONLY, argc > 1);
    interleave(LONGEST, MPI_MODE_RDWR, argc > 1);
    return MPI_Finalize();
}
