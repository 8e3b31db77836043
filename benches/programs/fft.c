/* The twin of examples/fft.rs, step for step: `fft [SIDE [STEPS]]`. */
#include <complex.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef double complex number;

static const struct { size_t frequency[3]; double height; } WAVES[2] = {{{1, 2, 3}, 1.0}, {{3, 0, 1}, 0.5}};

static int rank, ranks;
static size_t side, planes;
static number *points, *sent, *received;

static void require(int holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void swap(number *a, number *b) {
    number kept = *a;
    *a = *b;
    *b = kept;
}

/* Written out, because C's own product of complex numbers checks for infinities. */
static void butterflies(double *restrict low, double *restrict high, number root) {
    double re = creal(root), im = cimag(root);
    for (size_t at = 0; at < 2 * side; at += 2) {
        double turned_re = re * high[at] - im * high[at + 1], turned_im = re * high[at + 1] + im * high[at];
        high[at] = low[at] - turned_re, high[at + 1] = low[at + 1] - turned_im;
        low[at] += turned_re, low[at + 1] += turned_im;
    }
}

static void transform_columns(number *plane, const number *roots) {
    for (size_t row = 0, mirrored = 0; row < side; row++) {
        if (row < mirrored)
            for (size_t at = 0; at < side; at++) swap(&plane[row * side + at], &plane[mirrored * side + at]);
        for (size_t bit = side / 2; bit > 0 && !((mirrored ^= bit) & bit);) bit /= 2;
    }
    for (size_t half = 1; half < side; half *= 2)
        for (size_t block = 0; block < side; block += 2 * half)
            for (size_t row = 0; row < half; row++) {
                number *low = plane + (block + row) * side;
                butterflies((double *)low, (double *)(low + half * side), roots[row * (side / 2 / half)]);
            }
}

/* The axes x, y and z then lie in the order z, x, y. */
static void transform(const number *roots) {
    size_t block = planes * side;
    for (size_t x = 0; x < planes; x++) {
        number *plane = points + x * side * side;
        transform_columns(plane, roots);
        for (size_t y = 0; y < side; y++)
            for (size_t z = 0; z < y; z++) swap(&plane[y * side + z], &plane[z * side + y]);
        transform_columns(plane, roots);
        for (size_t z = 0; z < side; z++) memcpy(sent + (z * planes + x) * side, plane + z * side, side * sizeof *sent);
    }
    int count = (int)(planes * block);
    MPI_Alltoall(sent, count, MPI_C_DOUBLE_COMPLEX, received, count, MPI_C_DOUBLE_COMPLEX, MPI_COMM_WORLD);
    for (size_t z = 0; z < planes; z++) {
        number *plane = points + z * side * side;
        for (int from = 0; from < ranks; from++)
            memcpy(plane + from * block, received + (from * planes + z) * block, block * sizeof *plane);
        transform_columns(plane, roots);
    }
}

static number turn(size_t steps) { return cexp(2 * M_PI * I * (double)(steps % side) / (double)side); }

/* The coordinates of a point of this rank's, after so many transforms. */
static void locate(size_t at, size_t transforms, size_t place[3]) {
    size_t stored[3] = {rank * planes + at / side / side, at / side % side, at % side};
    for (size_t axis = 0; axis < 3; axis++) place[axis] = stored[(axis + transforms) % 3];
}

static number field(size_t at, size_t transforms) {
    size_t place[3];
    number sum = 0;
    locate(at, transforms, place);
    for (int wave = 0; wave < 2; wave++) {
        const size_t *frequency = WAVES[wave].frequency;
        sum += WAVES[wave].height * turn(frequency[0] * place[0] + frequency[1] * place[1] + frequency[2] * place[2]);
    }
    return sum;
}

static double peak(size_t at) {
    size_t place[3];
    locate(at, 1, place);
    for (int wave = 0; wave < 2; wave++)
        if (memcmp(place, WAVES[wave].frequency, sizeof place) == 0) return WAVES[wave].height;
    return 0;
}

int main(int count, char **words) {
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    side = count > 1 ? strtoul(words[1], NULL, 10) : 64;
    size_t steps = count > 2 ? strtoul(words[2], NULL, 10) : 10;
    require(side >= 4 && !(side & (side - 1)) && side % ranks == 0, "the ranks must share a side of 4, 8, 16, ...");
    planes = side / ranks;
    size_t length = planes * side * side;
    double volume = (double)side * side * side;

    number *forward = malloc(side * sizeof *forward), *backward = forward + side / 2;
    points = malloc(length * sizeof *points), sent = malloc(length * sizeof *sent);
    received = malloc(length * sizeof *received);
    require(forward && points && sent && received, "there is no memory");
    for (size_t at = 0; at < side / 2; at++) forward[at] = conj(backward[at] = turn(at));
    for (size_t at = 0; at < length; at++) points[at] = field(at, 0);

    transform(forward);
    for (size_t at = 0; at < length; at++)
        require(cabs(points[at] - peak(at) * volume) < 1e-10 * volume, "the spectrum is wrong");

    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = -MPI_Wtime();
    for (size_t step = 0; step <= steps; step++) {
        if (step > 0) transform(forward);
        transform(backward);
        for (size_t at = 0; at < length; at++) points[at] *= 1 / volume;
    }
    seconds += MPI_Wtime();

    for (size_t at = 0; at < length; at++)
        require(cabs(points[at] - field(at, 2 * steps + 2)) < 1e-10, "the waves have changed");
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) printf("%zu³ points on %d ranks in %.4f s: verified\n", side, ranks, seconds);
    return MPI_Finalize();
}
