/* MPI_T on 2 ranks: a wait mode that is written takes effect, and the counters show it. */
#include "asleep.h"

static MPI_T_cvar_handle control(const char *name) {
    int index, count;
    MPI_T_cvar_handle handle;
    CHECK(!MPI_T_cvar_get_index(name, &index) && !MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

/* Rank 0 waits for a message that rank 1 sends once rank 0 `sleeps`, or else a while after hearing from it. */
static void wait_a_while(int sleeps) {
    int other = 1 - world_rank(), first = process_of(0);
    if (other) MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
    MPI_Recv(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!other) sleeps ? await_sleep(first) : (void)usleep(10000), MPI_Send(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD);
}

int main(void) {
    int provided, index, count;
    char text[1024];
    unsigned long long sleeps = 0, later;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle meter;
    CHECK(MPI_T_cvar_get_num(&count) == MPI_T_ERR_NOT_INITIALIZED);
    CHECK(!MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    MPI_T_cvar_handle wait = control("LULL_WAIT"), eager = control("LULL_EAGER_LIMIT");
    CHECK(!MPI_T_cvar_write(wait, "yield") && MPI_T_cvar_write(wait, "nap") == MPI_T_ERR_INVALID);
    MPI_T_cvar_handle progress = control("LULL_PROGRESS");
    CHECK(!MPI_T_cvar_write(progress, "calls") && MPI_T_cvar_write(progress, "on") == MPI_T_ERR_INVALID);
    CHECK(!MPI_T_cvar_read(eager, text) && !strcmp(text, "3K"));
    CHECK(MPI_T_cvar_write(eager, "1K") == MPI_T_ERR_CVAR_SET_NEVER);
    CHECK(MPI_T_cvar_get_index("nothing", &index) == MPI_T_ERR_INVALID_NAME);
    CHECK(MPI_T_cvar_get_num(NULL) == MPI_T_ERR_INVALID);

    MPI_Init(NULL, NULL);
    CHECK(!MPI_T_cvar_read(wait, text) && !strcmp(text, "yield"));
    CHECK(!MPI_T_cvar_read(progress, text) && !strcmp(text, "calls"));
    CHECK(!MPI_T_pvar_get_index("lull_sleeps", MPI_T_PVAR_CLASS_COUNTER, &index));
    CHECK(!MPI_T_pvar_session_create(&session) && !MPI_T_pvar_handle_alloc(session, index, NULL, &meter, &count));
    CHECK(!MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    wait_a_while(0);
    CHECK(!MPI_T_pvar_read(session, meter, &sleeps) && sleeps == 0);
    CHECK(!MPI_T_cvar_write(wait, "block"));
    wait_a_while(1);
    CHECK(!MPI_T_pvar_stop(session, meter) && !MPI_T_pvar_read(session, meter, &sleeps));
    CHECK(sleeps > 0 || world_rank() == 1);
    wait_a_while(1);
    CHECK(!MPI_T_pvar_readreset(session, meter, &later) && later == sleeps);
    CHECK(!MPI_T_pvar_read(session, meter, &later) && later == 0);
    MPI_Finalize();

    MPI_T_pvar_session freed = session;
    CHECK(!MPI_T_pvar_session_free(&session) && session == MPI_T_PVAR_SESSION_NULL);
    CHECK(MPI_T_pvar_read(freed, meter, &later) == MPI_T_ERR_INVALID_SESSION);
    return MPI_T_finalize();
}
