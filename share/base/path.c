#include "share/base/path.h"

#include "share/base/buffer.h"
#include "share/base/memory.h"

#include <string.h>

bool path_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    if (length == 1)
        return folder[0] == '/' && path[0] == '/';
    return length && strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

char *path_join(const char *folder, const char *name)
{
    struct buffer path = { 0 };
    buffer_add_text(&path, folder);
    if (!path.length || path.data[path.length - 1] != '/')
        buffer_add_byte(&path, '/');
    buffer_add_text(&path, name);
    return buffer_take(&path);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return string_copy(".");
    return memory_copy(path, slash == path ? 1 : (size_t)(slash - path));
}

static void add_components(struct buffer *clean, const char *path)
{
    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            if (clean->length)
                buffer_resize(clean, (size_t)(path_name(clean->data) - clean->data) - 1);
        } else if (length != 1 || path[0] != '.') {
            buffer_add_byte(clean, '/');
            buffer_add(clean, path, length);
        }
        path += length;
    }
}

char *path_clean(const char *base, const char *path)
{
    struct buffer clean = { 0 };
    if (path[0] != '/')
        add_components(&clean, base);
    add_components(&clean, path);
    if (!clean.length)
        buffer_add_byte(&clean, '/');
    return buffer_take(&clean);
}

char *path_abbreviate(const char *path, const char *home)
{
    if (home && strlen(home) > 1 && path_within(path, home))
        return string_format("~%s", path + strlen(home));
    return string_copy(path);
}
