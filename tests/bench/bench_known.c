/* What known versions cost in a repository with 100,000 commits and 1,000 tags. */
#include "tests/unit/known_fixture.h"

#include <time.h>

enum { COMMITS = 100000, COMMITS_PER_TAG = 100, COMMITS_PER_VERSION = 1000, ROUNDS = 9 };

static void shell(const char *script)
{
    if (try_shell(script) != 0)
        exit(EXIT_FAILURE);
}

/* Each commit changes one of 10,000 files, and .envrc holds the number of the last that set it. */
static void make_history(void)
{
    FILE *git = popen("git fast-import --quiet", "w");
    for (int i = 0; git && i < COMMITS; i++) {
        fprintf(git,
                "commit refs/heads/main\ncommitter T <t@example.com> %d +0000\ndata 0\n"
                "M 644 inline d%d/f%d\ndata 6\n%06d\n",
                1000000000 + i, i % 50, i / 50 % 200, i);
        if (i % COMMITS_PER_VERSION == 0)
            fprintf(git, "M 644 inline .envrc\ndata 6\n%06d\n", i);
        if (i % COMMITS_PER_TAG == 0)
            fprintf(git, "reset refs/tags/v%06d\nfrom refs/heads/main\n\n", i);
    }
    if (!git || pclose(git) != 0)
        exit(EXIT_FAILURE);
    shell("git pack-refs --all");
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

enum step { GIT, FIRST_CHANGE, TRACKED, CACHED, OLD, MISS, COMMITTED, QUIET_END, END, STEP_COUNT };

static const char *const step_names[STEP_COUNT] = {
    [GIT] = "`git rev-parse --all`, for comparison",
    [FIRST_CHANGE] = "a run's first change",
    [TRACKED] = "loading a path's recent versions",
    [CACHED] = "a loaded version",
    [OLD] = "a version 10,000 commits back",
    [MISS] = "an unknown version",
    [COMMITTED] = "whether a blob is committed",
    [QUIET_END] = "the end of a run that moved no ref",
    [END] = "the end of a run that committed",
};

static double times_ms[STEP_COUNT][ROUNDS];

#define TIME(step, work)                                                                           \
    do {                                                                                           \
        double start_ms = now_ms();                                                                \
        if (!(work))                                                                               \
            fprintf(stderr, "unexpected result: %s\n", step_names[step]);                          \
        times_ms[step][round] = now_ms() - start_ms;                                               \
    } while (0)

static void measure(int round)
{
    struct known_versions *run = start_run();
    TIME(GIT, system("exec git rev-parse --all >/dev/null") == 0);
    TIME(FIRST_CHANGE, known_before_change(run, absolute("file")) == 0);
    TIME(TRACKED, known_is_tracked(run, absolute(".envrc")));
    TIME(CACHED, known_has(run, VERSION(".envrc", "099000")));
    TIME(OLD, known_has(run, VERSION(".envrc", "089000")));
    TIME(MISS, !known_has(run, VERSION(".envrc", "never")));
    TIME(COMMITTED, has_committed(run, ".envrc", "099000"));
    TIME(QUIET_END, (finish_run(run), true));

    run = start_run();
    known_before_change(run, absolute("file"));
    shell("git update-ref HEAD $(git commit-tree -p HEAD -m run HEAD^{tree})");
    TIME(END, (finish_run(run), true));
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void)
{
    fixture_start();
    fixture_new_home();
    atexit(fixture_remove_home);
    make_history();
    for (int round = 0; round < ROUNDS; round++)
        measure(round);
    for (size_t step = 0; step < STEP_COUNT; step++) {
        qsort(times_ms[step], ROUNDS, sizeof(double), compare_times);
        double median_ms = times_ms[step][ROUNDS / 2];
        printf("%-40s %9.3f ms %8.2fx\n", step_names[step], median_ms,
               median_ms / times_ms[GIT][ROUNDS / 2]);
    }
    return 0;
}
