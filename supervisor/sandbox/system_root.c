#include "supervisor/sandbox/system_root.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/mount_calls.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/sandbox/mounts.h"
#include "supervisor/sandbox/overlay.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The new root is assembled in a tmpfs that is mounted here. Every machine has /sys, and no layer
 * can be stored in it. */
#define STAGING "/sys"
#define NEW_ROOT STAGING "/root"

enum { MAX_ADDED_LAYERS = 3 }; /* top, defaults and the host's folders */

/* A mount that is to be attached in the new root. */
struct graft {
    const char *path;
    int mount;
};

static int open_folder(const char *path, int *fd, struct error *error)
{
    *fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return *fd < 0 ? error_errno(error, errno, "cannot open %s", path) : 0;
}

static int make_layer(const struct layer_files *files, const char *tree, int *fd,
                      struct error *error)
{
    int result = layer_files_write(files, tree);
    return result < 0 ? error_errno(error, result, "cannot make the run's own layers")
                      : open_folder(tree, fd, error);
}

static int open_layers(const struct system_plan *system, int *layers, struct overlay *overlay,
                       struct error *error)
{
    *overlay = (struct overlay){ .layers = layers,
                                 .hidden = &system->hidden,
                                 .source = SYSTEM_MOUNT_SOURCE,
                                 .is_volatile = true };
    int result = open_folder(system->upper, &overlay->upper, error)
                     ?: open_folder(system->work, &overlay->work, error) ?: make_layer(&system->top, STAGING "/top", &layers[overlay->layer_count++], error);
    for (size_t i = 0; result == 0 && i < system->layers.count; i++)
        result = open_folder(system->layers.items[i], &layers[overlay->layer_count++], error);
    if (result == 0)
        result = make_layer(&system->defaults, STAGING "/defaults", &layers[overlay->layer_count++],
                            error);
    if (result == 0 && system->host_folders)
        result = open_folder(system->host_folders, &layers[overlay->layer_count++], error);
    return result;
}

static int mount_tree(struct overlay overlay, size_t number, struct graft *graft,
                      struct error *error)
{
    AUTO_FREE char *point = string_format(STAGING "/%zu", number);
    overlay.folder = graft->path;
    overlay.mount_point = point;
    if (mkdir(point, S_IRWXU) < 0)
        return error_errno(error, errno, "cannot prepare an overlay on %s", graft->path);
    int result = overlay_mount(&overlay, error);
    /* The layers may also lie in the tree by way of a bind mount of a temporary folder. */
    if (result == -ELOOP) {
        AUTO_STRINGS struct string_list hidden = { 0 };
        string_list_add_all(&hidden, overlay.hidden);
        string_list_add(&hidden, "/var/tmp");
        overlay.hidden = &hidden;
        result = overlay_mount(&overlay, error);
    }
    return result ?: open_folder(point, &graft->mount, error);
}

static int mount_run_folder(const struct system_plan *system, struct error *error)
{
    if (mount(SYSTEM_MOUNT_SOURCE, NEW_ROOT SYSTEM_RUN_FOLDER, "tmpfs", MS_NOSUID | MS_NODEV,
              "mode=0755,size=64m") < 0 ||
        mkdir(NEW_ROOT SYSTEM_RUN_FOLDER "/lock", ACCESSPERMS) < 0 ||
        symlink(system->workspace, NEW_ROOT SYSTEM_WORKSPACE_LINK) < 0)
        return error_errno(error, errno, "cannot mount the system's %s", SYSTEM_RUN_FOLDER);
    return 0;
}

/* The host's root cannot be a layer, because it has mounts inside. So in a system over the host the
 * layer of defaults is the root's base, and the host's folders are attached to it afterwards. */
static int mount_root(const struct system_plan *system, struct overlay overlay, struct error *error)
{
    overlay.layer_count -= system->host_folders != NULL;
    int base = system->image ? -1 : overlay.layers[--overlay.layer_count];
    overlay.base = &base;
    overlay.folder = "/";
    overlay.mount_point = NEW_ROOT;
    overlay.hidden = NULL;
    int result = system->image ? open_folder(system->image, &base, error) : 0;
    return result ?: overlay_mount(&overlay, error) ?: mount_run_folder(system, error);
}

static int outermost_first(const void *a, const void *b)
{
    return strcmp(((const struct graft *)a)->path, ((const struct graft *)b)->path);
}

static int attach(const struct graft *graft, struct error *error)
{
    struct stat info;
    AUTO_FREE char *path = string_format(NEW_ROOT "%s", graft->path);
    AUTO_FD int point =
        mounts_open_point(path, fstat(graft->mount, &info) == 0 && S_ISDIR(info.st_mode));
    if (point < 0 || sys_move_mount(graft->mount, "", point, "",
                                    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(error, point < 0 ? point : errno, "cannot mount on %s in the system",
                           graft->path);
    return 0;
}

static int clone_kept_mounts(const struct string_list *kept, struct graft *grafts,
                             struct error *error)
{
    for (size_t i = 0; i < kept->count; i++) {
        grafts[i] =
            (struct graft){ kept->items[i],
                            sys_open_tree(AT_FDCWD, kept->items[i],
                                          OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE) };
        if (grafts[i].mount < 0)
            return error_errno(error, errno, "cannot show %s to the run", kept->items[i]);
    }
    return 0;
}

/* No descriptor is closed here, because init exits on a failure and closes them all on success.
 * The root's overlay is mounted last. Its upper folder contains those of the other overlays, and
 * the kernel warns if an upper folder lies inside one that is already in use. */
int system_root_enter(const struct system_plan *system, struct error *error)
{
    size_t count = system->kept.count + system->trees.count;
    AUTO_FREE struct graft *grafts = memory_new(count * sizeof *grafts);
    AUTO_FREE int *layers = memory_new((system->layers.count + MAX_ADDED_LAYERS) * sizeof *layers);
    struct overlay overlay = { 0 };
    int result = clone_kept_mounts(&system->kept, grafts, error);
    if (result == 0 && (mount("tmpfs", STAGING, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700") < 0 ||
                        mkdir(NEW_ROOT, S_IRWXU) < 0))
        result = error_errno(error, errno, "cannot mount a tmpfs to prepare the system in");
    if (result == 0)
        result = open_layers(system, layers, &overlay, error);
    for (size_t i = 0; result == 0 && i < system->trees.count; i++) {
        struct graft *graft = &grafts[system->kept.count + i];
        graft->path = system->trees.items[i];
        result = mount_tree(overlay, i, graft, error);
    }
    if (result == 0)
        result = mount_root(system, overlay, error);
    if (result == 0)
        qsort(grafts, count, sizeof *grafts, outermost_first);
    for (size_t i = 0; result == 0 && i < count; i++)
        result = attach(&grafts[i], error);
    if (result == 0 && (chdir(NEW_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
                        umount2(".", MNT_DETACH) < 0 || chdir("/") < 0))
        result = error_errno(error, errno, "cannot make the system the run's root");
    return result;
}
