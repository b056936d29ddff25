#include "supervisor/known/known_versions.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/known/approved_versions.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

struct known_versions {
    struct known_deps deps;
    struct approved_versions *approved;
    atomic_bool told_not_stored;
};

struct known_versions *known_versions_new(const struct known_deps *deps)
{
    struct known_versions *known = memory_new(sizeof *known);
    known->deps = *deps;
    known->approved = approved_new(deps->project->root);
    return known;
}

/* Relative to the workspace, or else as it is. */
static const char *own_name(const struct known_versions *known, const char *path)
{
    const char *workspace = known->deps.project->workspace;
    const char *rest = path_within(path, workspace) ? path + strlen(workspace) : "";
    return *rest ? rest + (*rest == '/') : path;
}

/* The path's own name, and its name in each worktree or clone below the workspace.
 *
 * A run can put a .git anywhere. With one in .husky, .husky/pre-commit would take the versions of
 * a plain file named pre-commit. So a name counts only if it is guarded in the workspace too. */
static void list_names(const struct known_versions *known, const char *path,
                       struct string_list *names)
{
    const struct known_deps *deps = &known->deps;
    const char *name = own_name(known, path);
    string_list_add(names, name);
    for (const char *slash = name; name != path && (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *dot_git = string_format("%.*s/.git", (int)(slash - path), path);
        AUTO_FREE char *counterpart = path_join(deps->project->workspace, slash + 1);
        struct stat info;
        if (lstat(dot_git, &info) == 0 && !deps->rules_allow(KIND_WRITE, counterpart, deps->data))
            string_list_add(names, slash + 1);
    }
}

static bool is_approved(struct known_versions *known, const char *path,
                        const struct known_version *version)
{
    AUTO_STRINGS struct string_list names = { 0 };
    list_names(known, path, &names);
    for (size_t i = 0; i < names.count; i++)
        if (approved_has(known->approved, names.items[i], version))
            return true;
    return false;
}

bool known_has(struct known_versions *known, const struct known_version *version)
{
    return is_approved(known, version->path, version);
}

/* Only under its own name: what lay in a nested repository may be another project's. */
void known_add(struct known_versions *known, const struct known_version *version)
{
    int result = approved_add(known->approved, own_name(known, version->path), version);
    if (result == 0 || atomic_exchange(&known->told_not_stored, true))
        return;
    AUTO_FREE char *text = string_format(
        "cannot store the approved version of %s: %s; a later run will ask about it again",
        version->path, strerror(-result));
    notices_announce(known->deps.notices, "known", text);
}

bool known_is_tracked(struct known_versions *known, const char *path)
{
    return false;
}

bool known_has_any(struct known_versions *known, const char *path)
{
    return is_approved(known, path, NULL) || known_is_tracked(known, path);
}

bool known_is_committed(struct known_versions *known, const char *path,
                        const struct buffer *content)
{
    return false;
}
