#include "supervisor/broker/calls/host_temporary.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/sandbox.h"

#include <fcntl.h>
#include <linux/openat2.h>

enum { MAX_RECORDS = 8192, MAX_NAMES_A_COMMAND = 256 };

/* broker->placeholders has each path that was given a placeholder, and under this key each
 * placeholder and folder that was made. The value is the host's path. */
struct placeholder_key {
    uint64_t zero; /* so that it is no path */
    uint64_t device;
    uint64_t inode;
};

static struct placeholder_key key_of(const struct stat *info)
{
    return (struct placeholder_key){ 0, info->st_dev, info->st_ino };
}

/* The caller frees the result. */
static char *recall(struct broker *broker, const void *key, size_t size)
{
    pthread_mutex_lock(&broker->placeholder_lock);
    char *path = string_copy(hash_table_get(&broker->placeholders, key, size));
    pthread_mutex_unlock(&broker->placeholder_lock);
    return path;
}

static char *stands_for(struct broker *broker, const struct stat *info)
{
    struct placeholder_key key = key_of(info);
    return broker->has_placeholders ? recall(broker, &key, sizeof key) : NULL;
}

/* False if there are too many. */
static bool record(struct broker *broker, int fd, const char *path)
{
    struct stat info;
    pthread_mutex_lock(&broker->placeholder_lock);
    bool recorded = broker->placeholders.count < MAX_RECORDS && fstat(fd, &info) == 0;
    if (recorded) {
        struct placeholder_key key = key_of(&info);
        free(hash_table_put(&broker->placeholders, &key, sizeof key, string_copy(path)));
        free(hash_table_put(&broker->placeholders, path, strlen(path), string_copy(path)));
        broker->has_placeholders = true;
    }
    pthread_mutex_unlock(&broker->placeholder_lock);
    return recorded;
}

static void forget(struct broker *broker, const struct stat *info)
{
    struct placeholder_key key = key_of(info);
    pthread_mutex_lock(&broker->placeholder_lock);
    free(hash_table_remove(&broker->placeholders, &key, sizeof key));
    pthread_mutex_unlock(&broker->placeholder_lock);
}

/* /dev/shm is left out: its names are those of shared memory, which programs try in passing. */
static bool is_covered(const struct sandbox_fs *fs, const char *path)
{
    const struct plan *plan = fs->plan;
    if (fs->flat || plan->walled || !plan_temporary_folder(path) || path_within(path, "/dev") ||
        !plan_is_scratch(plan, path))
        return false;
    for (size_t i = 0; i < plan->private_paths.count; i++)
        if (path_within(path, plan->private_paths.items[i]))
            return false;
    return true;
}

/* Pins the host's file, if it is a regular one that no symlink leads to. Gatehouse's own files and
 * those that a `decline` names stay absent. process is NULL where it is not known who will read. */
static int pin_on_host(struct broker *broker, struct process *process, const char *path,
                       struct stat *info)
{
    AUTO_FD int fd = open_limited(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, info) < 0 || !S_ISREG(info->st_mode))
        return -ENOENT;
    AUTO_RULING struct ruling ruling = { 0 };
    struct request read = { KIND_READ, OP_READ, .target = path,
                            .actor.kind = process ? ACTOR_EVERYONE : ACTOR_ANYONE };
    decide_by_rules(broker->deps.decider, process, &read, &ruling);
    const struct rule *rule = ruling.decision.rule;
    return rule && (rule->own || rule->declines) ? -ENOENT : fd_take(&fd);
}

static int pin_in_run(const struct sandbox_fs *fs, const char *path)
{
    return open_limited(fs->sandbox->root, path, O_PATH | O_NOFOLLOW,
                        RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

/* A name is the run's own once the run has removed its placeholder, or has made a folder above it.
 * Tools keep caches under the same names on both sides, and each miss would be a question. */
static bool is_unclaimed(struct broker *broker, const char *path)
{
    AUTO_FREE char *placed = recall(broker, path, strlen(path));
    AUTO_FD int fd = pin_in_run(&broker->fs, path);
    AUTO_FREE char *folder = string_copy(path);
    if (placed || fd != -ENOENT)
        return false;
    while (fd == -ENOENT) {
        *strrchr(folder, '/') = '\0';
        if (text_equal(folder, plan_temporary_folder(path)))
            return true;
        fd = pin_in_run(&broker->fs, folder);
    }
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISDIR(info.st_mode))
        return false;
    AUTO_FREE char *made = stands_for(broker, &info);
    return made || plan_pins(broker->fs.plan, folder);
}

/* Opens a folder in the run's own temporary one, making what is missing of it. */
static int make_folder(struct broker *broker, const char *path)
{
    AUTO_FD int fd = pin_in_run(&broker->fs, path);
    if (fd == -ENOENT && is_covered(&broker->fs, path)) {
        AUTO_FREE char *above = path_parent(path);
        AUTO_FD int parent = make_folder(broker, above);
        if (parent < 0 || mkdirat(parent, path_name(path), S_IRWXU) < 0)
            return -ENOENT;
        fd = open_limited(parent, path_name(path), O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
        record(broker, fd, path);
    }
    return fd >= 0 && sandbox_fs_is_scratch(&broker->fs, path, fd, false) ? fd_take(&fd) : -ENOENT;
}

static int place(struct broker *broker, struct call *call, const char *text, size_t length)
{
    AUTO_FREE char *given = memory_copy(text, length);
    AUTO_FREE char *path = path_clean("/", given);
    struct stat info;
    AUTO_FD int host = is_covered(&broker->fs, path)
                           ? pin_on_host(broker, call ? call->process : NULL, path, &info)
                           : -1;
    if (host < 0 || !is_unclaimed(broker, path) || (call && file_adopt_umask(call) < 0))
        return -ENOENT;
    AUTO_FREE char *above = path_parent(path);
    AUTO_FD int folder = make_folder(broker, above);
    /* It gets its name last, so that nobody opens it and reads zeros. */
    AUTO_FD int fd = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, (info.st_mode & DEFFILEMODE) | S_IRUSR | S_IWUSR) < 0 ||
        ftruncate(fd, info.st_size) < 0 ||
        futimens(fd, (struct timespec[]){ info.st_atim, info.st_mtim }) < 0)
        return -errno;
    if (!record(broker, fd, path))
        return -ENOSPC;
    return result_of(
        linkat(AT_FDCWD, fd_path(fd).text, folder, path_name(path), AT_SYMLINK_FOLLOW));
}

/* The argument may be a script or a prompt, so the path may end at a quote, or at a space. */
static void place_from(struct broker *broker, struct call *call, const char *start)
{
    size_t quoted = strcspn(start, "\"'`\n");
    size_t word = strcspn(start, "\"'`\n \t;&|<>()");
    while (strchr(".,:?!", start[word - 1]))
        word--;
    bool placed = quoted < PATH_MAX && place(broker, call, start, quoted) == 0;
    if (!placed && word < quoted && word < PATH_MAX)
        place(broker, call, start, word);
}

static void place_all(struct broker *broker, struct call *call, const char *text, size_t *left)
{
    size_t var = strlen("/var");
    for (const char *at = text; *left && (at = strstr(at, "/tmp/")); at++, --*left)
        place_from(broker, call, at >= text + var && text_starts(at - var, "/var") ? at - var : at);
}

void host_temporary_place(struct call *call, const struct string_list *argv)
{
    size_t left = call->broker->fs.flat ? 0 : MAX_NAMES_A_COMMAND;
    for (size_t i = 1; i < argv->count; i++)
        place_all(call->broker, call, argv->items[i], &left);
}

void host_temporary_place_typed(const char *text, void *data)
{
    struct broker *broker = data;
    size_t left = broker->fs.flat ? 0 : MAX_NAMES_A_COMMAND;
    place_all(broker, NULL, text, &left);
}

/* The host path that an open may mean, or NULL. The caller frees it. */
static char *path_meant(struct broker *broker, const struct call_file *file, int resolved)
{
    const struct resolved *at = &file->at;
    if (resolved == 0 && at->object >= 0)
        return S_ISREG(at->info.st_mode) ? stands_for(broker, &at->info) : NULL;
    if (resolved == 0)
        return at->slash ? NULL : string_copy(at->path.data);
    /* A folder on the way is missing, so the walk has not named the file. */
    return resolved == -ENOENT && file->lookup.path[0] == '/' && !file->lookup.limits
               ? path_clean("/", file->lookup.path)
               : NULL;
}

int host_temporary_find(struct call *call, struct call_file *file, int resolved)
{
    struct broker *broker = call->broker;
    struct resolved *at = &file->at;
    AUTO_FREE char *path = path_meant(broker, file, resolved);
    if (!path || !is_covered(&broker->fs, path))
        return resolved;
    bool has_placeholder = resolved == 0 && at->object >= 0;
    struct stat info;
    AUTO_FD int host = pin_on_host(broker, call->process, path, &info);
    if (host < 0 || (!has_placeholder && !is_unclaimed(broker, path)))
        return -ENOENT;
    int placeholder = has_placeholder ? fd_take(&at->object) : -1;
    resolved_release(at);
    at->object = fd_take(&host);
    at->replacement = placeholder;
    at->info = info;
    at->foreign = true;
    buffer_add_text(&at->path, path);
    return 0;
}

int host_temporary_give_way(struct call *call, const struct resolved *at, bool exclusive)
{
    bool is_file = at->object >= 0 && S_ISREG(at->info.st_mode);
    AUTO_FREE char *path = is_file ? stands_for(call->broker, &at->info) : NULL;
    if (!path)
        return 0;
    if (exclusive)
        return result_of(unlinkat(at->parent, at->name, 0)) ?: CALL_AGAIN;
    int result = result_of(truncate(fd_path(at->object).text, 0));
    if (result == 0)
        forget(call->broker, &at->info);
    return result;
}
