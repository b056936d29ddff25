#include "tui/image/image_source.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <ctype.h>
#include <sys/stat.h>

static bool skip_prefix(const char **text, const char *prefix)
{
    bool found = text_starts(*text, prefix);
    *text += found ? strlen(prefix) : 0;
    return found;
}

static bool has_layout(const char *folder)
{
    AUTO_FREE char *marker = path_join(folder, "oci-layout");
    return access(marker, F_OK) == 0;
}

/* The longest start of PATH[:NAME] that exists, or NULL. */
static char *find_path(const char *text)
{
    AUTO_FREE char *path = string_copy(text);
    for (char *colon; access(path, F_OK) < 0; *colon = 0)
        if (!(colon = strrchr(path, ':')))
            return NULL;
    return TAKE(path);
}

static int take_path(const char *text, const char *path, struct image_source *source,
                     struct error *error)
{
    struct stat info;
    if (!path || stat(path, &info) < 0 || access(path, R_OK) < 0)
        return error_errno(error, errno, "cannot read %s", text);
    if (S_ISDIR(info.st_mode) ? !has_layout(path) : !S_ISREG(info.st_mode))
        return error_message(error, EINVAL, "%s is neither an OCI layout nor an archive", path);
    source->place = S_ISDIR(info.st_mode) ? IMAGE_IN_LAYOUT : IMAGE_IN_ARCHIVE;
    source->path = io_real_path(path);
    source->name = text[strlen(path)] ? string_copy(text + strlen(path) + 1) : NULL;
    return 0;
}

static int take_name(const char *text, enum image_place place, struct image_source *source,
                     struct error *error)
{
    bool valid = isalnum((unsigned char)*text);
    for (const char *at = text; valid && *at; at++)
        valid = isalnum((unsigned char)*at) || strchr("._-/:@", *at);
    if (!valid || strstr(text, ":/"))
        return error_message(error, EINVAL, "'%s' is not the name of an image", text);
    source->place = place;
    source->name = string_copy(text);
    /* A digest decides alone, and skopeo refuses a tag beside it. */
    char *digest = strchr(source->name, '@');
    char *tag = strchr(path_name(source->name), ':');
    if (digest && tag && tag < digest)
        memmove(tag, digest, strlen(digest) + 1);
    return 0;
}

int image_source_parse_reference(const char *text, struct image_source *source, struct error *error)
{
    return take_name(text, IMAGE_IN_REGISTRY, source, error);
}

int image_source_parse(const char *text, struct image_source *source, struct error *error)
{
    if (skip_prefix(&text, "docker://"))
        return take_name(text, IMAGE_IN_REGISTRY, source, error);
    if (skip_prefix(&text, "docker-daemon:"))
        return take_name(text, IMAGE_IN_DOCKER, source, error);
    if (skip_prefix(&text, "containers-storage:"))
        return take_name(text, IMAGE_IN_PODMAN, source, error);
    bool is_path = skip_prefix(&text, "oci:") || skip_prefix(&text, "oci-archive:") ||
                   skip_prefix(&text, "docker-archive:") || *text == '/' || *text == '.' ||
                   text_ends(text, ".tar") || text_ends(text, ".tar.gz") || text_ends(text, ".tgz");
    /* A project may well have a folder `debian` or a file `node`. */
    AUTO_FREE char *path = find_path(text);
    if (is_path || (path && (has_layout(path) || strstr(path, ".tar") || text_ends(path, ".tgz"))))
        return take_path(text, path, source, error);
    return take_name(text, IMAGE_IN_REGISTRY, source, error);
}

void image_source_release(struct image_source *source)
{
    free(source->path);
    free(source->name);
}
