#include "supervisor/process/survey.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

/* The fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    STAT_PARENT = 4,
    STAT_USER_TIME = 14,
    STAT_REAPED_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_STARTED = 22,
    STAT_RESIDENT = 24,
};

enum { MOST_CHILDREN_TEXT = 64 << 20 };

static bool parse_stat(char *text, struct surveyed *process)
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

bool survey_one(pid_t pid, struct surveyed *process)
{
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    AUTO_FD int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (got <= 0)
        return false;
    text[got] = '\0';
    *process = (struct surveyed){ .pid = pid };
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

size_t survey_threads(pid_t pid, pid_t **threads)
{
    AUTO_FREE char *path = string_format("/proc/%d/task", pid);
    return list_ids(path, threads);
}

void survey_add(struct survey *survey, const struct surveyed *process)
{
    /* The room doubles whenever the count reaches a power of two. */
    if ((survey->count & (survey->count - 1)) == 0)
        survey->items = memory_resize(survey->items, survey->count * 2 + 1, sizeof *process);
    survey->items[survey->count++] = *process;
}

static void add_listed_children(pid_t parent, struct survey *survey)
{
    AUTO_FREE pid_t *threads = NULL;
    size_t count = survey_threads(parent, &threads);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = string_format("/proc/%d/task/%d/children", parent, threads[i]);
        AUTO_BUFFER struct buffer list = { 0 };
        if (io_read_file(AT_FDCWD, path, MOST_CHILDREN_TEXT, &list) < 0 || !list.length)
            continue;
        char *at = list.data;
        for (pid_t pid; (pid = (pid_t)strtol(at, &at, 10)) > 0;) {
            struct surveyed child;
            if (survey_one(pid, &child) && child.parent == parent)
                survey_add(survey, &child);
        }
    }
}

static void take_by_lists(pid_t ancestor, struct survey *survey)
{
    add_listed_children(ancestor, survey);
    for (size_t i = 0; i < survey->count; i++)
        add_listed_children(survey->items[i].pid, survey);
}

static void move_children(pid_t parent, struct survey *from, struct survey *to)
{
    size_t kept = 0;
    for (size_t i = 0; i < from->count; i++) {
        if (from->items[i].parent == parent)
            survey_add(to, &from->items[i]);
        else
            from->items[kept++] = from->items[i];
    }
    from->count = kept;
}

static void take_by_scan(pid_t ancestor, struct survey *survey)
{
    AUTO_FREE pid_t *pids = NULL;
    AUTO_SURVEY struct survey others = { 0 };
    size_t count = list_ids("/proc", &pids);
    for (size_t i = 0; i < count; i++) {
        struct surveyed process;
        if (survey_one(pids[i], &process))
            survey_add(&others, &process);
    }
    move_children(ancestor, &others, survey);
    for (size_t i = 0; i < survey->count; i++)
        move_children(survey->items[i].pid, &others, survey);
}

void survey_take(pid_t ancestor, struct survey *survey)
{
    *survey = (struct survey){ 0 };
    /* With the lists, which are a kernel option, the cost follows the run and not the machine. */
    if (access("/proc/thread-self/children", R_OK) == 0)
        take_by_lists(ancestor, survey);
    else
        take_by_scan(ancestor, survey);
}

void survey_release(struct survey *survey)
{
    free(survey->items);
    *survey = (struct survey){ 0 };
}

bool survey_signal(const struct surveyed *process, int signal)
{
    struct surveyed now;
    AUTO_FD int pinned = (int)syscall(SYS_pidfd_open, process->pid, 0);
    return pinned >= 0 && survey_one(process->pid, &now) && now.started == process->started &&
           syscall(SYS_pidfd_send_signal, pinned, signal, NULL, 0) == 0;
}

struct survey_totals survey_total(pid_t ancestor, const struct survey *survey)
{
    struct surveyed top;
    struct survey_totals totals = { .cpu_ms = survey_one(ancestor, &top) ? top.cpu_ms : 0 };
    for (size_t i = 0; i < survey->count; i++) {
        const struct surveyed *process = &survey->items[i];
        totals.processes += process->state != 'Z' || process->threads > 1;
        totals.threads += process->threads;
        totals.cpu_ms += process->cpu_ms;
        totals.memory += process->memory;
    }
    return totals;
}
