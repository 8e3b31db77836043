/* Spawning and connecting. The first argument names the part that this process plays. */
#include "check.h"
#include <dirent.h>
#include <signal.h>
#include <unistd.h>

#define AWKWARD "two words\n:=%41 \xff"
static char *self;

static MPI_Comm spawn(MPI_Comm from, int count, char *part, MPI_Info info) {
    MPI_Comm children;
    MPI_Comm_spawn(self, (char *[]){part, AWKWARD, "", ":", "-n", NULL}, count, info, 0, from, &children, MPI_ERRCODES_IGNORE);
    return children;
}

/* Everything that an ordinary communicator can do, on one that spans jobs. */
static void exercise(MPI_Comm all) {
    enum { LARGE = 300000 };
    static int out[LARGE], in[LARGE];
    int rank, size, sum, *cell, near;
    MPI_Comm_rank(all, &rank);
    MPI_Comm_size(all, &size);
    int next = (rank + 1) % size, last = (rank + size - 1) % size;
    for (int i = 0; i < LARGE; i++) out[i] = i + rank;
    MPI_Sendrecv(out, LARGE, MPI_INT, next, 0, in, LARGE, MPI_INT, last, 0, all, MPI_STATUS_IGNORE);
    for (int i = 0; i < LARGE; i++) CHECK(in[i] == i + last);
    MPI_Allreduce(out, in, LARGE, MPI_INT, MPI_SUM, all);
    for (int i = 0; i < LARGE; i++) CHECK(in[i] == i * size + size * (size - 1) / 2);

    MPI_Comm shared, again;
    MPI_Group group;
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Comm_size(shared, &near);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, shared);
    CHECK(sum == near && near < size);
    MPI_Comm_group(all, &group);
    MPI_Comm_create_from_group(group, "again", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &again);

    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, again, &cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(*cell == last);
    MPI_Win_free(&window);

    MPI_File file;
    MPI_Offset bytes;
    CHECK(!MPI_File_open(all, "ranks", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    MPI_Barrier(all);
    CHECK(!MPI_File_get_position_shared(file, &bytes) && bytes == size * (int)sizeof rank);
    CHECK(!MPI_File_close(&file));
    MPI_Comm_free(&shared);
    MPI_Comm_free(&again);
}

static void merge_and_part(MPI_Comm *inter, int high, void (*use)(MPI_Comm)) {
    MPI_Comm all;
    MPI_Intercomm_merge(*inter, high, &all);
    use(all);
    MPI_Comm_disconnect(inter);
    MPI_Comm_free(&all);
}

/* Afterwards neither job has a communicator with the other, so either may die at once. */
static void meet(MPI_Comm *inter, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(*inter, high, &all);
    exercise(all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(inter);
}

static void spawn_together(MPI_Comm all) {
    MPI_Comm children = spawn(all, 2, "grandchild", MPI_INFO_NULL);
    merge_and_part(&children, 0, exercise);
}

static void report_places(MPI_Comm children) {
    char place[MPI_MAX_PORT_NAME];
    int count;
    MPI_Comm_remote_size(children, &count);
    for (int child = 0; child < count; child++) {
        MPI_Recv(place, sizeof place, MPI_CHAR, child, 0, children, MPI_STATUS_IGNORE);
        printf("%s%c", place, child + 1 < count ? ' ' : '\n');
    }
    MPI_Comm_disconnect(&children);
}

static int open_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder)) count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME], *part = argv[1];
    MPI_Comm parent, other, world = MPI_COMM_WORLD;
    MPI_Info info;
    int codes[2] = {0, 0};
    self = argv[0];
    MPI_Init(NULL, NULL);
    MPI_Info_create(&info);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) CHECK(argc == 6 && !strcmp(argv[2], AWKWARD) && !*argv[3]);

    if (!strcmp(part, "parent")) {
        if (argc > 2) MPI_Info_set(info, "host", argv[2]);
        if (world_rank() == 0) MPI_Publish_name("the parents", MPI_INFO_NULL, "at home");
        other = spawn(world, 2, "child", info);
        merge_and_part(&other, 0, spawn_together);
    } else if (!strcmp(part, "child")) {
        MPI_Lookup_name("the parents", MPI_INFO_NULL, port);
        CHECK(!strcmp(port, "at home"));
        merge_and_part(&parent, 1, spawn_together);
        printf("child on %s\n", getenv("FAKE_HOST") ? getenv("FAKE_HOST") : "this host");
    } else if (!strcmp(part, "grandchild")) {
        merge_and_part(&parent, 1, exercise);
    } else if (!strcmp(part, "placer")) {
        /* Two processes wherever there is room, one more, and then one on each host that is named. */
        char *arguments[] = {"placed", AWKWARD, "", ":", "-n", NULL}, **lists[8], *commands[8];
        int ones[8];
        MPI_Info hosts[8];
        for (int i = 0; i < argc - 2; i++) {
            commands[i] = self, lists[i] = arguments, ones[i] = 1;
            MPI_Info_create(&hosts[i]);
            MPI_Info_set(hosts[i], "host", argv[2 + i]);
        }
        for (int count = 2; count > 0; count--) report_places(spawn(world, count, "placed", info));
        MPI_Comm_spawn_multiple(argc - 2, commands, lists, ones, hosts, 0, world, &other, MPI_ERRCODES_IGNORE);
        report_places(other);
    } else if (!strcmp(part, "placed")) {
        int *universe, found;
        MPI_Comm_get_attr(world, MPI_UNIVERSE_SIZE, &universe, &found);
        snprintf(port, sizeof port, "%s/%d", getenv("FAKE_HOST") ? getenv("FAKE_HOST") : "here", found ? *universe : 0);
        MPI_Send(port, sizeof port, MPI_CHAR, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
    } else if (!strcmp(part, "refused")) {
        MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
        REFUSED(MPI_Comm_spawn("absent", NULL, 2, info, 0, world, &other, codes), MPI_ERR_SPAWN, "absent: program not found");
        CHECK(other == MPI_COMM_NULL && (world_rank() || codes[1] == MPI_ERR_SPAWN));
        REFUSED(MPI_Comm_spawn("true", NULL, 2, info, 0, world, &other, codes), MPI_ERR_SPAWN, "without calling MPI_Init");
        REFUSED(MPI_Comm_spawn(self, NULL, 0, info, 0, world, &other, codes), MPI_ERR_SPAWN, "maxprocs is 0");
        REFUSED(MPI_Comm_spawn(self, NULL, 1 << 30, info, 0, world, &other, MPI_ERRCODES_IGNORE), MPI_ERR_SPAWN, "at most");
        REFUSED(MPI_Comm_connect("nonsense", info, 0, world, &other), MPI_ERR_PORT, "not the name");
        MPI_Open_port(info, port);
        MPI_Info_set(info, "timeout", "0.1");
        REFUSED(MPI_Comm_connect(port, info, 0, world, &other), MPI_ERR_PORT, "nobody accepted within 0.1 s");
        MPI_Close_port(port);
        REFUSED(MPI_Comm_accept(port, info, 0, world, &other), MPI_ERR_PORT, "no open port");
    } else if (!strcmp(part, "farm")) {
        for (int round = 0; round < 30; round++) other = spawn(world, 1, "worker", info), MPI_Comm_disconnect(&other);
        CHECK(open_descriptors() < 40);
    } else if (!strcmp(part, "worker")) {
        MPI_Comm_disconnect(&parent);
    } else if (!strcmp(part, "bereaved")) {
        MPI_Barrier(spawn(world, 2, "doomed", info));
    } else if (!strcmp(part, "doomed")) {
        if (world_rank() == 1) raise(SIGKILL);
        MPI_Barrier(parent);
    } else if (!strcmp(part, "dying")) {
        other = spawn(world, 1, "orphan", info);
        if (world_rank()) pause();
        MPI_Recv(codes, 1, MPI_INT, 0, 0, other, MPI_STATUS_IGNORE);
        printf("%d\n", codes[0]), fflush(stdout);
        raise(SIGKILL);
    } else if (!strcmp(part, "orphan")) {
        /* Output that is on its way when the parent dies may be lost, so the parent prints it. */
        MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 0, parent);
        pause();
    } else if (!strcmp(part, "server")) {
        MPI_Open_port(info, port);
        if (world_rank() == 0) printf("%d %s\n", getpid(), port), fflush(stdout);
        for (int client = 0; client < 2; client++) {
            MPI_Comm_accept(port, info, 0, world, &other);
            meet(&other, 0);
        }
    } else {
        if (world_rank() == 0) CHECK(fgets(port, sizeof port, stdin));
        MPI_Comm_connect(port, info, 0, world, &other);
        if (!strcmp(part, "client that dies connected")) raise(SIGKILL);
        meet(&other, 1);
        if (!strcmp(part, "client that dies later")) raise(SIGKILL);
    }
    return MPI_Finalize();
}
