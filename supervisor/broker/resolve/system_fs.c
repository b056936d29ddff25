#include "supervisor/broker/resolve/system_fs.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/sandbox.h"
#include "supervisor/sandbox/system_root.h"
#include "supervisor/system/tree_files.h"

#include <fcntl.h>

enum { MAX_MOUNT_TABLE = 64 << 20 };

/* Spaces in a field are escaped, so the first " - " is the separator. */
static bool is_system_mount(const char *line)
{
    const char *type = strstr(line, " - ");
    const char *source = type ? strchr(type + strlen(" - "), ' ') : NULL;
    return source && text_starts(source, " " SYSTEM_MOUNT_SOURCE " ");
}

int system_fs_open(struct sandbox_fs *fs, struct error *error)
{
    if (!fs->plan->system)
        return 0;
    AUTO_FREE char *path = string_format("/proc/%d/mountinfo", fs->sandbox->init);
    AUTO_BUFFER struct buffer table = { 0 };
    int result = io_read_file(AT_FDCWD, path, MAX_MOUNT_TABLE, &table);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", path);
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
        uint64_t id = strtoull(line, NULL, 10);
        if (is_system_mount(line))
            hash_table_put(&fs->system_mounts, &id, sizeof id, fs);
    }
    return 0;
}

bool system_fs_holds(const struct sandbox_fs *fs, const struct resolved *at)
{
    if (!fs->plan->system || at->anonymous || !plan_in_system(fs->plan, at->path.data))
        return false;
    uint64_t id = mount_id(at->object < 0 ? at->parent : at->object);
    return hash_table_get(&fs->system_mounts, &id, sizeof id);
}

static bool lies_over_host(const struct system_plan *system, const char *path)
{
    for (size_t i = 0; i < system->trees.count; i++)
        if (path_within(path, system->trees.items[i]))
            return true;
    return false;
}

/* An overlay shows a file's own time of birth, but after a copy-up the inode number of the
 * original.
 */
static bool is_in_layer(const char *layer, const char *path, const struct statx *file)
{
    AUTO_FD int fd = tree_files_open(layer, path);
    struct statx info;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &info) < 0 ||
        !S_ISREG(info.stx_mode) || ((info.stx_mask ^ file->stx_mask) & STATX_BTIME))
        return false;
    bool has_birth = info.stx_mask & STATX_BTIME;
    const struct statx_timestamp *one = has_birth ? &info.stx_btime : &info.stx_ctime;
    const struct statx_timestamp *other = has_birth ? &file->stx_btime : &file->stx_ctime;
    return one->tv_sec == other->tv_sec && one->tv_nsec == other->tv_nsec &&
           (info.stx_ino == file->stx_ino || (has_birth && info.stx_size == file->stx_size));
}

/* A run can pin the host's file and then put one of its own at that path. So it is not enough that
 * a layer has the path: it must have that very file. */
bool system_fs_is_own(const struct sandbox_fs *fs, const struct resolved *at)
{
    const struct system_plan *system = fs->plan->system;
    if (!system_fs_holds(fs, at))
        return false;
    /* An overlay copies a file up as it is opened for writing. */
    bool held_to_write = at->held >= 0 && (at->held & (O_WRONLY | O_RDWR));
    if (at->object < 0 || !S_ISREG(at->info.st_mode) || held_to_write ||
        !lies_over_host(system, at->path.data))
        return true;
    /* A layer of gatehouse's hides the host's file at such a path for the whole run. */
    if (layer_files_has(&system->defaults, at->path.data))
        return true;
    struct statx file;
    if (at->info.st_uid != geteuid() ||
        statx(at->object, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file) < 0)
        return false;
    bool found = is_in_layer(system->upper, at->path.data, &file);
    for (size_t i = 0; !found && i < system->layers.count; i++)
        found = is_in_layer(system->layers.items[i], at->path.data, &file);
    return found;
}
