#include "audit/report/package_rows.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#define NPM_FOLDER "/lib/node_modules/"

/* dpkg writes this file of a package's when it unpacks it, and removes it with the package. */
static char *dpkg_name(const char *path)
{
    const char *name = path_name(path);
    if (!text_starts(path, "/var/lib/dpkg/info/") || !text_ends(name, ".md5sums"))
        return NULL;
    size_t length = strlen(name) - strlen(".md5sums");
    return memory_copy(name, strchr(name, ':') ? strcspn(name, ":") : length);
}

/* npm sets a folder aside under a name that starts with a dot. */
static char *npm_name(const char *path)
{
    const char *folder = strstr(path, NPM_FOLDER);
    const char *name = folder ? folder + strlen(NPM_FOLDER) : "";
    const char *last = *name == '@' ? name + strcspn(name, "/") + 1 : name;
    return last == path_name(path) && *last != '.' ? string_format("%s (npm)", name) : NULL;
}

/* pip sets one aside under a name that starts with a tilde. Debian's own folder is dpkg's. */
static char *pip_name(const char *path)
{
    const char *name = path_name(path);
    if (!text_ends(name, ".dist-info") || *name == '~' ||
        text_starts(path, "/usr/lib/python3/dist-packages/"))
        return NULL;
    AUTO_FREE char *folder = path_parent(path);
    return text_ends(folder, "/site-packages") || text_ends(folder, "/dist-packages")
               ? string_format("%.*s (pip)", (int)strcspn(name, "-"), name)
               : NULL;
}

char *package_row_name(const struct audit_row *row)
{
    enum op op = row->request.op;
    bool changes_name =
        op == OP_CREATE || op == OP_MKDIR || op == OP_SYMLINK || op == OP_RENAME || op == OP_DELETE;
    if (!row->request.system || row->request.kind != KIND_WRITE || !changes_name)
        return NULL;
    return dpkg_name(row->target) ?: npm_name(row->target) ?: pip_name(row->target);
}
