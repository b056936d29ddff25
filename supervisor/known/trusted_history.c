#include "supervisor/known/trusted_history.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/helpers/git/git_formats.h"
#include "supervisor/known/known_folder.h"
#include "supervisor/known/run_commits.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MAX_CACHED_PATHS = 4096, MAX_CACHED_BYTES = 16 << 20 };

struct cached_versions {
    struct buffer entries; /* struct git_entry */
    bool exhausted;        /* another search would find no more */
};

/* The history as it was at one moment. Never freed, since a search uses it without the lock; a run
 * takes at most two. */
struct history_snapshot {
    const struct history_snapshot *older;
    struct buffer tips;
    struct commit_trust trust;
    bool loaded;
    bool usable;
    struct hash_table cache; /* struct cached_versions, by the paths */
    size_t cached_bytes;
};

struct trusted_history {
    const struct known_deps *deps;
    atomic_bool began_changing;
    atomic_bool changing; /* it holds changing_lock */
    atomic_bool noted_nested;

    pthread_mutex_t lock; /* for all below */
    int folder;
    int changing_lock;
    struct history_snapshot *snapshot;
    void (*done)(void *data);
    void *done_data;
};

struct trusted_history *trusted_history_new(const struct known_deps *deps)
{
    struct trusted_history *history = memory_new(sizeof *history);
    history->deps = deps;
    history->folder = history->changing_lock = -1;
    pthread_mutex_init(&history->lock, NULL);
    return history;
}

/* Repositories inside a workspace.
 *
 * Only the commits in a project's own repository are recorded. A run can also commit in a submodule
 * or a nested repository, in which gatehouse may be started later. So a workspace in which a run
 * has changed one is marked with the file `nested`, and no repository below it has a trusted
 * history. The mark is on the workspace because a run can move what lies in it. */

static bool changes_other_repository(const struct project *project, const char *path)
{
    bool in_git_folder = strcasestr(path, "/.git/") || strcasecmp(path_name(path), ".git") == 0;
    if (!in_git_folder || text_ends(path, "/index") || text_ends(path, "/index.lock"))
        return false;
    AUTO_FREE char *dot_git = path_join(project->workspace, ".git");
    const char *own = project->git_common_dir ?: dot_git;
    return !path_within(path, own) ||
           strncasecmp(path + strlen(own), "/modules", strlen("/modules")) == 0 ||
           strcasestr(path + strlen(own), "/.git");
}

static int mark_workspace(const char *workspace)
{
    AUTO_FD int folder = known_folder_open(workspace, true);
    if (folder < 0)
        return folder;
    if (faccessat(folder, "nested", F_OK, 0) == 0)
        return 0;
    return known_folder_write(folder, "nested", &(struct buffer){ 0 });
}

static bool lies_in_marked_workspace(const char *path, const char *own_root)
{
    AUTO_FREE char *parent = path_parent(path);
    if (text_equal(parent, path))
        return false;
    AUTO_FD int folder = text_equal(parent, own_root) ? -1 : known_folder_open(parent, false);
    return (folder >= 0 && faccessat(folder, "nested", F_OK, 0) == 0) ||
           lies_in_marked_workspace(parent, own_root);
}

/* Changes. */

static int open_folder(struct trusted_history *history)
{
    if (history->folder < 0)
        history->folder = known_folder_open(history->deps->project->root, true);
    return history->folder < 0 ? history->folder : 0;
}

static void use_tips(struct trusted_history *history, const struct buffer *tips)
{
    const struct history_snapshot *old = history->snapshot;
    if (old && old->tips.length == tips->length &&
        memcmp(buffer_text(&old->tips), buffer_text(tips), tips->length) == 0)
        return;
    history->snapshot = memory_new(sizeof *history->snapshot);
    history->snapshot->older = old;
    git_ids_add_all(&history->snapshot->tips, tips);
}

static int join_locked(struct trusted_history *history)
{
    AUTO_BUFFER struct buffer tips = { 0 };
    int lock = open_folder(history) ?: run_commits_join(history->deps, history->folder, &tips);
    if (lock < 0)
        return lock;
    history->changing_lock = lock;
    history->changing = true;
    use_tips(history, &tips);
    return 0;
}

int trusted_history_before_change(struct trusted_history *history, const char *path)
{
    const struct project *project = history->deps->project;
    int result = 0;
    if (!history->changing) {
        history->began_changing = true;
        pthread_mutex_lock(&history->lock);
        result = history->changing ? 0 : join_locked(history);
        pthread_mutex_unlock(&history->lock);
    }
    if (result == 0 && !history->noted_nested && changes_other_repository(project, path)) {
        result = mark_workspace(project->workspace);
        history->noted_nested = result == 0;
    }
    return result;
}

/* A change that is still under way joins again, and leaves the baseline for the next run. */
static void *leave(void *data)
{
    struct trusted_history *history = data;
    pthread_mutex_lock(&history->lock);
    if (atomic_exchange(&history->changing, false))
        run_commits_leave(history->deps, history->folder, fd_take(&history->changing_lock));
    pthread_mutex_unlock(&history->lock);
    loop_post(history->deps->notices->loop, history->done, history->done_data);
    return NULL;
}

void trusted_history_finish(struct trusted_history *history, void (*done)(void *data), void *data)
{
    pthread_t thread;
    history->done = done;
    history->done_data = data;
    if (history->began_changing && pthread_create(&thread, NULL, leave, history) == 0)
        pthread_detach(thread);
    else
        loop_post(history->deps->notices->loop, done, data);
}

/* Searches. */

static struct history_snapshot *load_snapshot_locked(struct trusted_history *history)
{
    const struct project *project = history->deps->project;
    if (!history->snapshot) {
        AUTO_BUFFER struct buffer tips = { 0 };
        if (open_folder(history) == 0)
            run_commits_update(history->deps, history->folder, &tips);
        use_tips(history, &tips);
    }
    struct history_snapshot *snapshot = history->snapshot;
    if (!snapshot->loaded)
        snapshot->usable =
            snapshot->tips.length && !lies_in_marked_workspace(project->workspace, project->root) &&
            !lies_in_marked_workspace(project->root, project->root) &&
            run_commits_load_trust(history->folder, &snapshot->tips, &snapshot->trust) == 0;
    snapshot->loaded = true;
    return snapshot->usable ? snapshot : NULL;
}

static bool has_version(const struct buffer *entries, const struct known_version *version)
{
    const struct git_entry *entry = (const void *)buffer_text(entries);
    if (!version || !entries->length)
        return entries->length;
    struct git_id id = git_id_of(entry->id.size, "blob", version->content);
    for (size_t left = entries->length / sizeof *entry; left--; entry++) {
        bool type_matches = version->symlink
                                ? entry->type == GIT_SYMLINK
                                : entry->type == GIT_EXECUTABLE ||
                                      (entry->type == GIT_FILE && !version->executable);
        if (type_matches && git_id_equal(&entry->id, &id))
            return true;
    }
    return false;
}

static void free_cached(void *data)
{
    AUTO_FREE struct cached_versions *cached = data;
    buffer_release(&cached->entries);
}

/* A longer search finds all that a shorter one did. */
static void cache_locked(struct history_snapshot *snapshot, const struct buffer *paths,
                         struct buffer *entries, bool exhausted)
{
    if (snapshot->cache.count >= MAX_CACHED_PATHS || snapshot->cached_bytes > MAX_CACHED_BYTES) {
        hash_table_release(&snapshot->cache, free_cached);
        snapshot->cached_bytes = 0;
    }
    struct cached_versions *cached = hash_table_get(&snapshot->cache, paths->data, paths->length);
    if (!cached) {
        cached = memory_new(sizeof *cached);
        hash_table_put(&snapshot->cache, paths->data, paths->length, cached);
        snapshot->cached_bytes += paths->length;
    }
    cached->exhausted |= exhausted;
    if (entries->length <= cached->entries.length)
        return;
    snapshot->cached_bytes += entries->length - cached->entries.length;
    buffer_release(&cached->entries);
    buffer_add(&cached->entries, entries->data, entries->length);
}

static bool search(struct trusted_history *history, struct history_snapshot *snapshot,
                   const struct buffer *paths, const struct known_version *version)
{
    const struct project *project = history->deps->project;
    struct repository repository = { history->deps, project->git_common_dir, project->git_dir };
    const struct git_id *first_tip = (const void *)snapshot->tips.data;
    struct git_id wanted =
        version ? git_id_of(first_tip->size, "blob", version->content) : (struct git_id){ 0 };
    AUTO_BUFFER struct buffer entries = { 0 };
    int result = repository_find_versions(&repository, &snapshot->tips, &snapshot->trust, paths,
                                          version ? &wanted : NULL, &entries);
    if (result < 0)
        return false;
    /* The search stops at the blob even if that has another mode. */
    bool stopped_early =
        !version || memmem(buffer_text(&entries), entries.length, &wanted, sizeof wanted);
    pthread_mutex_lock(&history->lock);
    cache_locked(snapshot, paths, &entries, result == 1 || !stopped_early);
    pthread_mutex_unlock(&history->lock);
    return has_version(&entries, version);
}

/* git tracks nothing in a .git folder. */
static bool can_be_tracked(const char *path)
{
    AUTO_FREE char *enclosed = string_format("/%s/", path);
    return path[0] != '/' && !strstr(enclosed, "/.git/");
}

bool trusted_history_has(struct trusted_history *history, const struct string_list *paths,
                         const struct known_version *version)
{
    AUTO_BUFFER struct buffer key = { 0 };
    for (size_t i = 0; i < paths->count; i++)
        if (can_be_tracked(paths->items[i]))
            buffer_add(&key, paths->items[i], strlen(paths->items[i]) + 1);
    if (!key.length || !history->deps->project->git_common_dir)
        return false;

    pthread_mutex_lock(&history->lock);
    struct history_snapshot *snapshot = load_snapshot_locked(history);
    const struct cached_versions *cached =
        snapshot ? hash_table_get(&snapshot->cache, key.data, key.length) : NULL;
    bool found = cached && has_version(&cached->entries, version);
    bool answered = found || !snapshot || (cached && (!version || cached->exhausted));
    pthread_mutex_unlock(&history->lock);
    return answered ? found : search(history, snapshot, &key, version);
}
