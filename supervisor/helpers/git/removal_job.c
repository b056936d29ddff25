#include "supervisor/helpers/git/removal_job.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/helpers/git/git_command.h"
#include "supervisor/helpers/git/git_confine.h"

#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>

enum { MAX_LISTED = 100, MAX_LISTED_BYTES = 300, WALK_MS = 1000, MAX_DEPTH = 100 };

struct removal {
    size_t shown_from;           /* the length of the start of a path that is not listed */
    struct hash_table committed; /* the paths of the files whose content is in a commit */
    int64_t deadline_ms;
    bool incomplete;
    size_t files, lost;
    int64_t lost_bytes;
    struct buffer list;
};

static void split_input(const struct buffer *bytes, struct buffer parts[REMOVAL_PART_COUNT])
{
    size_t offset = 0;
    for (size_t i = 0; i < REMOVAL_PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &parts[i]))
            abort();
}

static int confine(const struct buffer *input, int unused, struct error *error)
{
    struct buffer parts[REMOVAL_PART_COUNT];
    split_input(input, parts);
    AUTO_FD int ruleset = git_confine_begin();
    git_confine_grant(ruleset, parts[REMOVAL_PART_TARGET].data);
    if (parts[REMOVAL_PART_PROGRAM].length) {
        git_confine_grant_program(ruleset, parts[REMOVAL_PART_PROGRAM].data);
        git_confine_grant(ruleset, parts[REMOVAL_PART_TOP].data);
        git_confine_grant(ruleset, parts[REMOVAL_PART_COMMON_DIR].data);
    }
    if (chdir(parts[REMOVAL_PART_COMMON_DIR].data) == 0)
        git_confine_grant_alternates(ruleset);
    return git_confine_apply(ruleset, error);
}

/* If git fails, nothing counts as committed. */
static void find_committed(struct removal *removal, struct git_command *git, const char *top,
                           const char *target)
{
    AUTO_BUFFER struct buffer tracked = { 0 }, changed = { 0 };
    git_must(git, GIT_WORDS("ls-files", "-z", "-v", "--", target), NULL, &tracked);
    git_must(git,
             GIT_WORDS("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no",
                       "--ignore-submodules=all", "--", target),
             NULL, &changed);
    if (git->failed)
        return;
    /* Any other letter marks a file whose changes git does not look for. */
    FOR_EACH_RECORD (record, &tracked) {
        AUTO_FREE char *path = text_starts(record, "H ") ? path_join(top, record + 2) : NULL;
        if (path)
            hash_table_put(&removal->committed, path, strlen(path), removal);
    }
    FOR_EACH_RECORD (record, &changed) {
        AUTO_FREE char *path = path_join(top, record + strnlen(record, strlen("XY ")));
        hash_table_remove(&removal->committed, path, strlen(path));
    }
}

static void add_lost(struct removal *removal, const char *path, const char *note)
{
    if (removal->lost++ >= MAX_LISTED)
        return;
    const char *name = path + removal->shown_from;
    buffer_add_byte(&removal->list, '-');
    text_add_safe(&removal->list, name, strnlen(name, MAX_LISTED_BYTES), false);
    buffer_add_format(&removal->list, "  (%s)\n", note);
}

static void walk(struct removal *removal, const char *path, int depth)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return;
    if (!S_ISDIR(info.st_mode)) {
        removal->files++;
        if (hash_table_get(&removal->committed, path, strlen(path)))
            return;
        removal->lost_bytes += info.st_size;
        add_lost(removal, path, size_label(info.st_size).text);
        return;
    }
    if (text_equal(path_name(path), ".git")) {
        removal->files++;
        add_lost(removal, path, "a repository, with its history");
        return;
    }
    struct dirent **entries = NULL;
    int count = depth < MAX_DEPTH ? scandir(path, &entries, NULL, alphasort) : -1;
    removal->incomplete |= count < 0;
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        AUTO_FREE char *child = path_join(path, entry->d_name);
        if (clock_steady_ms() > removal->deadline_ms)
            removal->incomplete = true;
        else if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            walk(removal, child, depth + 1);
    }
    free(entries);
}

/* The commits of this repository's branches and stash that no remote has; -1 if git cannot tell. */
static long count_unpushed(struct git_command *git)
{
    AUTO_BUFFER struct buffer output = { 0 };
    return git_try(git, GIT_WORDS("rev-list", "--count", "--all", "--not", "--remotes"), NULL,
                   &output)
               ? strtol(buffer_text(&output), NULL, 10)
               : -1;
}

static char *write_risk(const struct removal *removal, bool takes_repository, long unpushed)
{
    const char *at_least = removal->incomplete ? "at least " : "";
    if (takes_repository && unpushed > 0)
        return string_format("It deletes a repository, with %ld commit%s that no remote has.",
                             unpushed, unpushed == 1 ? "" : "s");
    if (takes_repository)
        return string_copy("It deletes a repository, with all in it that has not been pushed.");
    if (removal->lost == 1 && !removal->incomplete)
        return string_copy("It deletes a file that git does not have.");
    if (removal->lost)
        return string_format("It deletes %s%zu files (%s) that git does not have.", at_least,
                             removal->lost, size_label(removal->lost_bytes).text);
    if (removal->incomplete)
        return string_copy("It deletes a folder that could not be looked through in full.");
    return string_copy(removal->files ? "It deletes only what git has in a commit."
                                      : "It deletes a folder that has no files.");
}

static void run(const struct buffer *input, int unused, struct buffer *output)
{
    struct buffer parts[REMOVAL_PART_COUNT];
    split_input(input, parts);
    const char *target = parts[REMOVAL_PART_TARGET].data, *top = parts[REMOVAL_PART_TOP].data;
    struct git_command git = { .program = parts[REMOVAL_PART_PROGRAM].data };
    struct removal removal = { .shown_from = (size_t)(path_name(target) - target) };
    signal(SIGCHLD, SIG_DFL);
    bool has_git = *git.program && chdir(top) == 0;
    bool takes_repository = has_git && path_within(parts[REMOVAL_PART_COMMON_DIR].data, target);
    string_list_add(&git.options, "--literal-pathspecs");
    if (has_git)
        find_committed(&removal, &git, top, target);
    removal.deadline_ms = clock_steady_ms() + WALK_MS;
    walk(&removal, target, 0);

    AUTO_BUFFER struct buffer preview = { 0 };
    if (removal.lost)
        buffer_add_format(&preview, "!not in git, and would be lost:\n%s", removal.list.data);
    if (removal.lost > MAX_LISTED)
        buffer_add_format(&preview, "!and %zu more\n", removal.lost - MAX_LISTED);
    if (removal.files > removal.lost)
        buffer_add_format(&preview, "!files that are as in a commit: %zu\n",
                          removal.files - removal.lost);
    if (removal.incomplete)
        buffer_add_text(&preview, "!there may be more: not all of it could be looked through\n");
    AUTO_FREE char *risk =
        write_risk(&removal, takes_repository, takes_repository ? count_unpushed(&git) : 0);
    job_add_part(output, preview.data, preview.length);
    job_add_text(output, risk);
}

const struct job_spec removal_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "a delete is asked about without a preview",
    .max_output = 1 << 20,
    .timeout_ms = 10000,
    .confine = confine,
    .run = run,
};
