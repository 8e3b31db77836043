/* Calls the library that largest.rs makes. */
#include <mpi.h>
#include <stdio.h>

int rank_of_largest(MPI_Fint comm, double value);

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int largest = rank_of_largest(MPI_Comm_c2f(MPI_COMM_WORLD), rank == size / 2 ? 1e9 : rank);
    if (largest != size / 2) MPI_Abort(MPI_COMM_WORLD, 1);
    if (rank == 0) printf("rank %d of %d has the largest: verified\n", largest, size);
    return MPI_Finalize();
}
