#include "supervisor/helpers/git/loss_search.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/loss_job.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

enum { MAX_FILE_BYTES = 64 << 20 };

/* A path at which something may be lost. An id that does not apply has size 0. */
struct loss_candidate {
    char *path;
    struct git_id stored; /* the version in the index, or in the stash that is dropped */
    bool old_stash;
};

/* What follows so many fields that end in a space. */
static const char *after_fields(const char *record, int count)
{
    while (count-- && strchr(record, ' '))
        record = strchr(record, ' ') + 1;
    return record;
}

/* git writes zeroes for no object. */
static struct git_id id_at(const char *text)
{
    struct git_id id;
    return git_id_parse(text, &id) && strspn(text, "0") < 2U * id.size ? id : (struct git_id){ 0 };
}

static void add_candidate(struct loss_search *search, const char *path, struct git_id stored,
                          bool old_stash)
{
    struct loss_candidate candidate = { string_copy(path), stored, old_stash };
    buffer_add(&search->candidates, &candidate, sizeof candidate);
}

/* A new object is loose, and its file is never rewritten. */
static bool was_made_in_run(const struct loss_search *search, const struct git_id *id)
{
    if (!id->size)
        return false;
    struct hex_digest hex = git_id_hex(id);
    AUTO_FREE char *path = string_format("%s/%.2s/%s", search->objects, hex.text, hex.text + 2);
    struct statx info;
    if (statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_MTIME, &info) < 0)
        return false;
    struct statx_timestamp made = info.stx_mask & STATX_BTIME ? info.stx_btime : info.stx_mtime;
    return made.tv_sec * 1000 + made.tv_nsec / 1000000 >= search->started_ms;
}

static void add_lost(struct loss_search *search, enum loss_age age, const char *path)
{
    buffer_add_byte(&search->lost, (char)age);
    buffer_add(&search->lost, path, strlen(path) + 1);
}

/* Where the lost versions may lie. */

/* The job's git can start no other, so it cannot look into submodules by itself. */
static void add_changed_submodules(struct loss_search *search, struct git_command *git,
                                   const char *folder, const struct string_list *paths)
{
    AUTO_BUFFER struct buffer output = { 0 }, changes = { 0 };
    const char *whole_tree = paths && paths->count ? NULL : ":/";
    git_must(git, GIT_WORDS("ls-files", "-z", "--stage", "--full-name", "--", whole_tree), paths,
             &output);
    FOR_EACH_RECORD (record, &output) {
        if (!text_starts(record, "160000 ") || !strchr(record, '\t'))
            continue;
        AUTO_FREE char *path = path_join(folder, strchr(record, '\t') + 1);
        AUTO_FREE char *dot_git = path_join(path, ".git");
        if (access(dot_git, F_OK) < 0)
            continue;
        struct git_command inner = { .program = git->program };
        string_list_add(&inner.options, "-C");
        string_list_add(&inner.options, path);
        git_must(&inner,
                 GIT_WORDS("status", "--porcelain", "--untracked-files=normal",
                           "--ignore-submodules=all"),
                 NULL, &changes);
        if (changes.length)
            add_lost(search, LOSS_OLD, path + strlen(search->top) + 1);
        else
            add_changed_submodules(search, &inner, path, NULL);
        git->failed |= inner.failed;
    }
}

static void add_changed_files(struct loss_search *search, const struct git_discard *discard)
{
    const struct string_list *paths = &discard->paths;
    AUTO_BUFFER struct buffer output = { 0 };
    git_must(&search->git,
             GIT_WORDS("status", "--porcelain=v2", "-z", "--no-renames",
                       discard->takes_untracked ? "--untracked-files=all" : "--untracked-files=no",
                       "--ignore-submodules=all", "--"),
             paths, &output);
    FOR_EACH_RECORD (record, &output) {
        bool unstaged = *after_fields(record, 1) == '.';
        if (*record == '1' && !(unstaged && discard->spares_unstaged))
            add_candidate(search, after_fields(record, 8), id_at(after_fields(record, 7)), false);
        else if (*record == 'u')
            add_candidate(search, after_fields(record, 10), (struct git_id){ 0 }, false);
        else if (*record == '?' && discard->takes_untracked)
            add_candidate(search, after_fields(record, 1), (struct git_id){ 0 }, false);
    }
    if (discard->spares_unstaged)
        return;

    /* status leaves out the files marked assume-unchanged, and checkout overwrites them. */
    const char *whole_tree = paths->count ? NULL : ":/";
    git_must(&search->git,
             GIT_WORDS("ls-files", "-z", "-v", "--stage", "--full-name", "--", whole_tree), paths,
             &output);
    FOR_EACH_RECORD (record, &output)
        if (*record == 'h' && strchr(record, '\t'))
            add_candidate(search, strchr(record, '\t') + 1, id_at(after_fields(record, 2)), false);
}

/* An untracked file is overwritten if the source has its path. */
static void add_files_in_the_way(struct loss_search *search, const struct git_id *source,
                                 const struct string_list *paths)
{
    AUTO_BUFFER struct buffer output = { 0 };
    git_must(&search->git,
             GIT_WORDS("diff-index", "--cached", "-z", "--name-only", "--no-renames",
                       "--diff-filter=D", git_id_hex(source).text, "--"),
             paths, &output);
    FOR_EACH_RECORD (record, &output) {
        AUTO_FREE char *path = path_join(search->top, record);
        struct stat info;
        if (lstat(path, &info) == 0)
            add_candidate(search, record, (struct git_id){ 0 }, false);
    }
}

/* A stash's first parent is what was checked out, and its third has the untracked files. */
static void add_stashed_files(struct loss_search *search, const struct git_id *stash)
{
    bool old = !was_made_in_run(search, stash);
    struct hex_digest hex = git_id_hex(stash);
    AUTO_FREE char *base = string_format("%s^1", hex.text);
    AUTO_FREE char *untracked = string_format("%s^3", hex.text);
    AUTO_BUFFER struct buffer output = { 0 }, more = { 0 };
    git_must(&search->git, GIT_WORDS("diff-tree", "-r", "-z", "--no-renames", base, hex.text, "--"),
             NULL, &output);
    if (git_try(&search->git,
                GIT_WORDS("diff-tree", "-r", "-z", "--root", "--no-commit-id", untracked, "--"),
                NULL, &more))
        buffer_add(&output, buffer_text(&more), more.length);
    const char *change = NULL;
    FOR_EACH_RECORD (record, &output) {
        if (change)
            add_candidate(search, record, id_at(after_fields(change, 3)), old);
        change = change ? NULL : record;
    }
    string_list_give(&search->holders, TAKE(base));
}

/* What git keeps. */

static void add_holder(struct loss_search *search, const struct git_id *id, const char *suffix)
{
    AUTO_FREE char *name = string_format("%s%s", git_id_hex(id).text, suffix);
    if (id->size && !string_list_contains(&search->holders, name))
        string_list_give(&search->holders, TAKE(name));
}

/* Each commit that has been checked out since the run started. A line is "ID HEAD@{TIME}". */
static void add_recent_heads(struct loss_search *search)
{
    AUTO_BUFFER struct buffer output = { 0 };
    git_try(&search->git,
            GIT_WORDS("log", "-g", "-z", "-200", "--date=unix", "--format=%H %gd", "HEAD", "--"),
            NULL, &output);
    FOR_EACH_RECORD (record, &output) {
        struct git_id id = id_at(record);
        const char *time = strchr(record, '{');
        add_holder(search, &id, "");
        if (!time || strtoll(time + 1, NULL, 10) < search->started_ms / 1000)
            break;
    }
}

/* The caller frees the result. */
static char *find_git_path(struct loss_search *search, const char *name)
{
    AUTO_BUFFER struct buffer path = { 0 };
    git_must(&search->git, GIT_WORDS("rev-parse", "--git-path", name), NULL, &path);
    return memory_copy(buffer_text(&path), strcspn(buffer_text(&path), "\n"));
}

/* An abort applies the stash that --autostash made. */
static void add_autostashes(struct loss_search *search)
{
    static const char *const names[] = { "rebase-merge/autostash", "rebase-apply/autostash" };
    struct git_id stash = git_look_up_one(&search->git, "MERGE_AUTOSTASH");
    add_holder(search, &stash, "");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = find_git_path(search, names[i]);
        AUTO_BUFFER struct buffer text = { 0 };
        io_read_file(AT_FDCWD, path, PATH_MAX, &text);
        stash = id_at(buffer_text(&text));
        add_holder(search, &stash, "");
    }
}

static struct git_id find_dropped_stash(struct loss_search *search, const char *entry)
{
    AUTO_FREE char *name =
        string_format(isdigit((unsigned char)*entry) ? "stash@{%s}" : "%s", entry);
    AUTO_BUFFER struct buffer output = { 0 };
    git_try(&search->git, GIT_WORDS("rev-parse", "-q", "--verify", "--end-of-options", name), NULL,
            &output);
    return id_at(buffer_text(&output));
}

static void add_stashes(struct loss_search *search, const struct git_discard *discard)
{
    bool drops = discard->op == DISCARD_STASH;
    struct git_id dropped =
        drops ? find_dropped_stash(search, discard->source) : (struct git_id){ 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    if (git_look_up_one(&search->git, "refs/stash").size)
        git_must(&search->git, GIT_WORDS("log", "-g", "-z", "--format=%H", "refs/stash", "--"),
                 NULL, &output);
    FOR_EACH_RECORD (record, &output) {
        struct git_id stash = id_at(record);
        if (drops && (discard->all_stashes || git_id_equal(&stash, &dropped))) {
            add_stashed_files(search, &stash);
            continue;
        }
        add_holder(search, &stash, "");
        add_holder(search, &stash, "^2");
        add_holder(search, &stash, "^3");
    }
}

/* Appends an id for each candidate. */
static void look_up_versions(struct loss_search *search, const char *revision, struct buffer *ids)
{
    const struct loss_candidate *candidates = (const void *)search->candidates.data;
    AUTO_STRINGS struct string_list names = { 0 };
    for (size_t i = 0; i < search->candidates.length / sizeof *candidates; i++)
        string_list_give(&names, string_format("%s:%s", revision, candidates[i].path));
    git_look_up(&search->git, &names, ids);
}

static void collect_kept(struct loss_search *search, const struct git_discard *discard)
{
    const struct loss_candidate *candidates = (const void *)search->candidates.data;
    AUTO_BUFFER struct buffer ids = { 0 };
    for (size_t i = 0; i < search->holders.count; i++)
        look_up_versions(search, search->holders.items[i], &ids);
    if (discard->op == DISCARD_CHANGES && !discard->overwrites_index)
        for (size_t i = 0; i < search->candidates.length / sizeof *candidates; i++)
            git_ids_add(&ids, &candidates[i].stored);
    FOR_EACH_GIT_ID (id, &ids)
        if (id->size)
            git_ids_add(&search->kept, id);
    git_ids_make_set(&search->kept);
}

/* What is lost. */

/* -ENOENT if there is no file or symlink. */
static int read_present(const struct loss_search *search, const char *name, struct buffer *content)
{
    AUTO_FREE char *path = path_join(search->top, name);
    struct stat info;
    if (lstat(path, &info) < 0 || !(S_ISREG(info.st_mode) || S_ISLNK(info.st_mode)))
        return -ENOENT;
    if (S_ISREG(info.st_mode))
        return info.st_size > MAX_FILE_BYTES
                   ? -EFBIG
                   : io_read_file(AT_FDCWD, path, MAX_FILE_BYTES, content);
    ssize_t size = readlink(path, buffer_room(content, PATH_MAX), PATH_MAX);
    buffer_resize(content, size < 0 ? 0 : (size_t)size);
    return 0;
}

static bool loses_something(const struct loss_search *search, const struct git_discard *discard,
                            const struct loss_candidate *candidate)
{
    AUTO_BUFFER struct buffer content = { 0 }, stored = { 0 };
    int present = read_present(search, candidate->path, &content);
    if (discard->overwrites_files && present != -ENOENT &&
        (present < 0 || !git_ids_contain_text(&search->kept, &content)))
        return true;
    if (!candidate->stored.size || git_ids_contain(&search->kept, &candidate->stored))
        return false;
    git_ids_add(&stored, &candidate->stored);
    return discard->overwrites_files || present < 0 || !git_ids_contain_text(&stored, &content);
}

/* What the run has committed or staged since includes the work that it found in the file. */
static enum loss_age age_of(const struct loss_search *search, const struct git_discard *discard,
                            const struct loss_candidate *candidate, const struct git_id *in_head)
{
    if (discard->op == DISCARD_STASH)
        return candidate->old_stash ? LOSS_OLD : LOSS_UNKNOWN;
    bool superseded = !discard->overwrites_files || was_made_in_run(search, in_head) ||
                      (!discard->overwrites_index && was_made_in_run(search, &candidate->stored));
    return superseded ? LOSS_SUPERSEDED : LOSS_UNKNOWN;
}

static void judge_candidates(struct loss_search *search, const struct git_discard *discard,
                             const struct git_id *source)
{
    AUTO_BUFFER struct buffer head_ids = { 0 }, source_ids = { 0 };
    look_up_versions(search, "HEAD", &head_ids);
    if (source->size)
        look_up_versions(search, git_id_hex(source).text, &source_ids);
    const struct loss_candidate *candidates = (const void *)search->candidates.data;
    const struct git_id *in_head = (const void *)head_ids.data,
                        *in_source = (const void *)source_ids.data;
    for (size_t i = 0; i < git_ids_count(&head_ids); i++) {
        /* A file that has left the index is untracked, and stays unless the source has it. */
        bool untracked = !candidates[i].stored.size && in_head[i].size && !discard->takes_untracked;
        bool spared = in_source ? discard->overlay && !in_source[i].size
                                : discard->op == DISCARD_CHANGES && !discard->source && untracked;
        if (!spared && loses_something(search, discard, &candidates[i]))
            add_lost(search, age_of(search, discard, &candidates[i], &in_head[i]),
                     candidates[i].path);
    }
}

static void list_untracked(struct loss_search *search, const struct git_discard *discard)
{
    static const char label[] = "Would remove ";
    AUTO_STRINGS struct string_list words = { 0 };
    AUTO_BUFFER struct buffer output = { 0 };
    string_list_add_all(&words, &discard->clean_options);
    string_list_add(&words, "--");
    string_list_add_all(&words, &discard->paths);
    git_must(&search->git, GIT_WORDS("clean", "--dry-run"), &words, &output);
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));)
        if (text_starts(line, label))
            add_lost(search, LOSS_UNKNOWN, line + strlen(label));
}

/* A branch that exists only on a remote is no revision yet, and git makes it. */
static struct git_id find_tree(struct loss_search *search, const char *revision)
{
    AUTO_FREE char *name =
        string_format("%s^{tree}", text_equal(revision, "-") ? "@{-1}" : revision);
    AUTO_FREE char *remotes = string_format("refs/remotes/*/%s", revision);
    AUTO_BUFFER struct buffer output = { 0 };
    if (!git_try(&search->git, GIT_WORDS("rev-parse", "-q", "--verify", "--end-of-options", name),
                 NULL, &output))
        git_try(&search->git, GIT_WORDS("for-each-ref", "--format=%(tree)", remotes), NULL,
                &output);
    return id_at(buffer_text(&output));
}

/* Returns the source's tree, if there is one. */
static struct git_id find_source(struct loss_search *search, struct git_discard *discard)
{
    const char *revision = discard->possible_source ?: discard->source;
    struct git_id tree = revision ? find_tree(search, revision) : (struct git_id){ 0 };
    if (tree.size && discard->possible_source)
        git_discard_take_source(discard);
    return tree;
}

static bool find_folders(struct loss_search *search)
{
    AUTO_BUFFER struct buffer output = { 0 };
    git_must(&search->git, GIT_WORDS("rev-parse", "--show-toplevel", "--git-path", "objects"), NULL,
             &output);
    char *rest = output.data;
    search->top = string_copy(strsep(&rest, "\n"));
    search->objects = string_copy(strsep(&rest, "\n"));
    return !search->git.failed && search->objects;
}

static bool is_in_progress(struct loss_search *search, const char *state)
{
    AUTO_FREE char *path = state ? find_git_path(search, state) : NULL;
    return path && access(path, F_OK) == 0;
}

/* Git takes the end of a worktree's path for its name too. False if there is no such folder. */
static bool enter_worktree(struct loss_search *search, const char *name)
{
    static const char label[] = "worktree ";
    AUTO_BUFFER struct buffer output = { 0 };
    AUTO_FREE char *real = realpath(name, NULL), *end = string_format("/%s", name);
    const char *found = NULL;
    size_t ends = 0;
    git_must(&search->git, GIT_WORDS("worktree", "list", "--porcelain"), NULL, &output);
    for (char *rest = output.data, *line; (line = strsep(&rest, "\n"));) {
        if (text_starts(line, label) && text_ends(line, end) && !ends++)
            found = line + strlen(label);
    }
    found = ends == 1 ? found : real;
    string_list_release(&search->git.options);
    return found && chdir(found) == 0;
}

/* Replaces the files to move by the names that they would get. */
static void find_destinations(struct git_discard *discard)
{
    struct stat info;
    bool into_folder = lstat(discard->moved_to, &info) == 0 && S_ISDIR(info.st_mode);
    for (size_t i = 0; i < discard->paths.count; i++) {
        AUTO_FREE char *source = discard->paths.items[i];
        AUTO_FREE char *clean = path_clean("/", source);
        discard->paths.items[i] =
            string_format(":(literal)%s%s%s", discard->moved_to, into_folder ? "/" : "",
                          into_folder ? path_name(clean) : "");
    }
}

bool loss_search_run(struct loss_search *search, struct git_discard *discard)
{
    if (discard->worktree && !enter_worktree(search, discard->worktree))
        discard->op = DISCARD_NOTHING;
    if (!find_folders(search))
        return false;
    if (discard->only_if[0] && !is_in_progress(search, discard->only_if[0]) &&
        !is_in_progress(search, discard->only_if[1]))
        discard->op = DISCARD_NOTHING;
    if (discard->moved_to)
        find_destinations(discard);
    struct git_id source = { 0 };
    if (discard->op == DISCARD_CHANGES)
        source = find_source(search, discard);
    if (discard->op == DISCARD_UNTRACKED)
        list_untracked(search, discard);
    if (discard->op == DISCARD_CHANGES && discard->takes_submodules)
        add_changed_submodules(search, &search->git, search->top, &discard->paths);
    if (discard->op == DISCARD_CHANGES &&
        (discard->overwrites_files || discard->overwrites_index)) {
        add_changed_files(search, discard);
        if (source.size && discard->overwrites_files && !discard->spares_unstaged)
            add_files_in_the_way(search, &source, &discard->paths);
    }
    if (search->candidates.length || discard->op == DISCARD_STASH) {
        struct git_id head = git_look_up_one(&search->git, "HEAD");
        add_holder(search, &head, "");
        add_holder(search, &source, "");
        add_recent_heads(search);
        add_stashes(search, discard);
        if (discard->only_if[0])
            add_autostashes(search);
        collect_kept(search, discard);
        judge_candidates(search, discard, &source);
    }
    return !search->git.failed;
}
