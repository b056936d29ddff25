/* Each line of `tips` is "tip ID". Each line of `commits` is one of
 *
 *   clean ID     a tip from before any run made a commit
 *   run ID       a commit that a run made or fetched
 *   barrier ID   one that may be a run's, and whose ancestors could not be listed
 */
#include "supervisor/known/run_commits.h"

#include "share/base/text.h"
#include "supervisor/known/known_folder.h"

#include <fcntl.h>

enum { MAX_FILE_BYTES = 32 << 20, MAX_FORMER_TIPS = 1000, LOCK_TIMEOUT_MS = 30000 };

void commit_trust_release(struct commit_trust *trust)
{
    buffer_release(&trust->clean);
    buffer_release(&trust->untrusted);
    buffer_release(&trust->barriers);
}

static void parse_lines(const struct buffer *text, const char *word, struct buffer *ids)
{
    struct git_id id;
    for (size_t at = 0; at < text->length; at += strcspn(text->data + at, "\n") + 1)
        if (text_starts(text->data + at, word) && git_id_parse(text->data + at + strlen(word), &id))
            git_ids_add(ids, &id);
}

static void format_lines(const struct buffer *ids, const char *word, struct buffer *text)
{
    FOR_EACH_GIT_ID (id, ids)
        buffer_add_format(text, "%s%s\n", word, git_id_hex(id).text);
}

static void parse_untrusted(const struct buffer *text, struct commit_trust *trust)
{
    parse_lines(text, "run ", &trust->untrusted);
    parse_lines(text, "barrier ", &trust->barriers);
}

/* A commit stays a run's when the repository is moved or cloned, and so becomes another project. */
static void add_all_projects(struct commit_trust *trust)
{
    AUTO_FREE char *path = known_folder_parent();
    AUTO_DIR DIR *parent = opendir(path);
    size_t room = MAX_FILE_BYTES;
    for (const struct dirent *entry; parent && (entry = readdir(parent));) {
        AUTO_FD int folder = openat(dirfd(parent), entry->d_name, O_PATH | O_CLOEXEC);
        AUTO_BUFFER struct buffer text = { 0 };
        if (entry->d_name[0] == '.' || known_folder_read(folder, "commits", room, &text) < 0)
            continue;
        parse_untrusted(&text, trust);
        room -= text.length;
    }
}

/* Until a run has made a commit, all tips are clean. */
static int read_commits(int folder, const struct buffer *tips, struct buffer *text)
{
    int result = known_folder_read(folder, "commits", MAX_FILE_BYTES, text);
    if (result == -ENOENT)
        format_lines(tips, "clean ", text);
    return result == -ENOENT ? 0 : result;
}

int run_commits_load_trust(int folder, const struct buffer *tips, struct commit_trust *trust)
{
    AUTO_BUFFER struct buffer text = { 0 };
    int result = read_commits(folder, tips, &text);
    if (result < 0)
        return result;
    parse_lines(&text, "clean ", &trust->clean);
    parse_untrusted(&text, trust);
    add_all_projects(trust);
    git_ids_make_set(&trust->untrusted);
    git_ids_make_set(&trust->barriers);
    return 0;
}

static int record_new_commits(const struct repository *repository, int folder,
                              const struct buffer *baseline, const struct buffer *tips)
{
    AUTO_BUFFER struct buffer new_tips = { 0 }, old_tips = { 0 }, text = { 0 };
    git_ids_add_missing(&new_tips, tips, baseline);
    if (!new_tips.length)
        return 0;
    AUTO_TRUST struct commit_trust listed = { 0 }, found = { 0 };
    int result = read_commits(folder, baseline, &text);
    parse_untrusted(&text, &listed);
    git_ids_add_all(&old_tips, baseline);
    parse_lines(&text, "clean ", &old_tips);
    git_ids_make_set(&listed.barriers);
    if (result == 0)
        result = repository_find_new(repository, &new_tips, &old_tips, &listed.barriers,
                                     &found.untrusted, &found.barriers);
    if (result < 0)
        return result;

    AUTO_BUFFER struct buffer unlisted = { 0 };
    git_ids_add_missing(&unlisted, &found.untrusted, &listed.untrusted);
    if (!unlisted.length && !found.barriers.length)
        return 0;
    format_lines(&unlisted, "run ", &text);
    format_lines(&found.barriers, "barrier ", &text);
    return text.length > MAX_FILE_BYTES ? -EFBIG : known_folder_write(folder, "commits", &text);
}

/* Appends the tips, and records what is new among them unless baseline is NULL. */
static int examine(const struct known_deps *deps, const struct project *project, int folder,
                   const struct buffer *baseline, struct buffer *tips)
{
    if (!project->git_common_dir)
        return 0;
    struct repository repository = { deps, project->git_common_dir, project->git_dir };
    AUTO_BUFFER struct buffer listed = { 0 };
    int result = repository_list_tips(&repository, &listed);
    if (result == 0 && baseline)
        result = record_new_commits(&repository, folder, baseline, &listed);
    git_ids_add_all(tips, &listed);
    return result;
}

/* The run may have made the workspace a repository, or pointed it to another. */
static int examine_workspace(const struct known_deps *deps, int folder,
                             const struct buffer *baseline, struct buffer *tips)
{
    AUTO(project_release) struct project now = { 0 };
    struct error ignored;
    int result = examine(deps, deps->project, folder, baseline, tips);
    if (project_find(deps->project->workspace, &now, &ignored) < 0 ||
        text_equal(now.git_common_dir, deps->project->git_common_dir))
        return result;
    return examine(deps, &now, folder, baseline, tips) ?: result;
}

static int store_baseline(int folder, const struct buffer *tips)
{
    AUTO_BUFFER struct buffer text = { 0 };
    format_lines(tips, "tip ", &text);
    return known_folder_write(folder, "tips", &text);
}

/* A live run may put back a branch that it has deleted, which does not make its commits new. */
static void keep_former_tips(struct buffer *tips, const struct buffer *baseline)
{
    size_t max_length = tips->length + MAX_FORMER_TIPS * sizeof(struct git_id);
    git_ids_add_missing(tips, baseline, tips);
    if (tips->length > max_length)
        buffer_resize(tips, max_length);
}

/* The caller holds the history lock, so no run can join. Fails only if a baseline is needed and
 * there is none: an older or smaller one errs on the side of distrust. */
static int update_locked(const struct known_deps *deps, int folder, bool joining,
                         struct buffer *safe_tips)
{
    AUTO_BUFFER struct buffer text = { 0 }, baseline = { 0 }, tips = { 0 };
    int loaded = known_folder_read(folder, "tips", MAX_FILE_BYTES, &text);
    if (loaded < 0 && loaded != -ENOENT)
        return loaded == -EPROTO ? 0 : loaded;
    bool has_baseline = loaded == 0;
    parse_lines(&text, "tip ", &baseline);

    /* Tested before the tips are listed: a run that dies in between may have moved one. */
    bool others_live = known_folder_is_locked(folder, KNOWN_LOCK_CHANGING);
    if (examine_workspace(deps, folder, has_baseline ? &baseline : NULL, &tips) < 0) {
        git_ids_add_all(safe_tips, &baseline);
        return joining && !has_baseline ? store_baseline(folder, &baseline) : 0;
    }
    if (others_live)
        keep_former_tips(&tips, &baseline);
    git_ids_add_all(safe_tips, &tips);
    if (joining || others_live) {
        int result = store_baseline(folder, &tips);
        return has_baseline ? 0 : result;
    }
    unlinkat(folder, "tips", 0);
    return 0;
}

int run_commits_update(const struct known_deps *deps, int folder, struct buffer *tips)
{
    AUTO_FD int history = known_folder_lock(folder, KNOWN_LOCK_HISTORY, LOCK_TIMEOUT_MS);
    return history < 0 ? history : update_locked(deps, folder, false, tips);
}

int run_commits_join(const struct known_deps *deps, int folder, struct buffer *tips)
{
    AUTO_FD int history = known_folder_lock(folder, KNOWN_LOCK_HISTORY, LOCK_TIMEOUT_MS);
    int result = history < 0 ? history : update_locked(deps, folder, true, tips);
    return result ?: known_folder_lock(folder, KNOWN_LOCK_CHANGING, 0);
}

void run_commits_leave(const struct known_deps *deps, int folder, int lock)
{
    AUTO_BUFFER struct buffer tips = { 0 };
    close(lock);
    run_commits_update(deps, folder, &tips);
}
