#include "supervisor/known/known_versions.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/known/approved_versions.h"
#include "supervisor/known/known_folder.h"
#include "supervisor/known/repository.h"
#include "supervisor/known/trusted_history.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_CACHED_BLOBS = 4096, MAX_COMMITTED_BYTES = 1 << 20 };

struct known_versions {
    struct known_deps deps;
    struct approved_versions *approved;
    struct trusted_history *history;
    atomic_bool told_of_failure;

    pthread_mutex_t lock;
    struct hash_table committed; /* what known_is_committed has found, by digest and git folder */
};

struct known_versions *known_versions_new(const struct known_deps *deps)
{
    struct known_versions *known = memory_new(sizeof *known);
    known->deps = *deps;
    known->approved = approved_new(deps->project->root);
    known->history = trusted_history_new(&known->deps);
    pthread_mutex_init(&known->lock, NULL);
    return known;
}

/* Relative to the workspace, or else as it is. */
static const char *own_name(const struct known_versions *known, const char *path)
{
    const char *workspace = known->deps.project->workspace;
    const char *rest = path_within(path, workspace) ? path + strlen(workspace) : "";
    return *rest ? rest + (*rest == '/') : path;
}

/* The path's name in a worktree of this repository outside the workspace, or NULL. A run can make a
 * worktree of any folder that it may write, so home and hidden folders do not count: files there
 * would be taken for the user's own settings. */
static const char *name_in_other_worktree(const struct project *project, const char *path)
{
    if (!project->git_common_dir || path_within(path, project->workspace))
        return NULL;
    AUTO_FREE char *folder = path_parent(path), *common_dir = NULL;
    AUTO_FREE char *top = repository_find_above(folder, &common_dir);
    bool counts = top && text_equal(common_dir, project->git_common_dir) && !strstr(top, "/.") &&
                  !path_within(project->home, top) && path_within(folder, top);
    return counts ? path + strlen(top) + 1 : NULL;
}

bool known_is_in_other_worktree(const struct known_versions *known, const char *path)
{
    return name_in_other_worktree(known->deps.project, path);
}

static bool is_guarded_in_workspace(const struct known_deps *deps, const char *name)
{
    AUTO_FREE char *path = path_join(deps->project->workspace, name);
    return !deps->rules_allow(KIND_WRITE, path, deps->data);
}

/* The path's own name, and its name in each clone below the workspace and in each worktree.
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
        struct stat info;
        if (lstat(dot_git, &info) == 0 && is_guarded_in_workspace(deps, slash + 1))
            string_list_add(names, slash + 1);
    }
    const char *outside = name_in_other_worktree(deps->project, path);
    if (outside && is_guarded_in_workspace(deps, outside))
        string_list_add(names, outside);
}

static bool has_version(struct known_versions *known, const char *path,
                        const struct known_version *version, bool or_approved)
{
    AUTO_STRINGS struct string_list names = { 0 };
    list_names(known, path, &names);
    for (size_t i = 0; or_approved && i < names.count; i++)
        if (approved_has(known->approved, names.items[i], version))
            return true;
    return trusted_history_has(known->history, &names, version);
}

bool known_has(struct known_versions *known, const struct known_version *version)
{
    return has_version(known, version->path, version, true);
}

bool known_is_tracked(struct known_versions *known, const char *path)
{
    return has_version(known, path, NULL, false);
}

bool known_has_any(struct known_versions *known, const char *path)
{
    return has_version(known, path, NULL, true);
}

static int tell_of_failure(struct known_versions *known, int result, const char *consequence)
{
    if (result == 0 || atomic_exchange(&known->told_of_failure, true))
        return result;
    AUTO_FREE char *folder = known_folder_parent();
    AUTO_FREE char *text =
        string_format("cannot write in %s: %s; %s", folder, strerror(-result), consequence);
    notices_announce(known->deps.notices, "known", text);
    return result;
}

/* Only under its own name: what lay in a nested repository may be another project's. */
void known_add(struct known_versions *known, const struct known_version *version)
{
    tell_of_failure(known, approved_add(known->approved, own_name(known, version->path), version),
                    "a later run will ask again about what you approve");
}

/* It is stored as an approved version, under a name that no file can have. */
static bool note_once(struct known_versions *known, const char *path, const struct buffer *content)
{
    AUTO_FREE char *name = string_format("%s//noted", own_name(known, path));
    const struct known_version version = { .path = path, .content = content };
    pthread_mutex_lock(&known->lock);
    bool first = !approved_has(known->approved, name, &version);
    if (first)
        approved_add(known->approved, name, &version);
    pthread_mutex_unlock(&known->lock);
    return first;
}

int known_before_change(struct known_versions *known, const char *path)
{
    return tell_of_failure(known, trusted_history_before_change(known->history, path),
                           "the run may change no file while its commits cannot be recorded");
}

void known_finish(struct known_versions *known, void (*done)(void *data), void *data)
{
    trusted_history_finish(known->history, done, data);
}

/* A run may have written the .git file, so it does not matter whose repository this is, only that
 * the run could read the blob there. */
static bool has_blob(struct known_versions *known, const char *path, const struct buffer *content)
{
    const struct known_deps *deps = &known->deps;
    AUTO_FREE char *folder = path_parent(path), *common_dir = NULL;
    free(repository_find_above(folder, &common_dir));
    AUTO_FREE char *objects = common_dir ? path_join(common_dir, "objects") : NULL;
    if (!objects || !deps->rules_allow(KIND_READ, common_dir, deps->data) ||
        !deps->rules_allow(KIND_READ, objects, deps->data))
        return false;

    AUTO_FREE char *key =
        string_format("%s%s", sha256_hex(buffer_text(content), content->length).text, common_dir);
    pthread_mutex_lock(&known->lock);
    bool cached = hash_table_get(&known->committed, key, strlen(key));
    pthread_mutex_unlock(&known->lock);
    if (cached || !repository_has_blob(
                      &(struct repository){ .deps = deps, .common_dir = common_dir }, content))
        return cached;
    pthread_mutex_lock(&known->lock);
    if (known->committed.count < MAX_CACHED_BLOBS)
        hash_table_put(&known->committed, key, strlen(key), known);
    pthread_mutex_unlock(&known->lock);
    return true;
}

bool known_is_committed(struct known_versions *known, const char *path, int fd, bool has_credential)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (io_read_file(AT_FDCWD, fd_path(fd).text, MAX_COMMITTED_BYTES, &content) < 0 ||
        !has_blob(known, path, &content))
        return false;
    if (has_credential && note_once(known, path, &content)) {
        AUTO_FREE char *text =
            string_format("%s is committed and holds a credential, so any run can read it", path);
        notices_announce(known->deps.notices, "credential", text);
    }
    return true;
}

/* These too are stored as approved versions, under a name that no file can have. */
static char *read_marked(const struct known_versions *known, const char *path, const char *mark,
                         int fd, struct buffer *content)
{
    return io_read_file(AT_FDCWD, fd_path(fd).text, MAX_COMMITTED_BYTES, content) < 0
               ? NULL
               : string_format("%s//%s", own_name(known, path), mark);
}

static void add_mark(struct known_versions *known, const char *path, const char *mark, int fd)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_FREE char *name = read_marked(known, path, mark, fd, &content);
    if (name)
        approved_add(known->approved, name, &(struct known_version){ path, .content = &content });
}

static bool has_mark(struct known_versions *known, const char *path, const char *mark, int fd)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_FREE char *name = read_marked(known, path, mark, fd, &content);
    return name && approved_has(known->approved, name,
                                &(struct known_version){ path, .content = &content });
}

void known_add_written(struct known_versions *known, const char *path, int fd)
{
    add_mark(known, path, "written", fd);
}

bool known_was_written(struct known_versions *known, const char *path, int fd)
{
    return has_mark(known, path, "written", fd);
}

void known_add_edit(struct known_versions *known, const char *path, int fd)
{
    add_mark(known, path, "edit", fd);
}

bool known_is_edit(struct known_versions *known, const char *path, int fd)
{
    return has_mark(known, path, "edit", fd);
}
