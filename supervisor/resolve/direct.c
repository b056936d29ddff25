/* Most paths have no symlink and no "..", and one openat2 resolves those. */
#include "supervisor/resolve/resolve.h"

#include "share/base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>

static bool is_plain(const char *path)
{
    for (const char *name = path;; name++) {
        size_t length = strcspn(name, "/");
        if (!length || (name[0] == '.' && (length == 1 || (length == 2 && name[1] == '.'))))
            return false;
        name += length;
        if (!*name)
            return true;
    }
}

int resolve_to_read(const struct lookup *lookup, struct resolved *resolved)
{
    bool absolute = lookup->path[0] == '/';
    const char *path = lookup->path + absolute;
    while (text_starts(path, "./"))
        path += 2;
    if (!path[0] || path[0] == '/')
        return resolve(lookup, resolved);
    AUTO_FD int base = absolute ? -1 : resolve_take_base(lookup);
    if (!absolute && base < 0)
        return base;
    int object = open_limited(absolute ? lookup->view->sandbox->root : base, path, O_PATH,
                              RESOLVE_NO_SYMLINKS);
    if (object == -ELOOP)
        return resolve(lookup, resolved);
    if (object < 0)
        return object;
    resolved->object = object;
    if (fstat(object, &resolved->facts) < 0)
        return -errno;
    if (absolute && is_plain(path)) {
        buffer_add_byte(&resolved->path, '/');
        buffer_add_text(&resolved->path, path);
        return 0;
    }
    /* The kernel marks the name of a file that has been unlinked meanwhile. */
    if (view_name(lookup->view, object, &resolved->path) == 0 &&
        !text_ends(resolved->path.data, " (deleted)"))
        return 0;
    resolved_release(resolved);
    return resolve(lookup, resolved);
}
