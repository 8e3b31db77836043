/* Each rank runs this program again, which must find itself alone. */
#include "check.h"

int main(int argc, char **argv) {
    int size;
    char command[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size == (argc > 1 ? 1 : 2));
    snprintf(command, sizeof command, "'%s' child && true", argv[0]);
    if (argc == 1) CHECK(system(command) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
