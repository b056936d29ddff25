#include "supervisor/limit/cgroup.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/process/proc_scan.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define NAME_START "gatehouse-run-"

enum { MAX_FILE = 65536, CPU_PERIOD_US = 100000, MIN_CPU_QUOTA_US = 1000 };

static const struct {
    const char *name;
    const char *setting;
    const char *events;
    const char *counter;
} controllers[] = {
    [LIMIT_MEMORY] = { "memory", "memory.max", "memory.events", "oom_kill" },
    [LIMIT_PROCESSES] = { "pids", "pids.max", "pids.events", "max" },
    [LIMIT_CPU] = { "cpu", "cpu.max", "cpu.stat", "nr_throttled" },
};

/* Copied to a sibling cgroup, which would otherwise escape the limits on gatehouse's own. */
static const char *const inherited[] = { "memory.max", "memory.high", "pids.max", "cpu.max" };

static void read_words(const char *folder, const char *name, struct string_list *words)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUFFER struct buffer text = { 0 };
    io_read_file(AT_FDCWD, path, MAX_FILE, &text);
    char *rest = text.data;
    for (const char *word; (word = strsep(&rest, " \n"));)
        if (*word)
            string_list_add(words, word);
}

static int write_text(const char *folder, const char *name, const char *text, struct error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    int result = io_write_file(AT_FDCWD, path, text, strlen(text), S_IRUSR | S_IWUSR);
    return result < 0 ? error_errno(error, result, "cannot write %s to %s", text, path) : 0;
}

char *cgroup_own_folder(void)
{
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_byte(&text, '\n');
    io_read_file(AT_FDCWD, "/proc/self/cgroup", MAX_FILE, &text);
    const char *line = strstr(text.data, "\n0::/");
    if (!line)
        return NULL;
    line += strlen("\n0::/");
    AUTO_FREE char *relative = memory_copy(line, strcspn(line, "\n"));
    return path_clean("/sys/fs/cgroup", relative);
}

/* Root owns every cgroup, so for root only the service manager's mark counts. */
static bool is_delegated(const char *folder)
{
    AUTO_FREE char *members = path_join(folder, "cgroup.procs");
    struct stat info;
    if (stat(members, &info) < 0 || info.st_uid != geteuid() || access(folder, W_OK) < 0)
        return false;
    return geteuid() != 0 || getxattr(folder, "user.delegate", NULL, 0) > 0 ||
           getxattr(folder, "trusted.delegate", NULL, 0) > 0;
}

/* This process, its descendants, and the gatehouse that started it to show its terminal. */
static bool is_ours(const char *pid_text)
{
    int64_t pid;
    struct proc_stat process, self;
    if (!number_parse(pid_text, 1, INT32_MAX, &pid) || !proc_stat_read(getpid(), &self))
        return false;
    if (pid == self.parent)
        return proc_stat_read(self.parent, &process) && text_equal(process.name, self.name);
    while (pid != self.pid && proc_stat_read((pid_t)pid, &process))
        pid = process.parent;
    return pid == self.pid;
}

static bool has_only_ours(const char *folder)
{
    AUTO_STRINGS struct string_list members = { 0 };
    read_words(folder, "cgroup.procs", &members);
    for (size_t i = 0; i < members.count; i++)
        if (!is_ours(members.items[i]))
            return false;
    return true;
}

/* A cgroup with processes cannot give controllers to children. So the run's goes below gatehouse's
 * own where gatehouse is alone there and can move to a leaf, and otherwise beside it. */
void cgroup_plan(struct cgroup *cgroup, const char *own, const int64_t *limits)
{
    *cgroup = (struct cgroup){ .own = string_copy(own) };
    if (!own)
        return;
    AUTO_FREE char *parent = path_parent(own);
    if (is_delegated(own) && has_only_ours(own))
        cgroup->parent_path = string_copy(own);
    else if (is_delegated(parent))
        cgroup->parent_path = TAKE(parent);
    else
        return;
    AUTO_STRINGS struct string_list available = { 0 };
    read_words(cgroup->parent_path, "cgroup.controllers", &available);
    bool useful = false;
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        cgroup->enforces[i] = limits[i] && string_list_contains(&available, controllers[i].name);
        useful |= cgroup->enforces[i];
    }
    if (!useful)
        free(TAKE(cgroup->parent_path));
}

static int make_folder(const char *path, struct error *error)
{
    int result = io_make_folders(path, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    return result < 0 ? error_errno(error, result, "cannot make the cgroup %s", path) : 0;
}

static int move_to_leaf(const struct cgroup *cgroup, struct error *error)
{
    AUTO_FREE char *leaf = path_join(cgroup->own, "gatehouse-supervisor");
    AUTO_STRINGS struct string_list members = { 0 };
    read_words(cgroup->own, "cgroup.procs", &members);
    int result = make_folder(leaf, error);
    for (size_t i = 0; i < members.count && (result == 0 || result == -ESRCH); i++)
        result = write_text(leaf, "cgroup.procs", members.items[i], error);
    return result == -ESRCH ? 0 : result;
}

/* Removes the cgroups of supervisors that were killed. The kernel removes none that has a
 * process. */
static void remove_abandoned(const char *parent_path)
{
    AUTO_DIR DIR *folder = opendir(parent_path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t pid;
        if (text_starts(entry->d_name, NAME_START) &&
            number_parse(entry->d_name + strlen(NAME_START), 1, INT32_MAX, &pid) &&
            kill((pid_t)pid, 0) < 0 && errno == ESRCH)
            unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
    }
}

static int enable_controllers(const struct cgroup *cgroup, struct error *error)
{
    AUTO_BUFFER struct buffer wanted = { 0 };
    for (size_t i = 0; i < COUNT_OF(controllers); i++)
        if (cgroup->enforces[i])
            buffer_add_format(&wanted, "%s+%s", wanted.length ? " " : "", controllers[i].name);
    return write_text(cgroup->parent_path, "cgroup.subtree_control", buffer_text(&wanted), error);
}

static int inherit(const struct cgroup *cgroup, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(inherited) && result == 0; i++) {
        AUTO_STRINGS struct string_list value = { 0 };
        read_words(cgroup->own, inherited[i], &value);
        AUTO_FREE char *text = shell_join(&value);
        if (value.count && !text_starts(text, "max"))
            result = write_text(cgroup->path, inherited[i], text, error);
    }
    return result;
}

/* Whether the cgroup has a lower value already, in the limit's own unit. */
static bool is_stricter(const struct cgroup *cgroup, enum limit limit, int64_t wanted)
{
    AUTO_STRINGS struct string_list now = { 0 };
    int64_t value, period_us;
    read_words(cgroup->path, controllers[limit].setting, &now);
    if (!now.count || !number_parse(now.items[0], 0, INT64_MAX / 1000, &value))
        return false;
    if (now.count > 1 && number_parse(now.items[1], 1, INT64_MAX, &period_us))
        value = value * 1000 / period_us;
    return value < wanted;
}

static int set_limit(const struct cgroup *cgroup, enum limit limit, int64_t value,
                     struct error *error)
{
    /* Otherwise a hog fills the swap first. Without swap accounting there is no such file. */
    if (limit == LIMIT_MEMORY)
        write_text(cgroup->path, "memory.swap.max", "0", error);
    if (is_stricter(cgroup, limit, value))
        return 0;
    int period_us = value * CPU_PERIOD_US / 1000 < MIN_CPU_QUOTA_US ? 1000000 : CPU_PERIOD_US;
    AUTO_FREE char *text =
        limit == LIMIT_CPU ? string_format("%" PRId64 " %d", value * period_us / 1000, period_us)
                           : string_format("%" PRId64, value);
    return write_text(cgroup->path, controllers[limit].setting, text, error);
}

int cgroup_enter(struct cgroup *cgroup, const int64_t *limits, pid_t pid, struct error *error)
{
    bool below = text_equal(cgroup->parent_path, cgroup->own);
    remove_abandoned(cgroup->parent_path);
    cgroup->path = string_format("%s/" NAME_START "%d", cgroup->parent_path, getpid());
    int result = below ? move_to_leaf(cgroup, error) : 0;
    if (result == 0)
        result = enable_controllers(cgroup, error);
    if (result == 0)
        result = make_folder(cgroup->path, error);
    if (result == 0 && !below)
        result = inherit(cgroup, error);
    for (enum limit limit = 0; limit < COUNT_OF(controllers) && result == 0; limit++)
        if (cgroup->enforces[limit])
            result = set_limit(cgroup, limit, limits[limit], error);
    return result < 0 ? result : cgroup_add(cgroup, pid, error);
}

int cgroup_add(const struct cgroup *cgroup, pid_t pid, struct error *error)
{
    AUTO_FREE char *member = string_format("%d", pid);
    return write_text(cgroup->path, "cgroup.procs", member, error);
}

int64_t cgroup_times_reached(const struct cgroup *cgroup, enum limit limit)
{
    AUTO_STRINGS struct string_list counters = { 0 };
    int64_t times = 0;
    read_words(cgroup->path, controllers[limit].events, &counters);
    for (size_t i = 0; i + 1 < counters.count; i += 2)
        if (text_equal(counters.items[i], controllers[limit].counter))
            number_parse(counters.items[i + 1], 0, INT64_MAX, &times);
    return times;
}

void cgroup_release(struct cgroup *cgroup)
{
    if (cgroup->path)
        rmdir(cgroup->path);
    free(cgroup->own);
    free(cgroup->parent_path);
    free(cgroup->path);
    *cgroup = (struct cgroup){ 0 };
}
