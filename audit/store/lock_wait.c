#include "audit/store/lock_wait.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

enum {
    MAX_SLEEP_US = 2000,
    LOOK_EVERY_US = 200 * 1000,
    ANNOUNCE_US = 1000 * 1000,
    STOPPED_LIMIT_US = 3000 * 1000,
    LIMIT_US = 15000 * 1000,
};

struct lock_holder {
    int pid; /* 0 if unknown, as for a process in another pid namespace */
    char name[32];
    bool stopped;
};

static void read_process(struct lock_holder *holder)
{
    AUTO_FREE char *path = string_format("/proc/%d/stat", holder->pid);
    AUTO_BUFFER struct buffer line = { 0 };
    io_read_file(AT_FDCWD, path, PIPE_BUF, &line);
    const char *start = strchr(buffer_text(&line), '(');
    const char *end = strrchr(buffer_text(&line), ')');
    if (!start || !end || end < start || !end[1])
        return;
    snprintf(holder->name, sizeof holder->name, "%.*s", (int)(end - start - 1), start + 1);
    holder->stopped = end[2] == 'T' || end[2] == 't';
}

/* The process with an exclusive lock on the file, or 0. Asking fcntl would take a descriptor, and
 * closing that would drop SQLite's locks. On btrfs and overlayfs, stat gives another device than
 * /proc/locks, so a match of the inode alone is second best. */
static int find_exclusive(const char *locks, const char *path)
{
    struct stat file;
    if (stat(path, &file) < 0)
        return 0;
    AUTO_FREE char *exact = string_format("%02x:%02x:%ju", major(file.st_dev), minor(file.st_dev),
                                          (uintmax_t)file.st_ino);
    AUTO_FREE char *lines = string_copy(locks);
    int found = 0;
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        char pid[16], place[64];
        if (sscanf(line, "%*s %*s ADVISORY WRITE %15[0-9] %63s", pid, place) != 2)
            continue;
        if (text_equal(place, exact) || (!found && text_ends(place, strrchr(exact, ':'))))
            found = (int)strtol(pid, NULL, 10);
    }
    return found;
}

/* SQLite's locks come first, since whoever has only the folder's may be waiting for those. */
static struct lock_holder find_holder(const char *path)
{
    AUTO_BUFFER struct buffer locks = { 0 };
    io_read_file(AT_FDCWD, "/proc/locks", SIZE_MAX, &locks);
    AUTO_FREE char *shared = string_format("%s-shm", path);
    AUTO_FREE char *folder = path_parent(path);
    const char *files[] = { shared, path, folder };
    struct lock_holder holder = { 0 };
    for (size_t i = 0; i < COUNT_OF(files) && !holder.pid; i++)
        holder.pid = find_exclusive(buffer_text(&locks), files[i]);
    if (holder.pid)
        read_process(&holder);
    return holder;
}

void lock_wait_describe(const char *path, struct error *error)
{
    struct lock_holder holder = find_holder(path);
    if (holder.stopped)
        error_message(error, EBUSY,
                      "the history is locked by process %d (%s), which is stopped; `kill -CONT %d` "
                      "continues it",
                      holder.pid, holder.name, holder.pid);
    else if (holder.pid)
        error_message(error, EBUSY, "the history is locked by process %d (%s)", holder.pid,
                      holder.name);
    else
        error_message(error, EBUSY, "the history %s is locked by another process", path);
}

/* A supervisor blocks these signals, and does not read them until its run has started. */
static bool is_told_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT) ||
           sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT);
}

static bool is_worth_waiting(struct lock_wait *wait, const char *path)
{
    if (wait->limit_ms)
        return wait->waited_us < wait->limit_ms * 1000;
    if (wait->waited_us < wait->next_look_us)
        return true;
    wait->next_look_us = wait->waited_us + LOOK_EVERY_US;
    if (!wait->announced) {
        struct error holder;
        lock_wait_describe(path, &holder);
        notice_print("waiting: %s", holder.message);
        wait->announced = true;
    }
    return !is_told_to_end() &&
           wait->waited_us < (find_holder(path).stopped ? STOPPED_LIMIT_US : LIMIT_US);
}

/* This adds up its sleeps and reads no clock, so time that we spend stopped does not count. */
bool lock_wait_again(struct lock_wait *wait, const char *path, int attempt)
{
    if (attempt == 0)
        *wait = (struct lock_wait){ wait->limit_ms, .next_look_us = ANNOUNCE_US };
    wait->gave_up = !is_worth_waiting(wait, path);
    if (wait->gave_up)
        return false;
    int sleep_us = MIN(100 << MIN(attempt, 8), MAX_SLEEP_US);
    usleep((useconds_t)sleep_us);
    wait->waited_us += sleep_us;
    return true;
}
