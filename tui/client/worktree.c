#include "tui/client/worktree.h"

#include "audit/query/query.h"
#include "audit/undo/git_files.h"
#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/undo.h"
#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

enum { MAX_NAME = 40, MAX_NUMBER = 10000, MAX_LISTED = 10 };

struct worktree {
    char *repository; /* the common git folder */
    char *folder;     /* holds all of this project's worktrees */
    char *path;
    char *git_dir;
    char *branch;
    char *reference;
    char *base;
    uint64_t fingerprint;
    int64_t made_ms;
    int64_t run;
};

static void worktree_release(struct worktree **holder)
{
    struct worktree *worktree = *holder;
    if (!worktree)
        return;
    char *texts[] = { worktree->repository, worktree->folder,    worktree->path, worktree->git_dir,
                      worktree->branch,     worktree->reference, worktree->base };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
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

/* git reads all of a repository's worktrees when it adds one, and fails on a half-made one. */
static int lock_folder(const struct worktree *worktree)
{
    AUTO_FD int fd = open(worktree->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -errno : fd_take(&fd);
}

static int add_to_fingerprint(const char *path, const struct file_stat *info, void *data)
{
    /* A directory's times change even for a temporary file, so they are left out. */
    bool folder = S_ISDIR(info->mode);
    int64_t parts[] = { (int64_t)stable_hash(path, strlen(path)), info->mode,
                        folder ? 0 : info->size, folder ? 0 : info->modified_ns,
                        folder ? 0 : info->changed_ns };
    *(uint64_t *)data += stable_hash(parts, sizeof parts);
    return 0;
}

/* A hash of the worktree's metadata, to tell whether the run changed anything. `git status` is
 * unsuitable: it would follow .git files that the run has planted, and miss ignored files. */
static uint64_t take_fingerprint(const struct worktree *worktree)
{
    static const char *const heads[] = { "HEAD", "logs/HEAD" };
    uint64_t sum = 0;
    nofollow_walk(worktree->path, add_to_fingerprint, &sum);
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        AUTO_FREE char *path = path_join(worktree->git_dir, heads[i]);
        struct file_stat info;
        nofollow_stat(AT_FDCWD, path, &info);
        add_to_fingerprint(path, &info, &sum);
    }
    return sum;
}

static char *plain_name(const char *name)
{
    char *plain = memory_copy(name, strnlen(name, MAX_NAME));
    for (char *at = plain; *at; at++)
        if (!isascii(*at) || (!isalnum((unsigned char)*at) && (at == plain || *at != '-')))
            *at = '_';
    return plain;
}

static int choose_name(struct worktree *worktree, const char *name, struct error *error)
{
    AUTO_FREE char *plain = plain_name(name && name[0] ? name : "run");
    for (int number = 1; number < MAX_NUMBER; number++) {
        AUTO_FREE char *chosen =
            number == 1 && name ? string_copy(plain) : string_format("%s-%d", plain, number);
        AUTO_FREE char *path = path_join(worktree->folder, chosen);
        AUTO_FREE char *reference = string_format("refs/heads/gatehouse/%s", chosen);
        if (access(path, F_OK) == 0 ||
            GIT(worktree->repository, NULL, error, "show-ref", "--verify", "-q", reference) == 0)
            continue;
        worktree->path = TAKE(path);
        worktree->branch = string_format("gatehouse/%s", chosen);
        worktree->reference = TAKE(reference);
        return 0;
    }
    return error_message(error, EEXIST, "%s holds too many worktrees", worktree->folder);
}

static int add_worktree(struct worktree *worktree, const char *name, struct error *error)
{
    AUTO_FD int lock = lock_folder(worktree);
    if (lock < 0)
        return error_errno(error, lock, "cannot lock %s", worktree->folder);
    int result = choose_name(worktree, name, error);
    /* --force, since git remembers a worktree whose folder a person has deleted. */
    if (result == 0)
        result = GIT(worktree->repository, NULL, error, "worktree", "add", "-q", "--force",
                     "--no-checkout", "-b", worktree->branch, worktree->path, worktree->base);
    if (result == 0)
        result = GIT(worktree->path, &worktree->git_dir, error, "rev-parse", "--absolute-git-dir");
    return result;
}

/* The branch goes first, and only if it has not moved. */
static int remove_worktree(const struct worktree *worktree, struct error *error)
{
    AUTO_FD int lock = lock_folder(worktree);
    if (lock < 0)
        return error_errno(error, lock, "cannot lock %s", worktree->folder);
    int result = GIT(worktree->repository, NULL, error, "update-ref", "--no-deref", "-d",
                     worktree->reference, worktree->base);
    if (result == 0)
        result = io_remove_tree(AT_FDCWD, worktree->path);
    AUTO_FREE char *parent = path_parent(worktree->git_dir);
    AUTO_FD int pinned = nofollow_pin(parent, NULL);
    if (result == 0)
        result = io_remove_tree(pinned, path_name(worktree->git_dir));
    return result;
}

static int make_folder(struct worktree *worktree, const struct project *project,
                       struct error *error)
{
    AUTO_FREE char *data = NULL;
    int result = xdg_dir_make(XDG_DIR_DATA, &data, error);
    if (result < 0)
        return result;
    AUTO_FREE char *plain = plain_name(path_name(project->root));
    AUTO_FREE char *folder =
        string_format("%s/worktrees/%s-%08" PRIx32, data, plain,
                      (uint32_t)stable_hash(project->root, strlen(project->root)));
    /* The fingerprint follows no symlink, and would see no work behind one. */
    worktree->folder = io_real_path(folder);
    result = io_make_folders(worktree->folder, S_IRWXU);
    return result < 0 ? error_errno(error, result, "cannot make %s", worktree->folder) : 0;
}

int worktree_create(const struct project *project, const char *name, struct worktree **made,
                    struct error *error)
{
    if (!project->git_common_dir)
        return error_message(error, EINVAL, "--worktree needs a git repository, and %s is in none",
                             project->workspace);
    AUTO(worktree_release) struct worktree *worktree = memory_new(sizeof *worktree);
    worktree->repository = string_copy(project->git_common_dir);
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
    if (result == 0) {
        result =
            GIT(worktree->path, NULL, error, "reset", "-q", "--hard", "--no-recurse-submodules");
        if (result < 0)
            remove_worktree(worktree, &(struct error){ "" });
    }
    if (result < 0)
        return error_prefix(error, result, "cannot make a worktree");
    worktree->made_ms = clock_wall_ms();
    worktree->fingerprint = take_fingerprint(worktree);
    *made = TAKE(worktree);
    return 0;
}

const char *worktree_path(const struct worktree *worktree)
{
    return worktree->path;
}

static int find_run(const struct audit_row *row, void *data)
{
    struct worktree *worktree = data;
    if (row->time_ms >= worktree->made_ms && text_equal(row->workspace, worktree->path))
        worktree->run = row->run;
    return worktree->run || row->time_ms < worktree->made_ms;
}

struct elsewhere {
    const struct worktree *worktree;
    const struct audit_run *run;
    struct buffer *lines;
    size_t count;
};

static void add_line(struct elsewhere *elsewhere, const char *word, const char *what,
                     const char *detail)
{
    if (elsewhere->count++ < MAX_LISTED)
        buffer_add_format(elsewhere->lines, "\n  %s %s%s%s", word, what, *detail ? " " : "",
                          detail);
}

static void list_changes(struct elsewhere *elsewhere, const struct undo *undo)
{
    const struct worktree *worktree = elsewhere->worktree;
    for (const struct git_change *change = undo->git.changes;
         change < undo->git.changes + undo->git.count; change++) {
        if (path_within(change->path, worktree->git_dir) ||
            path_within(change->path, worktree->path) ||
            text_equal(change->name, worktree->reference))
            continue;
        bool is_ref = !git_change_is_index(change) && (change->now || change->wanted);
        AUTO_FREE char *title = git_change_title(change, elsewhere->run);
        AUTO_FREE char *move = is_ref ? git_move_label(change->wanted, change->now) : NULL;
        add_line(elsewhere, is_ref ? git_move_word(change) : "changed", title, move ?: "");
    }
    for (const struct difference *file = undo->review.items;
         file < undo->review.items + undo->review.count; file++) {
        if (path_within(file->path, worktree->path) || path_within(file->path, worktree->git_dir) ||
            compare_leaves_out(undo->review.run, NULL, file->path, file->by) ||
            git_path_of(file->path).part != GIT_PART_OTHER ||
            S_ISDIR(file->wanted.facts.mode ?: file->disk.mode))
            continue;
        AUTO_FREE char *shown = compare_show_path(elsewhere->run, file->path);
        AUTO_FREE char *safe = text_safe(shown);
        add_line(elsewhere, review_word(file), safe, "");
    }
}

/* The repository is shared, so the run can have moved any branch. Its journal tells that from what
 * others did meanwhile. Returns whether the journal could be read. */
static bool describe_elsewhere(struct worktree *worktree, struct buffer *lines)
{
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_UNDO struct undo undo = { .reading = NO_READING };
    struct audit_filter runs = { .kinds = 1U << AUDIT_KIND_RUN, .backwards = true };
    struct audit_run *run = NULL;
    struct error error;
    if (audit_open(&audit, &error) < 0 || audit_query(audit, &runs, find_run, worktree, &error) < 0)
        return false;
    AUTO_FREE char *id = string_format("%" PRId64, worktree->run);
    if (!worktree->run || audit_run_find(audit, id, &run, &error) < 0)
        return false;
    struct undo_options plan_only = { .dry_run = true, .force = true };
    bool known = undo_run(audit, run, &plan_only, &undo, &error) == 0;
    struct elsewhere elsewhere = { worktree, run, .lines = lines };
    if (known)
        list_changes(&elsewhere, &undo);
    if (elsewhere.count > MAX_LISTED)
        buffer_add_format(lines, "\n  and %zu more", elsewhere.count - MAX_LISTED);
    if (elsewhere.count)
        buffer_add_format(lines, "\n  take the run back:    gatehouse undo %s\n", id);
    audit_run_free(run);
    return known && !undo.reading.full_ms;
}

char *worktree_finish(struct worktree *finished)
{
    AUTO(worktree_release) struct worktree *worktree = finished;
    AUTO_BUFFER struct buffer elsewhere = { 0 };
    struct error error;
    bool known = describe_elsewhere(worktree, &elsewhere);
    bool unchanged = take_fingerprint(worktree) == worktree->fingerprint;
    if (unchanged && !elsewhere.length && remove_worktree(worktree, &error) == 0)
        return string_format(
            known ? "nothing changed, so the worktree and its branch %s were removed"
                  : "the worktree is as it was, so it and its branch %s were removed",
            worktree->branch);
    AUTO_BUFFER struct buffer quoted = { 0 };
    shell_quote(&quoted, worktree->path);
    AUTO_FREE char *path = text_safe(buffer_text(&quoted));
    const char *branch = worktree->branch;
    return string_format("%s%sthe work is in %s, on the branch %s\n"
                         "  commit what is left:  git -C %s add -A && git -C %s commit\n"
                         "  merge it:             git merge %s\n"
                         "  drop it:              git worktree remove --force %s && "
                         "git branch -D %s",
                         elsewhere.length ? "the run made changes outside its worktree:" : "",
                         buffer_text(&elsewhere), path, branch, path, path, branch, path, branch);
}
