/* Most paths need no walk: their true name can be spelt out, or one openat2 resolves them. */
#include "supervisor/broker/resolve/resolve.h"

#include "share/base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>

/* The kernel marks the name of a file that has been unlinked. */
static const char deleted[] = " (deleted)";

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

static const char *skip_start(const char *path)
{
    path += path[0] == '/';
    while (text_starts(path, "./"))
        path += 2;
    return path;
}

static bool spell_base(const struct lookup *lookup, struct buffer *name)
{
    char link[16] = "cwd";
    char text[PATH_MAX];
    if (lookup->dir != AT_FDCWD)
        snprintf(link, sizeof link, "fd/%d", lookup->dir);
    ssize_t length = readlinkat(lookup->caller->folder, link, text, sizeof text);
    if (length <= 0 || text[0] != '/')
        return false;
    buffer_add(name, text, length == 1 ? 0 : (size_t)length);
    return !text_ends(buffer_text(name), deleted);
}

bool resolve_spell(const struct lookup *lookup, struct buffer *name)
{
    const char *path = skip_start(lookup->path);
    if (!is_plain(path) || (lookup->path[0] != '/' && !spell_base(lookup, name)))
        return false;
    buffer_add_byte(name, '/');
    buffer_add_text(name, path);
    return true;
}

static bool name_object(const struct lookup *lookup, struct resolved *resolved)
{
    return view_name(lookup->view, resolved->object, &resolved->path) == 0 &&
           !text_ends(resolved->path.data, deleted);
}

/* Within the run's root the kernel follows a symlink as it would for the caller, except in /proc.
 * So a result there is not kept, and neither is a failure, whose way may have led through it. */
int resolve_by_symlinks(const struct lookup *lookup, struct resolved *resolved)
{
    if (lookup->path[0] != '/' || lookup->follow != FOLLOW_ALWAYS)
        return resolve(lookup, resolved);
    int object = open_limited(lookup->view->sandbox->root, lookup->path, O_PATH,
                              RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    resolved->object = object < 0 ? -1 : object;
    if (object >= 0 && fstat(object, &resolved->facts) == 0 &&
        resolved->facts.st_dev != lookup->view->proc_device && name_object(lookup, resolved))
        return 0;
    resolved_release(resolved);
    return resolve(lookup, resolved);
}

int resolve_to_read(const struct lookup *lookup, struct resolved *resolved)
{
    bool absolute = lookup->path[0] == '/';
    const char *path = skip_start(lookup->path);
    if (!path[0] || path[0] == '/')
        return resolve(lookup, resolved);
    AUTO_FD int base = absolute ? -1 : resolve_take_base(lookup);
    if (!absolute && base < 0)
        return base;
    int object = open_limited(absolute ? lookup->view->sandbox->root : base, path, O_PATH,
                              RESOLVE_NO_SYMLINKS);
    if (object < 0)
        return object == -ELOOP ? resolve_by_symlinks(lookup, resolved) : object;
    resolved->object = object;
    if (fstat(object, &resolved->facts) < 0)
        return -errno;
    if (absolute && is_plain(path)) {
        buffer_add_byte(&resolved->path, '/');
        buffer_add_text(&resolved->path, path);
        return 0;
    }
    if (name_object(lookup, resolved))
        return 0;
    resolved_release(resolved);
    return resolve(lookup, resolved);
}
