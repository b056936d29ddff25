#include "supervisor/undo/lost_work.h"

#include "audit/undo/journal_dir.h"
#include "audit/undo/timeline.h"
#include "policies/content/plain_values.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/loss_job.h"
#include "supervisor/helpers/git/removal_job.h"
#include "supervisor/known/repository.h"

#include <pthread.h>

enum { MAX_FILE_BYTES = 64 << 20, MAX_LISTED = 100, MAX_LISTED_BYTES = 300 };

struct lost_work {
    struct known_deps deps;
    const struct audit_run *run;
    pthread_mutex_t lock;
    struct hash_table accepted; /* by path */
};

struct lost_work *lost_work_new(const struct known_deps *deps, const struct audit_run *run)
{
    struct lost_work *lost = memory_new(sizeof *lost);
    lost->deps = *deps;
    lost->run = run;
    pthread_mutex_init(&lost->lock, NULL);
    return lost;
}

void work_loss_release(struct work_loss *loss)
{
    buffer_release(&loss->preview);
    buffer_release(&loss->risk);
    string_list_release(&loss->older);
}

void lost_work_accept(struct lost_work *lost, const struct work_loss *loss)
{
    pthread_mutex_lock(&lost->lock);
    for (size_t i = 0; i < loss->older.count; i++)
        hash_table_put(&lost->accepted, loss->older.items[i], strlen(loss->older.items[i]), lost);
    pthread_mutex_unlock(&lost->lock);
}

static bool was_accepted(struct lost_work *lost, const char *path)
{
    pthread_mutex_lock(&lost->lock);
    bool accepted = hash_table_get(&lost->accepted, path, strlen(path));
    pthread_mutex_unlock(&lost->lock);
    return accepted;
}

/* Asking git. */

static void add_if_readable(const struct known_deps *deps, const char *folder, struct buffer *list)
{
    if (folder && deps->rules_allow(KIND_READ, folder, deps->data))
        buffer_add(list, folder, strlen(folder) + 1);
}

/* Where a push goes depends on the user's settings, and on those in its environment. */
static void add_push_settings(const struct lost_work *lost, const struct string_list *environment,
                              struct buffer *readable, struct buffer *variables)
{
    static const char *const files[] = { ".gitconfig", ".config/git" };
    const char *home = lost->deps.project->home;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO_FREE char *path = path_join(home, files[i]);
        AUTO_FREE char *real = io_real_path(path);
        buffer_add(readable, real, strlen(real) + 1);
    }
    buffer_add_format(variables, "HOME=%s%c", home, '\0');
    for (size_t i = 0; i < environment->count; i++)
        if (value_is_one_of(environment->items[i], "GIT_CONFIG_COUNT=* GIT_CONFIG_KEY_* "
                                                   "GIT_CONFIG_VALUE_* GIT_CONFIG_PARAMETERS=*"))
            buffer_add(variables, environment->items[i], strlen(environment->items[i]) + 1);
}

/* Returns -ENOENT if the command would find no repository. */
static int run_job(const struct lost_work *lost, const struct git_invocation *git,
                   struct buffer *output)
{
    const struct known_deps *deps = &lost->deps;
    AUTO_FREE char *common_dir = NULL;
    AUTO_FREE char *top = repository_find_above(git->folder, &common_dir);
    if (!top && !git->git_dir)
        return -ENOENT;
    AUTO_FREE char *program = repository_find_git(deps);
    if (!program)
        return -ENOEXEC;

    AUTO_BUFFER struct buffer readable = { 0 }, argv = { 0 }, variables = { 0 }, input = { 0 };
    const char *const folders[] = { deps->project->workspace,
                                    deps->project->git_common_dir,
                                    top,
                                    common_dir,
                                    git->git_dir,
                                    git->work_tree,
                                    git->removed };
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        add_if_readable(deps, folders[i], &readable);
    if (git->discard->push)
        add_push_settings(lost, git->environment, &readable, &variables);
    for (size_t i = 0; i < git->argv->count; i++)
        buffer_add(&argv, git->argv->items[i], strlen(git->argv->items[i]) + 1);
    job_add_part(&input, &lost->run->started_ms, sizeof lost->run->started_ms);
    job_add_text(&input, program);
    job_add_part(&input, readable.data, readable.length);
    job_add_text(&input, common_dir);
    job_add_text(&input, git->folder);
    job_add_text(&input, git->git_dir);
    job_add_text(&input, git->work_tree);
    job_add_part(&input, argv.data, argv.length);
    job_add_part(&input, variables.data, variables.length);
    return job_run(&loss_job, deps->launcher, &input, -1, output) < 0 ? -EIO : 0;
}

struct loss_reply {
    const char *top;
    struct buffer kept;
    struct string_list lost;
};

static void loss_reply_release(struct loss_reply *reply)
{
    buffer_release(&reply->kept);
    string_list_release(&reply->lost);
}

static bool read_reply(const struct buffer *output, struct loss_reply *reply)
{
    struct buffer top, kept, lost;
    size_t offset = 0;
    if (!job_next_part(output, &offset, &top) || !job_next_part(output, &offset, &kept) ||
        !job_next_part(output, &offset, &lost) || kept.length % sizeof(struct git_id))
        return false;
    reply->top = top.data;
    buffer_add(&reply->kept, kept.data, kept.length);
    FOR_EACH_GIT_ID (id, &reply->kept)
        if (!git_id_is_valid(id))
            return false;
    string_list_add_block(&reply->lost, lost.data, lost.length);
    return !string_list_contains(&reply->lost, "");
}

/* Asking the journal. Where there is none, or it has gaps, a file looks as if the run had not
 * changed it, and so counts as older. */

struct run_changes {
    struct journal_dir journal;
    struct journal_records records;
    struct timeline timeline;
};

static void run_changes_load(struct run_changes *changes, const struct audit_run *run)
{
    struct error ignored;
    if (journal_dir_open(&changes->journal, run, &ignored) == 0 &&
        journal_dir_read(&changes->journal, 0, &changes->records, &ignored) == 0)
        timeline_replay(&changes->timeline, &changes->records, 0);
}

static void run_changes_release(struct run_changes *changes)
{
    timeline_release(&changes->timeline);
    records_release(&changes->records);
    journal_dir_close(&changes->journal);
}

static const struct timeline_node *find_at_start(const struct timeline *timeline, const char *path)
{
    const struct timeline_node *node = timeline->root.then;
    while (node && *path++ == '/') {
        size_t length = strcspn(path, "/");
        const struct timeline_entry *entry = hash_table_get(&node->names, path, length);
        node = entry ? entry->then : NULL;
        path += length;
    }
    return node;
}

/* Whether git keeps what the file held before the run first changed it. */
static bool original_is_kept(const struct run_changes *changes, const struct timeline_node *node,
                             const struct buffer *kept)
{
    const struct journal_record *saved = node->content;
    AUTO_BUFFER struct buffer content = { 0 };
    if (!saved)
        return false;
    if (S_ISLNK(saved->info.mode)) {
        buffer_add_text(&content, saved->other);
    } else if (S_ISREG(saved->info.mode) && saved->info.size) {
        AUTO_FD int fd = journal_dir_open_content(&changes->journal, saved->value);
        if (fd < 0 || io_read_all(fd, MAX_FILE_BYTES, &content) < 0)
            return false;
    }
    return !content.length || git_ids_contain_text(kept, &content);
}

static bool is_older(struct lost_work *lost, const struct run_changes *changes, const char *path,
                     char age, const struct buffer *kept)
{
    const struct timeline_entry *entry = timeline_find(&changes->timeline, path);
    const struct timeline_node *then = find_at_start(&changes->timeline, path);
    const struct timeline_node *now = entry ? entry->now : NULL;
    bool changed_by_run = entry ? entry->changed != NULL : then && then->changed;
    if (age == LOSS_OLD || !changed_by_run || (entry && entry->changed_outside))
        return true;
    if (age == LOSS_SUPERSEDED || was_accepted(lost, path))
        return false;
    /* The file that is there may have been moved there, and one that was moved away is safe. */
    return (now && !now->created && !original_is_kept(changes, now, kept)) ||
           (then && then->content && !original_is_kept(changes, then, kept));
}

static void add_list(struct buffer *preview, const char *heading, const struct string_list *names)
{
    if (names->count)
        buffer_add_format(preview, "!%s\n", heading);
    for (size_t i = 0; i < names->count && i < MAX_LISTED; i++) {
        buffer_add_byte(preview, '-');
        text_add_safe(preview, names->items[i], strnlen(names->items[i], MAX_LISTED_BYTES), false);
        buffer_add_byte(preview, '\n');
    }
    if (names->count > MAX_LISTED)
        buffer_add_format(preview, "!and %zu more\n", names->count - MAX_LISTED);
}

static void sort_by_age(struct lost_work *lost, const struct git_discard *discard,
                        const struct loss_reply *reply, struct work_loss *loss)
{
    AUTO(run_changes_release) struct run_changes changes = { .journal = JOURNAL_CLOSED };
    AUTO_STRINGS struct string_list older = { 0 }, own = { 0 };
    bool cleans = discard->op == DISCARD_UNTRACKED;
    if (reply->lost.count && !cleans)
        run_changes_load(&changes, lost->run);
    for (size_t i = 0; i < reply->lost.count; i++) {
        const char *name = reply->lost.items[i] + 1;
        AUTO_FREE char *path = path_join(reply->top, name);
        bool old = cleans || is_older(lost, &changes, path, reply->lost.items[i][0], &reply->kept);
        string_list_add(old ? &older : &own, name);
        if (old && discard->overwrites_files)
            string_list_give(&loss->older, TAKE(path));
    }
    add_list(&loss->preview,
             cleans ? "untracked files that would be removed:"
                    : "uncommitted work from before the run that would be lost:",
             &older);
    add_list(&loss->preview, "the run's own changes that would be lost:", &own);
    if (!reply->lost.count)
        buffer_add_text(&loss->preview, "!no uncommitted work would be lost\n");
    loss->harmless = !cleans && !older.count;
    size_t count = older.count ?: own.count;
    if (!count)
        buffer_add_text(&loss->risk, "It would destroy no uncommitted work, as the files are now.");
    else if (cleans)
        buffer_add_format(&loss->risk, "It deletes %zu %s that git does not have.", count,
                          count == 1 ? "file or folder" : "files or folders");
    else
        buffer_add_format(&loss->risk, "It destroys %s uncommitted work in %zu file%s.",
                          older.count ? "your own" : "the run's", count, count == 1 ? "" : "s");
}

static void give_up(struct work_loss *loss, const char *what, const char *risk)
{
    buffer_add_format(&loss->preview, "!gatehouse could not tell what would be %s\n", what);
    buffer_add_text(&loss->risk, risk);
}

void lost_work_find(struct lost_work *lost, const struct git_invocation *git,
                    struct work_loss *loss)
{
    AUTO_BUFFER struct buffer output = { 0 };
    AUTO(loss_reply_release) struct loss_reply reply = { 0 };
    int result = run_job(lost, git, &output);
    if (result == -ENOENT)
        loss->harmless = git->discard->op != DISCARD_UNTRACKED;
    else if (result == 0 && read_reply(&output, &reply))
        sort_by_age(lost, git->discard, &reply, loss);
    else
        give_up(loss, "lost", "It may destroy uncommitted work.");
}

static bool read_description(const struct buffer *output, struct work_loss *loss)
{
    struct buffer preview, risk;
    size_t offset = 0;
    if (!job_next_part(output, &offset, &preview) || !job_next_part(output, &offset, &risk))
        return false;
    buffer_add_text(&loss->preview, preview.data);
    buffer_add_text(&loss->risk, risk.data);
    return true;
}

/* The job sees the host's files, and the run may have its own at the path that a variable names. */
static bool has_other_settings(const struct lost_work *lost, const struct string_list *environment)
{
    const char *home = lost->deps.project->home;
    for (size_t i = 0; i < environment->count; i++) {
        const char *variable = environment->items[i];
        const char *value = variable + strcspn(variable, "=");
        /* Gemini CLI sets this for every command, and the job reads no system settings either. */
        if (text_equal(variable, "GIT_CONFIG_SYSTEM=/dev/null"))
            continue;
        if (value_is_one_of(variable, "GIT_CONFIG_GLOBAL=* GIT_CONFIG_SYSTEM=* GIT_COMMON_DIR=*"))
            return true;
        if (!*value++ || !value_is_one_of(variable, "HOME=* XDG_CONFIG_HOME=*"))
            continue;
        AUTO_FREE char *real = io_real_path(value);
        AUTO_FREE char *config = path_join(home, ".config");
        AUTO_FREE char *usual = io_real_path(*variable == 'H' ? home : config);
        if (!text_equal(real, usual))
            return true;
    }
    return false;
}

void lost_work_preview_push(struct lost_work *lost, const struct git_invocation *git,
                            struct work_loss *loss)
{
    AUTO_BUFFER struct buffer output = { 0 };
    if (has_other_settings(lost, git->environment))
        give_up(loss, "pushed: its environment names other git settings",
                "It may publish any commits, to any address, and may force.");
    else if (run_job(lost, git, &output) < 0 || !read_description(&output, loss))
        give_up(loss, "pushed", "It may publish any commits, and may force.");
}

void lost_work_preview_removal(struct lost_work *lost, const char *path, struct work_loss *loss)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    if (S_ISLNK(info.st_mode)) {
        buffer_add_text(&loss->risk, "It deletes a symlink, and leaves what that leads to.");
        return;
    }
    AUTO_FREE char *common_dir = NULL;
    AUTO_FREE char *top = repository_find_above(path, &common_dir);
    AUTO_FREE char *program = common_dir ? repository_find_git(&lost->deps) : NULL;
    AUTO_BUFFER struct buffer input = { 0 }, output = { 0 };
    job_add_text(&input, path);
    job_add_text(&input, program);
    job_add_text(&input, top);
    job_add_text(&input, common_dir);
    if (job_run(&removal_job, lost->deps.launcher, &input, -1, &output) < 0 ||
        !read_description(&output, loss))
        give_up(loss, "lost", "It may delete files that git does not have.");
}
