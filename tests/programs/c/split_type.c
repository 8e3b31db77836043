/* Splits by host and by hardware in each way that MPI offers. The argument is how many ranks each host has. */
#define _GNU_SOURCE
#include "check.h"
#include <sched.h>
#include <string.h>

/* The size of the caller's part, or 0 if it has none. */
static int part(int type, MPI_Info info) {
    MPI_Comm comm;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &comm);
    if (comm == MPI_COMM_NULL) return 0;
    MPI_Comm_size(comm, &size);
    MPI_Comm_free(&comm);
    return size;
}

/* Binds each rank of a host to a CPU, of which there may be fewer. Those of one CPU then find each other. */
static void by_hardware(MPI_Info info, int per_host) {
    cpu_set_t allowed, own;
    char name[MPI_MAX_INFO_VAL];
    int found, length = sizeof name, local = world_rank() % per_host, fellows = 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int cpus = CPU_COUNT(&allowed);
    MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://PU");
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, info) == (cpus == 1 ? per_host : 0));

    CPU_ZERO(&own);
    for (int cpu = 0, index = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && index++ == local % cpus) CPU_SET(cpu, &own);
    CHECK(sched_setaffinity(0, sizeof own, &own) == 0);
    for (int other = 0; other < per_host; other++) fellows += other % cpus == local % cpus;
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, info) == fellows);
    MPI_Info_set(info, "mpi_hw_resource_type", "machine");
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, info) == per_host);

    /* The kind that an unguided split names gives the same parts. */
    int unguided = part(MPI_COMM_TYPE_HW_UNGUIDED, info);
    CHECK(cpus == 1 || (unguided > 0 && part(MPI_COMM_TYPE_HW_GUIDED, info) == unguided));
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, "hwloc://Core", &length, name, &found);
    CHECK(found && !strcmp(name, "true"));
}

int main(int argc, char **argv) {
    int size, per_host = atoi(argv[1]);
    MPI_Info info;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(part(MPI_COMM_TYPE_SHARED, MPI_INFO_NULL) == per_host);
    CHECK(part(world_rank() ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, MPI_INFO_NULL) == !world_rank());
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, MPI_INFO_NULL) == 0);
    MPI_Info_create(&info);
    CHECK(part(MPI_COMM_TYPE_HW_UNGUIDED, info) == (per_host < size ? per_host : 0));
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, info) == per_host);
    MPI_Info_set(info, "mpi_hw_resource_type", "no such resource");
    CHECK(part(MPI_COMM_TYPE_HW_GUIDED, info) == 0);
    by_hardware(info, per_host);
    return MPI_Finalize();
}
