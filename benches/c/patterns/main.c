/* Patterns of communication from real codes, which every MPI runs unchanged.
 *
 *     patterns SECONDS SIZE,... PATTERN...
 *
 * Rank 0 prints the microseconds of a step at each size, in the form of IMB's tables. Data is written and checked as
 * in bench.c, and a wrong value aborts the job. If LINE_FILE names a file on the host of 2 ranks, each time follows
 * those of a cache line before and after it.
 */
#include "collectives.h"
#include "files.h"
#include "messages.h"
#include "objects.h"
#include "one_sided.h"
#include "placement.h"
#include "threads.h"

enum { ANY = 1 << 30 };

static const struct pattern {
    const char *name;
    double (*run)(void);
    long least, greatest;
} PATTERNS[] = {
#define PATTERN(name, least, greatest) {#name, name, least, greatest},
#include "list.h"
};

static void measure(const struct pattern *pattern, long size) {
    count = size / sizeof(double);
    stride = 1;
    int before = time_line();
    double time = pattern->run();
    int after = time_line();
    free(outgoing);
    free(incoming);
    outgoing = incoming = NULL;
    if (rank != 0) return;
    if (turn) printf("# line %d %d\n", before, after);
    if (size > 0) printf("%ld ", size);
    printf("1 %.6g\n", time);
}

static void run(const char *name, char *sizes) {
    const struct pattern *pattern = PATTERNS;
    while (strcmp(pattern->name, name) != 0)
        if (++pattern == PATTERNS + sizeof PATTERNS / sizeof *PATTERNS) fail("no such pattern");
    if (rank == 0) printf("# Benchmarking %s\n%s#repetitions t[usec]\n", name, pattern->greatest ? "#bytes " : "");
    if (!pattern->greatest) measure(pattern, 0);
    for (char *rest = sizes; pattern->greatest && *rest; rest += strspn(rest, ",")) {
        long size = atol(rest);
        rest += strcspn(rest, ",");
        if (pattern->least <= size && size <= pattern->greatest) measure(pattern, size);
    }
}

int main(int argc, char **argv) {
    int wanted = argc > 3 && strncmp(argv[3], "threads_", 8) == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, level;
    MPI_Init_thread(&argc, &argv, wanted, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (level < wanted) fail("this MPI lacks MPI_THREAD_MULTIPLE");
    if (argc < 4 || !((budget = atof(argv[1])) > 0)) fail("usage: patterns SECONDS SIZE,... PATTERN...");
    if (ranks % 2 != 0 || ranks > MOST_RANKS) fail("the patterns need an even number of ranks, up to 64");
    beside[0] = (rank + ranks - 1) % ranks;
    beside[1] = (rank + 1) % ranks;
    share_line(getenv("LINE_FILE"));
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    for (int i = 3; i < argc; i++) {
        /* A launcher that is killed at its deadline may leave ranks behind. */
        alarm(LIFETIME_SECONDS);
        run(argv[i], argv[2]);
    }
    MPI_Finalize();
    return 0;
}
