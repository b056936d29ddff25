#include "tui/image/image_tree.h"

#include "audit/undo/nofollow_fs.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

enum { USUAL_MODE = 0755 };

static int sanitise_file(const char *path, const struct file_stat *info, void *unused)
{
    if (S_ISLNK(info->mode))
        return 0;
    if (!S_ISDIR(info->mode) && !S_ISREG(info->mode)) {
        AUTO_FREE char *parent = path_parent(path);
        AUTO_FD int folder = nofollow_pin(parent, NULL);
        return unlinkat(folder, path_name(path), 0) < 0 ? -errno : 0;
    }
    AUTO_FD int pinned = nofollow_pin(path, NULL);
    mode_t mode = (info->mode & (S_ISVTX | ACCESSPERMS)) |
                  (S_ISDIR(info->mode) ? S_IRWXU : S_IRUSR | S_IWUSR);
    if (pinned < 0)
        return pinned;
    if (mode != (info->mode & ALLPERMS) && chmod(fd_path(pinned).text, mode) < 0)
        return -errno;
    return nofollow_set_xattrs(pinned, &(struct buffer){ 0 });
}

int image_tree_sanitise(struct image_job *job)
{
    struct file_stat root = nofollow_stat_path(job->tree);
    if (!S_ISDIR(root.mode))
        return error_message(job->error, ENOTDIR, "the image's root is no folder");

    int result =
        sanitise_file(job->tree, &root, NULL) ?: nofollow_walk(job->tree, sanitise_file, NULL);
    return result < 0 ? error_errno(job->error, result, "cannot check the image's files") : 0;
}

static int pin_within(const struct image_job *job, const char *path, int flags)
{
    AUTO_FD int root = nofollow_pin(job->tree, NULL);
    struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_IN_ROOT };
    int fd;
    /* A rename anywhere on the machine can make the kernel fail a lookup that has ".." with
     * EAGAIN. */
    while ((fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how)) < 0 && errno == EAGAIN)
        continue;
    return fd < 0 ? -errno : fd;
}

bool image_tree_has(const struct image_job *job, const char *path)
{
    AUTO_FD int pinned = pin_within(job, path, 0);
    return pinned >= 0;
}

static int make_folder(const struct image_job *job, const char *path)
{
    int pinned = pin_within(job, path, O_DIRECTORY);
    if (pinned != -ENOENT || text_equal(path, "/"))
        return pinned;
    AUTO_FREE char *parent_path = path_parent(path);
    AUTO_FD int parent = make_folder(job, parent_path);
    if (parent < 0)
        return parent;
    return mkdirat(parent, path_name(path), USUAL_MODE) < 0 ? -errno
                                                            : pin_within(job, path, O_DIRECTORY);
}

/* Returns the folder that is to hold the path, once nothing has that name there. */
static int make_room(const struct image_job *job, const char *path)
{
    AUTO_FREE char *parent_path = path_parent(path);
    AUTO_FD int parent = make_folder(job, parent_path);
    return parent < 0 ? parent : io_remove_tree(parent, path_name(path)) ?: fd_take(&parent);
}

static int report(struct image_job *job, int result, const char *path)
{
    return result < 0 ? error_errno(job->error, result, "cannot make %s in the image", path) : 0;
}

int image_tree_add_folder(struct image_job *job, const char *path)
{
    AUTO_FD int folder = make_folder(job, path);
    return report(job, folder, path);
}

int image_tree_add_link(struct image_job *job, const char *path, const char *target)
{
    AUTO_FD int parent = make_room(job, path);
    if (parent < 0)
        return report(job, parent, path);
    return report(job, symlinkat(target, parent, path_name(path)) < 0 ? -errno : 0, path);
}

int image_tree_add_program(struct image_job *job, const char *path, const struct buffer *text)
{
    AUTO_FD int parent = make_room(job, path);
    if (parent < 0)
        return report(job, parent, path);
    return report(job, io_write_file(parent, path_name(path), text->data, text->length, USUAL_MODE),
                  path);
}
