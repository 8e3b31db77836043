/* MPI_PROC_NULL names the first rank that gave memory, even if only a later one's can be loaded from. */
#include "scenario.h"

static void query(void) {
    static char private[4096];
    char *memory = private, *of_first, *of_none;
    MPI_Aint sizes[2];
    MPI_Win window;
    int unit;
    if (rank == 1) MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    MPI_Win_create(memory, rank ? 1 << 20 : sizeof private, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_shared_query(window, 0, &sizes[0], &unit, &of_first);
    MPI_Win_shared_query(window, MPI_PROC_NULL, &sizes[1], &unit, &of_none);
    CHECK(sizes[0] == sizes[1] && of_first == of_none);
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    init(MPI_THREAD_SINGLE);
    SCENARIO(query);
    CHECK(ran == 1);
    return MPI_Finalize();
}
