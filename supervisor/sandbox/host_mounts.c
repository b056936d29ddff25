#include "supervisor/sandbox/host_mounts.h"

#include "share/base/memory.h"
#include "share/base/mount_calls.h"
#include "supervisor/sandbox/mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int by_target(const void *a, const void *b)
{
    return strcmp(((const struct host_mount *)a)->target, ((const struct host_mount *)b)->target);
}

int host_mounts_take(const struct plan *plan, struct host_mount **mounts, struct error *error)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    *mounts = memory_new(plan->host_sources.count * sizeof **mounts);
    for (size_t i = 0; i < plan->host_sources.count; i++) {
        const char *source = plan->host_sources.items[i];
        int tree =
            sys_open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
        if (tree < 0 || sys_mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &read_only) < 0)
            return error_errno(error, errno, "cannot show %s to the run", source);
        (*mounts)[i] = (struct host_mount){ plan->host_targets.items[i], tree };
    }
    /* A folder comes before what is mounted in it. */
    qsort(*mounts, plan->host_sources.count, sizeof **mounts, by_target);
    return 0;
}

int host_mounts_attach(const struct plan *plan, struct host_mount *mounts, struct error *error)
{
    for (size_t i = 0; i < plan->host_sources.count; i++) {
        const struct host_mount *mount = &mounts[i];
        struct stat info;
        bool directory = fstat(mount->tree, &info) == 0 && S_ISDIR(info.st_mode);
        AUTO_FD int point = mounts_open_point(mount->target, directory);
        if (point < 0 || sys_move_mount(mount->tree, "", point, "",
                                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
            return error_errno(error, point < 0 ? point : errno, "cannot mount on %s",
                               mount->target);
    }
    return 0;
}
