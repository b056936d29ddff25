#include "tui/client/worktree.h"

#include "audit/query/query.h"
#include "audit/undo/git_files.h"
#include "audit/undo/git_refs.h"
#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/undo.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

enum { MAX_NUMBER = 10000, MAX_LISTED = 10 };

struct worktree {
    struct worktree_record record;
    int lock;     /* the record's */
    char *folder; /* holds all of this project's worktrees */
    char *base;
    char *untouched;   /* its fingerprint before the run's command began */
    int64_t filled_ns; /* when it was complete, before any `setup` line */
    bool set_up;
    bool edited_outside; /* it was set up, and holds a change that is not the run's */
    int64_t run;
};

static void worktree_release(struct worktree **holder)
{
    struct worktree *worktree = *holder;
    if (!worktree)
        return;
    worktree_record_release(&worktree->record);
    fd_close(&worktree->lock);
    free(worktree->folder);
    free(worktree->base);
    free(worktree->untouched);
    free(worktree);
}

/* line, unless NULL, gets the first line of the output. */
static int run_git(const char *folder, const char *const *arguments, char **line,
                   struct error *error)
{
    AUTO_BUFFER struct buffer output = { 0 };
    int status = run_tool_git(folder, folder, arguments, NULL, &output, error);
    if (status == 0 && line)
        *line = memory_copy(buffer_text(&output), strcspn(buffer_text(&output), "\n"));
    return status > 0 ? -EIO : status;
}

#define GIT(folder, line, error, ...)                                                              \
    run_git(folder, (const char *const[]){ __VA_ARGS__, NULL }, line, error)

int worktree_lock_project(const char *folder, struct error *error)
{
    io_make_folders(folder, S_IRWXU);
    AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0)
        return error_errno(error, errno, "cannot lock %s", folder);
    return fd_take(&fd);
}

/* Dropped work comes back where it was, so its place stays free. The record of a worktree that a
 * person has removed is deleted, so that it is not taken for that of a new one in its place. */
static void list_reserved(const struct worktree *worktree, struct string_list *paths)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    worktree_record_list(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_WORKTREE_RECORD struct worktree_record record = { 0 };
        if (worktree_record_load(folders.items[i], &record, &(struct error){ "" }) < 0 ||
            !path_within(record.path, worktree->folder) || record.stage == WORKTREE_MERGED)
            continue;
        if (record.stage != WORKTREE_WAITING)
            string_list_add(paths, record.path);
        else if (access(record.path, F_OK) < 0 && errno == ENOENT)
            io_remove_tree(AT_FDCWD, record.folder);
    }
}

/* A remote's branch of that name may belong to a pull request. */
static bool is_branch_taken(const char *repository, const char *name, struct error *error)
{
    AUTO_FREE char *local = string_format("refs/heads/gatehouse/%s", name);
    AUTO_FREE char *remote = string_format("refs/remotes/*/gatehouse/%s", name);
    AUTO_FREE char *found = NULL;
    return GIT(repository, &found, error, "for-each-ref", "--format=%(refname)", local, remote) ==
               0 &&
           found && *found;
}

static int choose_name(struct worktree *worktree, const char *name, struct error *error)
{
    struct worktree_record *record = &worktree->record;
    AUTO_FREE char *plain = worktree_record_plain_name(name && name[0] ? name : "run");
    AUTO_STRINGS struct string_list reserved = { 0 };
    list_reserved(worktree, &reserved);
    for (int number = 1; number < MAX_NUMBER; number++) {
        AUTO_FREE char *chosen =
            number == 1 && name ? string_copy(plain) : string_format("%s-%d", plain, number);
        free(record->path);
        record->path = path_join(worktree->folder, chosen);
        if (access(record->path, F_OK) == 0 || string_list_contains(&reserved, record->path) ||
            is_branch_taken(record->repository, chosen, error))
            continue;
        record->reference = string_format("refs/heads/gatehouse/%s", chosen);
        return 0;
    }
    return error_message(error, EEXIST, "%s holds too many worktrees", worktree->folder);
}

static int add_worktree(struct worktree *worktree, const char *name, struct error *error)
{
    struct worktree_record *record = &worktree->record;
    AUTO_FD int lock = worktree_lock_project(worktree->folder, error);
    int result = lock < 0 ? lock : choose_name(worktree, name, error);
    /* --force, since git remembers a worktree whose folder a person has deleted. */
    if (result == 0)
        result = GIT(record->repository, NULL, error, "worktree", "add", "-q", "--force",
                     "--no-checkout", "-b", worktree_record_branch(record), record->path,
                     worktree->base);
    if (result == 0)
        result = GIT(record->path, &record->git_dir, error, "rev-parse", "--absolute-git-dir");
    record->made_ms = clock_wall_ms();
    if (result == 0)
        result = worktree_record_save(record, error);
    if (result == 0 && (worktree->lock = worktree_record_lock(record, true)) < 0)
        result = error_errno(error, worktree->lock, "cannot lock %s", record->folder);
    return result;
}

/* The branch goes first, and only if it has not moved. */
static int remove_worktree(const struct worktree *worktree, struct error *error)
{
    const struct worktree_record *record = &worktree->record;
    AUTO_FD int lock = worktree_lock_project(worktree->folder, error);
    if (lock < 0)
        return lock;
    int result = GIT(record->repository, NULL, error, "update-ref", "--no-deref", "-d",
                     record->reference, worktree->base);
    if (result == 0)
        result = io_remove_tree(AT_FDCWD, record->path);
    AUTO_FREE char *parent = path_parent(record->git_dir);
    AUTO_FD int pinned = nofollow_pin(parent, NULL);
    if (result == 0)
        result = io_remove_tree(pinned, path_name(record->git_dir));
    return result == 0 && record->folder ? io_remove_tree(AT_FDCWD, record->folder) : result;
}

static int make_folder(struct worktree *worktree, const struct project *project,
                       struct error *error)
{
    AUTO_FREE char *data = NULL;
    int result = xdg_dir_make(XDG_DIR_DATA, &data, error);
    if (result == 0)
        worktree->folder = worktree_record_project_folder(project->root);
    return result;
}

/* Git LFS gets no server, since a run could have named any in .lfsconfig. A file that is not stored
 * yet stays a pointer. */
static int check_out(const char *path, struct error *error)
{
    return GIT(path, NULL, error, "-c", "lfs.url=file:///dev/null", "-c",
               "lfs.skipDownloadErrors=true", "reset", "-q", "--hard", "--no-recurse-submodules");
}

int worktree_create(const struct project *project, const char *name, struct worktree **made,
                    struct error *error)
{
    if (!project->git_common_dir)
        return error_message(error, EINVAL, "--worktree needs a git repository, and %s is in none",
                             project->workspace);
    AUTO(worktree_release) struct worktree *worktree = memory_new(sizeof *worktree);
    struct worktree_record *record = &worktree->record;
    worktree->lock = -1;
    record->repository = string_copy(project->git_common_dir);
    record->project = string_copy(project->root);
    record->checkout = string_copy(project->workspace);
    int result =
        GIT(project->workspace, &worktree->base, error, "rev-parse", "--verify", "HEAD^{commit}");
    if (result < 0 && strstr(error->message, "Needed a single revision"))
        return error_message(error, EINVAL,
                             "--worktree needs a commit to start from, and %s has none",
                             project->workspace);
    if (result == 0)
        result = make_folder(worktree, project, error);
    if (result == 0)
        result = add_worktree(worktree, name, error);
    if (result == 0)
        result = check_out(record->path, error);
    if (result < 0 && record->git_dir)
        remove_worktree(worktree, &(struct error){ "" });
    if (result < 0)
        return error_prefix(error, result, "cannot make a worktree");
    worktree_mark_untouched(worktree);
    *made = TAKE(worktree);
    return 0;
}

const char *worktree_path(const struct worktree *worktree)
{
    return worktree->record.path;
}

const char *worktree_reference(const struct worktree *worktree)
{
    return worktree->record.reference;
}

static bool made_branch(const struct worktree_record *record, const char *ref)
{
    for (size_t i = 0; i < record->made_branches.count; i++)
        if (text_equal(strstr(record->made_branches.items[i], "refs/"), ref))
            return true;
    return false;
}

/* A run can write HEAD, so HEAD counts only if it names a branch that the first run made. */
static char *branch_to_continue(const struct worktree_record *record)
{
    AUTO_FREE char *file = path_join(record->git_dir, "HEAD");
    AUTO_FREE char *head = git_refs_read_loose(file);
    const char *ref = head && text_starts(head, "ref: ") ? head + strlen("ref: ") : NULL;
    return string_copy(ref && made_branch(record, ref) ? ref : record->reference);
}

char *worktree_find_own_branch(const struct project *project)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    AUTO_FREE char *worktrees = worktree_record_worktrees();
    if (path_within(project->workspace, worktrees))
        worktree_record_list(&folders);
    for (size_t i = 0; i < folders.count; i++) {
        AUTO_WORKTREE_RECORD struct worktree_record record = { 0 };
        if (worktree_record_load(folders.items[i], &record, &(struct error){ "" }) == 0 &&
            record.stage < WORKTREE_MERGED && path_within(project->workspace, record.path) &&
            text_equal(project->git_common_dir, record.repository))
            return branch_to_continue(&record);
    }
    return NULL;
}

static void take_fingerprint(struct worktree *worktree)
{
    free(worktree->untouched);
    worktree->untouched = worktree_record_fingerprint(&worktree->record);
}

void worktree_mark_untouched(struct worktree *worktree)
{
    enum { NS_PER_MS = 1000 * 1000 };
    worktree->filled_ns = (clock_wall_ms() + 1) * NS_PER_MS;
    take_fingerprint(worktree);
}

void worktree_mark_set_up(struct worktree *worktree)
{
    worktree->set_up = true;
    take_fingerprint(worktree);
}

int worktree_add_copies(struct worktree *worktree, const struct string_list *paths,
                        struct error *error)
{
    string_list_add_all(&worktree->record.copies, paths);
    return worktree_record_save(&worktree->record, error);
}

static int find_run(const struct audit_row *row, void *data)
{
    struct worktree *worktree = data;
    bool earlier = row->time_ms < worktree->record.made_ms;
    if (!earlier && text_equal(row->workspace, worktree->record.path))
        worktree->run = row->run;
    return worktree->run || earlier;
}

static bool is_made_branch(const struct worktree_record *record, const struct git_change *change)
{
    return text_equal(change->repository, record->repository) &&
           text_starts(change->name, "refs/heads/") && !change->wanted && change->now &&
           git_is_object_id(change->now) && !change->changed_outside &&
           !text_equal(change->name, record->reference);
}

static void note_branches(struct worktree_record *record, const struct undo *undo)
{
    record->branches_known = true;
    for (const struct git_change *change = undo->git.changes;
         change < undo->git.changes + undo->git.count; change++)
        if (is_made_branch(record, change))
            string_list_give(&record->made_branches,
                             string_format("%s %s", change->now, change->name));
}

static int plan_undo(struct audit *audit, int64_t id, struct audit_run **run, struct undo *undo)
{
    struct error error;
    AUTO_FREE char *text = string_format("%" PRId64, id);
    const struct undo_options plan_only = { .dry_run = true, .force = true };
    return audit_run_find(audit, text, run, &error)
               ?: undo_run(audit, *run, &plan_only, undo, &error);
}

void worktree_find_branches(struct audit *audit, int64_t id, struct worktree_record *record)
{
    AUTO_UNDO struct undo undo = { .reading = NO_READING };
    struct audit_run *run = NULL;
    if (!record->branches_known && id && plan_undo(audit, id, &run, &undo) == 0)
        note_branches(record, &undo);
    audit_run_free(run);
}

struct elsewhere {
    struct worktree_record *record;
    const struct audit_run *run;
    struct buffer *lines;
    size_t count;
};

static void add_line(struct elsewhere *elsewhere, const char *word, const char *what,
                     const char *detail)
{
    if (elsewhere->count++ >= MAX_LISTED)
        return;
    char *line = string_format("%s %s%s%s", word, what, *detail ? " " : "", detail);
    buffer_add_format(elsewhere->lines, "\n  %s", line);
    string_list_give(&elsewhere->record->elsewhere, line);
}

static void list_changes(struct elsewhere *elsewhere, const struct undo *undo)
{
    const struct worktree_record *record = elsewhere->record;
    for (const struct git_change *change = undo->git.changes;
         change < undo->git.changes + undo->git.count; change++) {
        /* This only says that the journal cannot follow the refs, as with any write to a reftable.
         * The guard has asked about each change to a ref that is not the run's. */
        bool is_unknown = text_equal(change->name, "refs");
        if (path_within(change->path, record->git_dir) || path_within(change->path, record->path) ||
            text_equal(change->name, record->reference) || is_unknown)
            continue;
        bool is_ref = !git_change_is_index(change) && (change->now || change->wanted);
        AUTO_FREE char *title = git_change_title(change, elsewhere->run);
        AUTO_FREE char *move = is_ref ? git_move_label(change->wanted, change->now) : NULL;
        add_line(elsewhere, is_ref ? git_move_word(change) : "changed", title, move ?: "");
    }
    for (const struct difference *file = undo->review.items;
         file < undo->review.items + undo->review.count; file++) {
        if (path_within(file->path, record->path) || path_within(file->path, record->git_dir) ||
            compare_leaves_out(undo->review.run, NULL, file->path, file->by) ||
            git_path_of(file->path).part != GIT_PART_OTHER ||
            S_ISDIR(file->wanted.facts.mode ?: file->disk.mode))
            continue;
        AUTO_FREE char *shown = compare_show_path(elsewhere->run, file->path);
        AUTO_FREE char *safe = text_safe(shown);
        add_line(elsewhere, review_word(file), safe, "");
    }
}

struct edit_search {
    int64_t since_ns;
    const struct comparison *changes; /* NULL if the run has no journal */
};

/* Stops at a file that has changed, unless the journal shows that only the run has changed it. */
static int find_outside_edit(const char *path, const struct file_stat *info, void *data)
{
    const struct edit_search *search = data;
    if (!(S_ISREG(info->mode) || S_ISLNK(info->mode)) || info->changed_ns <= search->since_ns)
        return 0;
    const struct timeline_entry *entry =
        search->changes ? timeline_find(&search->changes->timeline, path) : NULL;
    if (!entry || !entry->now)
        return -EEXIST;
    const struct difference *difference = compare_find(search->changes, path);
    bool edited_first = entry->then && entry->then->first_modified_ns > search->since_ns;
    bool left_by_run =
        difference ? !difference->changed_outside : entry->changed || entry->now->changed;
    return edited_first || !left_by_run ? -EEXIST : 0;
}

/* The repository is shared, so the run can have moved any branch, and a person can have edited the
 * worktree while it was set up. The journal tells the run's changes from those of others. Returns
 * whether it shows all that the run changed, which it does not for refs in the reftable format. */
static bool read_journal(struct worktree *worktree, struct buffer *lines)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_UNDO struct undo undo = { .reading = NO_READING };
    struct audit_filter runs = { .kinds = 1U << AUDIT_KIND_RUN, .backwards = true };
    struct audit_run *run = NULL;
    struct error error;
    bool known = audit_open(&audit, &error) == 0 &&
                 audit_query(audit, &runs, find_run, worktree, &error) >= 0 && worktree->run &&
                 plan_undo(audit, worktree->run, &run, &undo) == 0;
    struct edit_search search = { worktree->filled_ns, known ? &undo.review : NULL };
    worktree->edited_outside =
        worktree->set_up && nofollow_walk(worktree->record.path, find_outside_edit, &search) < 0;
    struct elsewhere elsewhere = { &worktree->record, run, .lines = lines };
    if (known) {
        note_branches(&worktree->record, &undo);
        list_changes(&elsewhere, &undo);
    }
    if (elsewhere.count > MAX_LISTED)
        buffer_add_format(lines, "\n  and %zu more", elsewhere.count - MAX_LISTED);
    if (elsewhere.count)
        buffer_add_format(lines, "\n  take the run back:    gatehouse undo %" PRId64 "\n",
                          worktree->run);
    audit_run_free(run);
    AUTO_FREE char *tables = path_join(worktree->record.repository, "reftable");
    return known && !undo.reading.full_ms && !nofollow_stat_path(tables).mode;
}

char *worktree_finish(struct worktree *finished)
{
    AUTO(worktree_release) struct worktree *worktree = finished;
    AUTO_BUFFER struct buffer elsewhere = { 0 };
    struct error error;
    bool known = read_journal(worktree, &elsewhere);
    AUTO_FREE char *fingerprint = worktree_record_fingerprint(&worktree->record);
    const char *branch = worktree_record_branch(&worktree->record);
    if (text_equal(fingerprint, worktree->untouched) && !worktree->edited_outside &&
        !elsewhere.length && remove_worktree(worktree, &error) == 0)
        return string_format(
            known ? "nothing changed, so the worktree and its branch %s were removed"
                  : "the worktree is as it was, so it and its branch %s were removed",
            branch);
    /* Without this, the branches are looked up again when they are needed. */
    worktree_record_save(&worktree->record, &error);
    AUTO_FREE char *path = text_safe(worktree->record.path);
    AUTO_FREE char *run =
        worktree->run ? string_format("%" PRId64, worktree->run) : string_copy(branch);
    return string_format("%s%sthe work is in %s, on the branch %s\n"
                         "  look at it:  gatehouse review %s\n"
                         "  merge it:    gatehouse merge %s\n"
                         "  drop it:     gatehouse drop %s",
                         elsewhere.length ? "the run made changes outside its worktree:" : "",
                         buffer_text(&elsewhere), path, branch, run, run, run);
}
