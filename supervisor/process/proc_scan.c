#include "supervisor/process/proc_scan.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_USER_TIME = 14,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
    STAT_RESIDENT = 24,
};

enum { MAX_CHILDREN_TEXT = 64 << 20 };

static bool parse_stat(char *text, struct proc_stat *process)
{
    /* The name may hold anything, brackets too. */
    const char *name = strchr(text, '(');
    char *at = strrchr(text, ')');
    if (!name || !at || strlen(at) < sizeof ") S")
        return false;
    snprintf(process->name, sizeof process->name, "%.*s", (int)(at - name - 1), name + 1);
    process->state = at[2];
    at += 3;
    uint64_t fields[STAT_RESIDENT + 1], ticks = 0;
    for (int i = STAT_PARENT; i <= STAT_RESIDENT; i++)
        fields[i] = strtoull(at, &at, 10);
    for (int i = STAT_USER_TIME; i <= STAT_REAPED_SYSTEM_TIME; i++)
        ticks += fields[i];
    process->parent = (pid_t)fields[STAT_PARENT];
    process->threads = (unsigned)fields[STAT_THREADS];
    process->started = fields[STAT_STARTED];
    process->cpu_ms = ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    process->memory = fields[STAT_RESIDENT] * (uint64_t)getpagesize();
    return true;
}

bool proc_stat_read(pid_t pid, struct proc_stat *process)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    AUTO_FD int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (got <= 0)
        return false;
    text[got] = '\0';
    *process = (struct proc_stat){ .pid = pid };
    return parse_stat(text, process);
}

static size_t list_ids(const char *path, pid_t **ids)
{
    struct buffer found = { 0 };
    AUTO_DIR DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t id;
        if (number_parse(entry->d_name, 1, INT_MAX, &id))
            buffer_add(&found, &(pid_t){ (pid_t)id }, sizeof(pid_t));
    }
    *ids = (pid_t *)found.data;
    return found.length / sizeof(pid_t);
}

size_t proc_scan_threads(pid_t pid, pid_t **threads)
{
    AUTO_FREE char *path = string_format("/proc/%d/task", pid);
    return list_ids(path, threads);
}

void proc_scan_add(struct proc_scan *scan, const struct proc_stat *process)
{
    /* The room doubles whenever the count reaches a power of two. */
    if ((scan->count & (scan->count - 1)) == 0)
        scan->items = memory_resize(scan->items, scan->count * 2 + 1, sizeof *process);
    scan->items[scan->count++] = *process;
}

static void add_listed_children(pid_t parent, struct proc_scan *scan)
{
    AUTO_FREE pid_t *threads = NULL;
    size_t count = proc_scan_threads(parent, &threads);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = string_format("/proc/%d/task/%d/children", parent, threads[i]);
        AUTO_BUFFER struct buffer list = { 0 };
        if (io_read_file(AT_FDCWD, path, MAX_CHILDREN_TEXT, &list) < 0 || !list.length)
            continue;
        char *at = list.data;
        for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10)) > 0;) {
            struct proc_stat child;
            if (proc_stat_read(pid, &child) && child.parent == parent)
                proc_scan_add(scan, &child);
        }
    }
}

static void take_by_lists(pid_t ancestor, struct proc_scan *scan)
{
    add_listed_children(ancestor, scan);
    for (size_t i = 0; i < scan->count; i++)
        add_listed_children(scan->items[i].pid, scan);
}

static void move_children(pid_t parent, struct proc_scan *from, struct proc_scan *to)
{
    size_t kept = 0;
    for (size_t i = 0; i < from->count; i++) {
        if (from->items[i].parent == parent)
            proc_scan_add(to, &from->items[i]);
        else
            from->items[kept++] = from->items[i];
    }
    from->count = kept;
}

static void take_by_scan(pid_t ancestor, struct proc_scan *scan)
{
    AUTO_FREE pid_t *pids = NULL;
    AUTO_PROC_SCAN struct proc_scan others = { 0 };
    size_t count = list_ids("/proc", &pids);
    for (size_t i = 0; i < count; i++) {
        struct proc_stat process;
        if (proc_stat_read(pids[i], &process))
            proc_scan_add(&others, &process);
    }
    move_children(ancestor, &others, scan);
    for (size_t i = 0; i < scan->count; i++)
        move_children(scan->items[i].pid, &others, scan);
}

void proc_scan_descendants(pid_t ancestor, struct proc_scan *scan)
{
    *scan = (struct proc_scan){ 0 };
    /* With the lists, which are a kernel option, the cost follows the run and not the machine. */
    if (access("/proc/thread-self/children", R_OK) == 0)
        take_by_lists(ancestor, scan);
    else
        take_by_scan(ancestor, scan);
}

void proc_scan_release(struct proc_scan *scan)
{
    free(scan->items);
    *scan = (struct proc_scan){ 0 };
}

bool proc_scan_signal(const struct proc_stat *process, int signal)
{
    struct proc_stat now;
    AUTO_FD int pinned = pidfd_open(process->pid, 0);
    return pinned >= 0 && proc_stat_read(process->pid, &now) && now.started == process->started &&
           pidfd_send_signal(pinned, signal, NULL, 0) == 0;
}

struct proc_totals proc_scan_total(pid_t ancestor, const struct proc_scan *scan)
{
    struct proc_stat top;
    struct proc_totals totals = { .cpu_ms = proc_stat_read(ancestor, &top) ? top.cpu_ms : 0 };
    for (size_t i = 0; i < scan->count; i++) {
        const struct proc_stat *process = &scan->items[i];
        totals.processes += process->state != 'Z' || process->threads > 1;
        totals.threads += process->threads;
        totals.cpu_ms += process->cpu_ms;
        totals.memory += process->memory;
    }
    return totals;
}
