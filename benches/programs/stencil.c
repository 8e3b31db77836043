/* The twin of examples/stencil.rs, step for step: `stencil [SIDE [STEPS]]`.
 *
 * It packs its faces by hand and sends them with persistent requests, since other MPIs pack subarrays slowly. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define RATE 0.01

typedef struct { size_t start[3], end[3]; } box;

static size_t side, shape[3], origin[3];

static void require(int holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#define EACH_ROW(part, at) \
    for (size_t x = part.start[0]; x < part.end[0]; x++) \
        for (size_t y = part.start[1], at = (x * shape[1] + y) * shape[2]; y < part.end[1]; y++, at += shape[2])

static void diffuse(const double *restrict old, double *restrict new, box part) {
    size_t row = shape[2], plane = shape[1] * shape[2];
    EACH_ROW(part, first)
        for (size_t at = first + part.start[2]; at < first + part.end[2]; at++) {
            double around = old[at - 1] + old[at + 1] + old[at - row] + old[at + row] + old[at - plane] + old[at + plane];
            new[at] = (1 - 6 * RATE) * old[at] + RATE * around;
        }
}

static void pack(const double *restrict tile, box part, double *restrict message) {
    EACH_ROW(part, first)
        for (size_t z = part.start[2]; z < part.end[2]; z++) *message++ = tile[first + z];
}

static void unpack(double *restrict tile, box part, const double *restrict message) {
    EACH_ROW(part, first)
        for (size_t z = part.start[2]; z < part.end[2]; z++) tile[first + z] = *message++;
}

/* The points that are at least so deep in the tile. */
static box within(size_t depth) {
    return (box){{depth, depth, depth}, {shape[0] - depth, shape[1] - depth, shape[2] - depth}};
}

/* The layer at that depth behind one of the six faces. */
static box layer(int face, size_t depth) {
    box part = within(1);
    part.start[face / 2] = face % 2 ? shape[face / 2] - 1 - depth : depth;
    part.end[face / 2] = part.start[face / 2] + 1;
    return part;
}

/* The points beside a halo, without those that belong to an earlier axis. */
static box rim(int face) {
    box part = layer(face, 1);
    for (int axis = 0; axis < face / 2; axis++) part.start[axis]++, part.end[axis]--;
    return part;
}

static double angle(int axis) { return 2 * M_PI * (axis + 1) / (double)side; }

static double wave(size_t x, size_t y, size_t z) {
    return sin(angle(0) * (origin[0] + x) + angle(1) * (origin[1] + y) + angle(2) * (origin[2] + z));
}

int main(int count, char **words) {
    int rank, size, ranks[3] = {0}, place[3];
    MPI_Comm grid;
    MPI_Init(&count, &words);
    side = count > 1 ? strtoul(words[1], NULL, 10) : 64;
    size_t steps = count > 2 ? strtoul(words[2], NULL, 10) : 100;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 3, ranks);
    MPI_Cart_create(MPI_COMM_WORLD, 3, ranks, (int[]){1, 1, 1}, 0, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 3, place);
    for (int axis = 0; axis < 3; axis++) {
        origin[axis] = side * place[axis] / ranks[axis];
        shape[axis] = side * (place[axis] + 1) / ranks[axis] - origin[axis] + 2;
        require(shape[axis] >= 4, "each rank needs two points along each axis");
    }

    size_t length = shape[0] * shape[1] * shape[2];
    double *old = malloc(length * sizeof *old), *new = malloc(length * sizeof *new), *edges[6], *halos[6];
    require(old && new, "there is no memory");
    box own = within(1);
    for (size_t at = 0; at < length; at++) old[at] = new[at] = NAN;
    EACH_ROW(own, first)
        for (size_t z = 1; z < own.end[2]; z++) old[first + z] = wave(x, y, z);

    MPI_Request requests[12];
    for (int face = 0; face < 6; face++) {
        int axis = face / 2, neighbours[2], points = (int)((shape[(axis + 1) % 3] - 2) * (shape[(axis + 2) % 3] - 2));
        edges[face] = malloc(points * sizeof *old), halos[face] = malloc(points * sizeof *old);
        require(edges[face] && halos[face], "there is no memory");
        MPI_Cart_shift(grid, axis, 1, &neighbours[0], &neighbours[1]);
        MPI_Recv_init(halos[face], points, MPI_DOUBLE, neighbours[face % 2], face ^ 1, grid, &requests[face]);
        MPI_Send_init(edges[face], points, MPI_DOUBLE, neighbours[face % 2], face, grid, &requests[6 + face]);
    }

    MPI_Barrier(grid);
    double seconds = -MPI_Wtime();
    for (size_t step = 0; step < steps; step++) {
        MPI_Status statuses[12];
        MPI_Startall(6, requests);
        for (int face = 0; face < 6; face++) {
            pack(old, layer(face, 1), edges[face]);
            MPI_Start(&requests[6 + face]);
        }
        diffuse(old, new, within(2));
        MPI_Waitall(12, requests, statuses);
        for (int face = 0; face < 6; face++) unpack(old, layer(face, 0), halos[face]);
        for (int face = 0; face < 6; face++) diffuse(old, new, rim(face));
        double *kept = old;
        old = new, new = kept;
    }
    seconds += MPI_Wtime();

    double factor = 1;
    for (int axis = 0; axis < 3; axis++) factor += 2 * RATE * (cos(angle(axis)) - 1);
    factor = pow(factor, (double)steps);
    EACH_ROW(own, first)
        for (size_t z = 1; z < own.end[2]; z++) require(fabs(old[first + z] - factor * wave(x, y, z)) < 1e-10, "the wave is off");
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, grid);
    if (rank == 0) printf("%zu³ points on %d ranks in %.4f s: verified\n", side, size, seconds);
    for (int at = 0; at < 12; at++) MPI_Request_free(&requests[at]);
    return MPI_Finalize();
}
