/* Prints the level of thread support that plain MPI_Init gives. */
#include "check.h"

int main(int argc, char **argv) {
    int level;
    MPI_Init(&argc, &argv);
    MPI_Query_thread(&level);
    printf("%d", level);
    return MPI_Finalize();
}
