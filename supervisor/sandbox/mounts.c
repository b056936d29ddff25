#include "supervisor/sandbox/mounts.h"

#include "audit/undo/trial_originals.h"
#include "share/base/embedded.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/mount_calls.h"
#include "share/base/path.h"
#include "supervisor/sandbox/overlay.h"
#include "supervisor/sandbox/system_root.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { PLAIN = MS_NOSUID | MS_NODEV };

/* A host tree, taken before anything covers it. */
struct bind_source {
    const char *path;
    int tree;
};

static int mount_new(const char *type, const char *path, unsigned long flags, const char *options,
                     struct error *error)
{
    if (mount(type, path, type, flags, options) < 0)
        return error_errno(error, errno, "cannot mount %s on %s", type, path);
    return 0;
}

static int mount_own_filesystems(struct error *error)
{
    int result = mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC,
                           "newinstance,ptmxmode=0666,mode=0600", error);
    if (result == 0 && access("/dev/mqueue", F_OK) == 0)
        result = mount_new("mqueue", "/dev/mqueue", PLAIN | MS_NOEXEC, NULL, error);
    for (const char *const *folder = plan_temporary_folders; *folder && result == 0; folder++)
        if (access(*folder, F_OK) == 0)
            result = mount_new("tmpfs", *folder, PLAIN, "mode=1777", error);
    return result;
}

int mounts_open_point(const char *path, bool directory)
{
    AUTO_FREE char *names = string_copy(path + 1);
    AUTO_FD int at = open("/", O_PATH | O_CLOEXEC);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        if (rest || directory)
            mkdirat(at, name, 0755);
        else
            mknodat(at, name, S_IFREG | S_IRUSR, 0);
        AUTO_FD int folder = fd_take(&at);
        struct stat info;
        at = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (at < 0 || fstat(at, &info) < 0)
            return -errno;
        if (S_ISLNK(info.st_mode))
            return -ELOOP;
    }
    return fd_take(&at);
}

static int attach(const struct bind_source *source, struct error *error)
{
    struct stat info;
    bool directory = fstat(source->tree, &info) == 0 && S_ISDIR(info.st_mode);
    AUTO_FD int point = mounts_open_point(source->path, directory);
    if (point == -ELOOP)
        return error_message(error, ELOOP,
                             "cannot mount on %s: a run has left a symlink on the way there, in a "
                             "private folder; remove it from within a run that lacks this rule",
                             source->path);
    if (point < 0 || sys_move_mount(source->tree, "", point, "",
                                    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(error, point < 0 ? point : errno, "cannot mount on %s", source->path);
    return 0;
}

static int outermost_first(const void *a, const void *b)
{
    return strcmp(((const struct bind_source *)a)->path, ((const struct bind_source *)b)->path);
}

static int take_trees(const struct string_list *trees, const struct string_list *paths,
                      struct bind_source *sources, struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        sources[i].path = paths->items[i];
        sources[i].tree = sys_open_tree(AT_FDCWD, trees->items[i],
                                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
        if (sources[i].tree < 0)
            return error_errno(error, errno, "cannot show %s to the run", trees->items[i]);
    }
    return 0;
}

static int mount_trial(const struct plan *plan, struct error *error)
{
    AUTO_FD int folder = open(plan->trial, O_PATH | O_CLOEXEC);
    AUTO_FD int upper = openat(folder, TRIAL_UPPER, O_PATH | O_CLOEXEC);
    AUTO_FD int work = openat(folder, TRIAL_WORK, O_PATH | O_CLOEXEC);
    int result = upper < 0 || work < 0 ? error_errno(error, errno, "cannot open it") : 0;
    for (size_t i = 0; i < plan->trial_folders.count && result == 0; i++)
        result = overlay_mount(&(struct overlay){ .folder = plan->trial_folders.items[i],
                                                  .upper = upper,
                                                  .work = work },
                               error);
    return result < 0
               ? error_prefix(error, result, "nothing was run, since a trial cannot be kept in %s",
                              plan->trial)
               : 0;
}

/* Init exits on a failure and closes everything after success, so the trees are not closed here.
 * A trial's overlays hide its private folder, and are part of what stays visible. */
static int mount_view(const struct plan *plan, struct error *error)
{
    size_t count = plan->visible.count + plan->private_paths.count;
    AUTO_FREE struct bind_source *sources = memory_new(count * sizeof *sources);
    int result = take_trees(&plan->private_folders, &plan->private_paths,
                            sources + plan->visible.count, error);
    if (result == 0 && plan->trial)
        result = mount_trial(plan, error);
    if (result < 0 || (result = take_trees(&plan->visible, &plan->visible, sources, error)) < 0)
        return result;
    qsort(sources, count, sizeof *sources, outermost_first);
    result = mount_own_filesystems(error);
    for (size_t i = 0; i < count && result == 0; i++)
        result = attach(&sources[i], error);
    return result;
}

/* These three work in a hidden tmpfs, the current directory, which is detached afterwards. */
static int mount_overlay(const char *folder, struct error *error)
{
    if (mkdir("upper", S_IRWXU) < 0 || mkdir("work", S_IRWXU) < 0)
        return error_errno(error, errno, "cannot prepare an overlay on %s", folder);
    AUTO_FD int upper = open("upper", O_PATH | O_CLOEXEC), work = open("work", O_PATH | O_CLOEXEC);
    return overlay_mount(&(struct overlay){ .folder = folder, .upper = upper, .work = work },
                         error);
}

static int mount_replacements(const struct plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->replacement_count; i++) {
        const struct replacement *file = &plan->replacements[i];
        AUTO_FREE char *name = string_format("replacement-%zu", i);
        /* A package's script could not rename a new file over a mount. */
        if (path_within(file->path, plan->folder) || plan_in_system(plan, file->path) ||
            access(file->path, F_OK) < 0)
            continue;
        int result = io_write_file(AT_FDCWD, name, file->content, strlen(file->content), 0644);
        if (result < 0 || mount(name, file->path, NULL, MS_BIND, NULL) < 0 ||
            mount(NULL, file->path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | PLAIN, NULL) < 0)
            return error_errno(error, result ? result : errno, "cannot replace %s", file->path);
    }
    return 0;
}

static int close_paths(const struct plan *plan, struct error *error)
{
    if (mkdir("folder", 0) < 0 || mknod("file", S_IFREG, 0) < 0)
        return error_errno(error, errno, "cannot make an empty file and folder");
    for (size_t i = 0; i < plan->closed.count; i++) {
        const char *path = plan->closed.items[i];
        struct stat info;
        if (stat(path, &info) < 0)
            continue;
        if (mount(S_ISDIR(info.st_mode) ? "folder" : "file", path, NULL, MS_BIND, NULL) < 0)
            return error_errno(error, errno, "cannot close %s", path);
    }
    return 0;
}

static int mount_from_hidden(const struct plan *plan, struct error *error)
{
    int result = mount_new("tmpfs", plan->folder, PLAIN, "mode=0700", error);
    if (result == 0 && chdir(plan->folder) < 0)
        result = error_errno(error, errno, "cannot enter %s", plan->folder);
    if (result == 0 && plan->overlay)
        result = mount_overlay(plan->overlay, error);
    if (result == 0)
        result = mount_replacements(plan, error);
    if (result == 0 && plan->walled)
        result = close_paths(plan, error);
    if (result == 0 && (chdir("/") < 0 || umount2(plan->folder, MNT_DETACH) < 0))
        result = error_errno(error, errno, "cannot detach %s", plan->folder);
    return result;
}

static int write_sudo_library(struct error *error)
{
    const struct embedded_file *library = embedded_find("/sudo_shim.so");
    int result = io_write_file(AT_FDCWD, SUDO_LIBRARY, library->text, library->size, 0444);
    return result < 0 ? error_errno(error, result, "cannot write %s", SUDO_LIBRARY) : 0;
}

int mounts_fill_folder(const struct plan *plan, struct error *error)
{
    if (mkdir(plan->folder, S_IRWXU) < 0)
        return error_errno(error, errno, "cannot make %s", plan->folder);
    for (size_t i = 0; i < plan->own_links.count; i++) {
        AUTO_FREE char *folder = path_parent(plan->own_links.items[i]);
        mkdir(folder, S_IRWXU);
        if (symlink(plan->own_program, plan->own_links.items[i]) < 0)
            return error_errno(error, errno, "cannot make %s", plan->own_links.items[i]);
    }
    for (size_t i = 0; i < plan->replacement_count; i++) {
        const struct replacement *file = &plan->replacements[i];
        if (!path_within(file->path, plan->folder))
            continue;
        AUTO_FREE char *folder = path_parent(file->path);
        int result =
            io_make_folders(folder, S_IRWXU)
                ?: io_write_file(AT_FDCWD, file->path, file->content, strlen(file->content), 0444);
        if (result < 0)
            return error_errno(error, result, "cannot write %s", file->path);
    }
    return plan->has_sudo ? write_sudo_library(error) : 0;
}

int mounts_begin(struct error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, errno, "cannot mount in a user namespace");
    return mount_new("proc", "/proc", PLAIN | MS_NOEXEC, NULL, error);
}

int mounts_build(const struct plan *plan, struct error *error)
{
    int result = mount_view(plan, error);
    if (result == 0)
        result = mounts_fill_folder(plan, error);
    if (result == 0)
        result = mount_from_hidden(plan, error);
    /* A kernel without message queues has nothing to grant. */
    AUTO_FREE char *queues = path_join(plan->folder, MOUNTS_QUEUES);
    if (result == 0 && mkdir(queues, S_IRWXU) == 0)
        mount("mqueue", queues, "mqueue", PLAIN | MS_NOEXEC, NULL);
    return result;
}
