/* At 2 ranks: lull's own functions, found as a program built for MPICH would find them, and threads that wait asleep. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

enum { THREADS = 4 };

static void *receive(void *tag) {
    int got;
    MPI_Recv(&got, 1, MPI_INT, 0, (int)(long)tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK(got == (long)tag);
    return NULL;
}

int main(void) {
    int (*set_mode)(const char *) = dlsym(RTLD_DEFAULT, "MPIX_Lull_set_wait_mode");
    int (*get_mode)(const char **) = dlsym(RTLD_DEFAULT, "MPIX_Lull_get_wait_mode");
    int (*get_counter)(const char *, MPI_Count *) = dlsym(RTLD_DEFAULT, "MPIX_Lull_get_counter");
    int (*set_progress)(const char *) = dlsym(RTLD_DEFAULT, "MPIX_Lull_set_progress_mode");
    int (*get_progress)(const char **) = dlsym(RTLD_DEFAULT, "MPIX_Lull_get_progress_mode");
    int provided;
    const char *mode, *stages;
    MPI_Count before, after;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE && set_mode && get_mode && get_counter);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    REFUSED(set_mode("spin"), MPI_ERR_ARG, "adaptive");
    REFUSED(get_counter("dreams", &before), MPI_ERR_ARG, "sleeps");
    REFUSED(set_mode("poll:5+block"), MPI_ERR_ARG, "poll:20us+yield:1ms+block");
    REFUSED(set_progress("thread"), MPI_ERR_ARG, "auto or calls");
    CHECK(!set_progress("calls") && !get_progress(&mode) && !strcmp(mode, "calls") && !set_progress("auto"));
    CHECK(!get_counter("thread_wakeups", &before) && !get_counter("thread_time_ns", &before));
    CHECK(!set_mode("poll:5us+nap:0.1ms") && !get_mode(&stages));
    CHECK(!set_mode("block") && !get_mode(&mode) && !strcmp(mode, "block"));
    CHECK(!strcmp(stages, "poll:5us+nap:100us"));
    set_mode("adaptive");

    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) {
        sleep(1);
        for (int tag = 0; tag < THREADS; tag++) MPI_Send(&tag, 1, MPI_INT, 1, tag, MPI_COMM_WORLD);
    } else {
        pthread_t threads[THREADS];
        clock_t start = clock();
        get_counter("sleeps", &before);
        for (long tag = 0; tag < THREADS; tag++) pthread_create(&threads[tag], NULL, receive, (void *)tag);
        for (int tag = 0; tag < THREADS; tag++) pthread_join(threads[tag], NULL);
        get_counter("sleeps", &after);
        CHECK(after > before && clock() - start < CLOCKS_PER_SEC / 5);
    }
    return MPI_Finalize();
}
