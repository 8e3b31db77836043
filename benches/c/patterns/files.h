/* One file in which the ranks' blocks alternate. */
#pragma once
#include "ring.h"

static MPI_File file;

/* How many a rank moves in a step: 512, or fewer if they would exceed 1 MiB. */
static int file_blocks(void) { return count <= 256 ? 512 : (1 << 17) / count; }

static int file_words(void) { return file_blocks() * count; }

/* The stamp of what the file holds. */
static double written;

static void write_file(int (*write_at)(MPI_File, MPI_Offset, const void *, int, MPI_Datatype, MPI_Status *)) {
    fill(outgoing, file_words(), stride, written = mark_of(rank));
    write_at(file, 0, outgoing, file_words(), MPI_DOUBLE, MPI_STATUS_IGNORE);
}

static void strided_write_step(void) { write_file(MPI_File_write_at); }

static void collective_write_step(void) { write_file(MPI_File_write_at_all); }

static void strided_read_step(void) {
    fill(incoming, file_words(), stride, -1);
    MPI_File_read_at(file, 0, incoming, file_words(), MPI_DOUBLE, MPI_STATUS_IGNORE);
    check(incoming, file_words(), stride, written, 1);
}

/* The file is written before the steps, and read after them. */
static double time_on_view(void (*step)(void)) {
    char name[64];
    MPI_Datatype blocks = vector_of(file_blocks(), count, ranks * count);
    allocate_buffers(file_words());
    file = scratch_file(name);
    MPI_File_set_view(file, rank * count * sizeof(double), MPI_DOUBLE, blocks, "native", MPI_INFO_NULL);
    collective_write_step();
    MPI_Barrier(WORLD);
    double time = time_steps(step);
    strided_read_step();
    MPI_File_close(&file);
    MPI_Type_free(&blocks);
    MPI_Barrier(WORLD);
    return time;
}

static double file_strided_write(void) { return time_on_view(strided_write_step); }

static double file_strided_read(void) { return time_on_view(strided_read_step); }

static double file_collective_write(void) { return time_on_view(collective_write_step); }

static void records_step(void) {
    MPI_Offset place = ((long)stamp % 2 * ranks + rank) * count * sizeof(double);
    write_block(outgoing);
    MPI_File_write_at(file, place, outgoing, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, place, incoming, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    check_block(incoming, rank);
}

static double file_records(void) {
    char name[64];
    file = scratch_file(name);
    double time = time_with_blocks(1, records_step);
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
    return time;
}
