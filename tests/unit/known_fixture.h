/* known_fixture.h - a throwaway home with a project in it, and known_versions that stand for runs
 * there. For test_known.c and bench_known.c. */
#pragma once

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/known/known_versions.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

static struct {
    uv_loop_t loop;
    struct notices notices;
    struct launcher *launcher;
    atomic_int notice_count;
    char *home;
    struct buffer runs; /* which are never freed */
} fixture;

static inline void count_notice(const char *op, const char *text, void *data)
{
    fprintf(stderr, "notice: %s\n", text);
    fixture.notice_count++;
}

static inline void *run_loop(void *data)
{
    for (;;)
        uv_run(&fixture.loop, UV_RUN_DEFAULT);
    return NULL;
}

/* First of all, since it forks. */
static inline void fixture_start(void)
{
    struct error error;
    pthread_t thread;
    fixture.notices = (struct notices){ &fixture.loop, count_notice, NULL };
    uv_loop_init(&fixture.loop);
    loop_post_init(&fixture.loop);
    if (launcher_start(&fixture.notices, &fixture.launcher, &error) < 0 ||
        pthread_create(&thread, NULL, run_loop, NULL) != 0)
        abort();
}

/* In the current directory. `commit FILE TEXT` commits that content. */
static inline int try_shell(const char *script)
{
    AUTO_FREE char *command = string_format(
        "set -e; commit() { mkdir -p \"$(dirname $1)\"; printf %%s \"$2\" >$1; git add -f $1; "
        "git commit -qm \"$2\"; }; loose() { git rev-parse $1 | sed 's|..|.git/objects/&/|'; }; %s",
        script);
    return system(command);
}

static inline void fixture_remove_home(void)
{
    if (fixture.home)
        io_remove_tree(AT_FDCWD, fixture.home);
    free(TAKE(fixture.home));
}

/* Leaves the current directory in ~/project, an empty repository. */
static inline void fixture_new_home(void)
{
    char name[] = "/var/tmp/gatehouse-known.XXXXXX";
    fixture_remove_home();
    if (!mkdtemp(name))
        abort();
    fixture.home = io_real_path(name);
    setenv("HOME", fixture.home, 1);
    unsetenv("XDG_STATE_HOME");
    unsetenv("XDG_CONFIG_HOME");
    if (chdir(name) < 0 ||
        try_shell("mkdir -p .local/state/gatehouse; git init -q -b main --template= project; "
                  "printf '[user]\\nname = Test\\nemail = test@example.com\\n' >.gitconfig") != 0 ||
        chdir("project") < 0)
        abort();
    fixture.notice_count = 0;
}

/* A run may read all of home but ~/private, and write there what has no dot in its path. */
static inline bool fixture_allows(enum kind kind, const char *path, void *data)
{
    if (!path_within(path, fixture.home))
        return kind == KIND_READ;
    const char *rest = path + strlen(fixture.home);
    return !text_starts(rest, "/private") && (kind == KIND_READ || !strchr(rest, '.'));
}

/* In the current directory. It has changed nothing yet. */
static inline struct known_versions *start_run(void)
{
    struct project *project = memory_new(sizeof *project);
    struct error error;
    if (project_find(NULL, project, &error) < 0)
        abort();
    struct known_deps deps = { fixture.launcher, &fixture.notices, project, fixture_allows, NULL };
    struct known_versions *run = known_versions_new(&deps);
    buffer_add(&fixture.runs, &run, sizeof run);
    return run;
}

static inline void post_semaphore(void *semaphore)
{
    sem_post(semaphore);
}

static inline void finish_run(struct known_versions *run)
{
    sem_t finished;
    sem_init(&finished, 0, 0);
    known_finish(run, post_semaphore, &finished);
    sem_wait(&finished);
}

/* Valid until the next call. */
static inline const char *absolute(const char *name)
{
    static char *path;
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    free(path);
    return path = path_clean(cwd, name);
}

#define TEXT(text) (&(struct buffer){ (char *)(text), strlen(text), 0 })
#define VERSION(name, text, ...)                                                                   \
    (&(struct known_version){ .path = absolute(name), .content = TEXT(text), __VA_ARGS__ })

static inline bool has_committed(struct known_versions *run, const char *name, const char *text)
{
    AUTO_FD int file = memfd_create("content", MFD_CLOEXEC);
    return io_write_all(file, text, strlen(text)) == 0 &&
           known_is_committed(run, absolute(name), file, false);
}
