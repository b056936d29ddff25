#include "tui/work/submodule_commits.h"

#include "audit/undo/git_refs.h"
#include "audit/undo/nofollow_fs.h"
#include "policies/content/plain_values.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

enum { FOUND = -EEXIST, SKIP_FOLDER = 1, MAX_DEPTH = 64 };

/* A reflog's line ends in a tab and a message that starts with the command's name. Any command but
 * these may have made a commit. */
static int find_commit_in_reflog(const char *path, const struct file_stat *info, void *data)
{
    if (!S_ISREG(info->mode))
        return text_ends(path, "/logs/refs/remotes") ? SKIP_FOLDER : 0;
    AUTO_BUFFER struct buffer text = { 0 };
    git_read_file(path, &text);
    for (const char *at = buffer_text(&text); (at = strchr(at, '\t')); at = strchrnul(at, '\n')) {
        AUTO_FREE char *command = memory_copy(at + 1, strcspn(at + 1, " :\n"));
        if (!value_is_one_of(command, "clone fetch checkout branch reset"))
            return FOUND;
    }
    return 0;
}

static int find_loose_object(const char *path, const struct file_stat *info, void *data)
{
    if (S_ISDIR(info->mode))
        return value_is_one_of(path_name(path), "info pack") ? SKIP_FOLDER : 0;
    return FOUND;
}

/* A reftable's reflogs are not text. There the sign is a loose object, which a clone lacks. */
static bool has_commits(const char *repository)
{
    AUTO_FREE char *logs = path_join(repository, "logs");
    AUTO_FREE char *tables = path_join(repository, "reftable");
    AUTO_FREE char *objects = path_join(repository, "objects");
    if (nofollow_stat_path(tables).mode)
        return nofollow_walk(objects, find_loose_object, NULL) == FOUND;
    return nofollow_walk(logs, find_commit_in_reflog, NULL) == FOUND;
}

/* A submodule's name may have slashes, so a folder without a HEAD is only part of a name. */
static void search(const char *folder, const char *prefix, unsigned depth,
                   struct string_list *names)
{
    AUTO_STRINGS struct string_list children = { 0 };
    if (depth < MAX_DEPTH)
        nofollow_children(folder, &children);
    for (size_t i = 0; i < children.count; i++) {
        const char *child = children.items[i];
        AUTO_FREE char *name =
            string_format("%s%s%s", prefix, *prefix ? "/" : "", path_name(child));
        AUTO_FREE char *head = path_join(child, "HEAD");
        AUTO_FREE char *nested = path_join(child, "modules");
        bool is_repository = S_ISREG(nofollow_stat_path(head).mode);
        if (is_repository && has_commits(child))
            string_list_add(names, name);
        search(is_repository ? nested : child, name, depth + 1, names);
    }
}

void submodule_commits_find(const char *git_dir, struct string_list *names)
{
    AUTO_FREE char *modules = path_join(git_dir, "modules");
    search(modules, "", 0, names);
}
