#include "supervisor/helpers/git/deleted_job.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/git_command.h"
#include "supervisor/helpers/git/git_confine.h"

#include <signal.h>
#include <time.h>

enum { PART_PROGRAM, PART_READABLE, PART_FOLDER, PART_COUNT };

struct gone_file {
    struct timespec modified;
    bool indexed;
    bool lost;
};

static size_t split_input(const struct buffer *bytes, struct buffer parts[PART_COUNT])
{
    size_t offset = 0;
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &parts[i]))
            abort();
    return offset;
}

static int confine(const struct buffer *input, int unused, struct error *error)
{
    struct buffer parts[PART_COUNT];
    split_input(input, parts);
    AUTO_STRINGS struct string_list readable = { 0 };
    string_list_add_block(&readable, parts[PART_READABLE].data, parts[PART_READABLE].length);
    AUTO_FD int ruleset = git_confine_begin();
    git_confine_grant_program(ruleset, parts[PART_PROGRAM].data);
    for (size_t i = 0; i < readable.count; i++)
        git_confine_grant(ruleset, readable.items[i]);
    return git_confine_apply(ruleset, error);
}

/* --debug follows each name and its NUL with indented lines of what stat said when it was added. A
 * file that has been modified since holds work that git lacks. A later time in the index is that of
 * a file which took its place, and tells nothing. */
static void check_index(struct git_command *git, const struct string_list *paths,
                        const struct hash_table *files)
{
    AUTO_BUFFER struct buffer output = { 0 };
    git_must(git, GIT_WORDS("--literal-pathspecs", "ls-files", "-z", "--debug", "--"), paths,
             &output);
    const char *end = buffer_text(&output) + output.length;
    for (const char *at = buffer_text(&output); at + strlen(at) < end;) {
        struct gone_file *file = hash_table_get(files, at, strlen(at));
        const char *details = at + strlen(at) + 1;
        const char *flags = strstr(details, "flags: ");
        if (!flags || !strchr(flags, '\n'))
            return;
        at = strchr(flags, '\n') + 1;
        if (!file)
            continue;
        const char *mtime = memmem(details, (size_t)(at - details), "mtime: ", strlen("mtime: "));
        if (!mtime)
            return;
        char *colon = NULL;
        long seconds = strtol(mtime + strlen("mtime: "), &colon, 10);
        file->indexed = true;
        file->lost = seconds == file->modified.tv_sec
                         ? strtol(colon + 1, NULL, 10) < file->modified.tv_nsec
                         : seconds < file->modified.tv_sec;
    }
}

static void clear_listed(struct buffer *output, char separator, const struct hash_table *files)
{
    const char *end = buffer_text(output) + output->length;
    for (const char *at = buffer_text(output); at < end;) {
        size_t length = (size_t)(strchrnul(at, separator) - at);
        struct gone_file *file = hash_table_get(files, at, length);
        if (file && !file->indexed)
            file->lost = false;
        at += length + 1;
    }
}

static void run(const struct buffer *input, int unused, struct buffer *output)
{
    struct buffer parts[PART_COUNT], path, modified;
    size_t offset = split_input(input, parts);
    struct string_list paths = { 0 }, ignorable = { 0 };
    struct hash_table files = { 0 };
    while (job_next_part(input, &offset, &path) && job_next_part(input, &offset, &modified)) {
        struct gone_file *file = memory_new(sizeof *file);
        memcpy(&file->modified, modified.data, sizeof file->modified);
        file->lost = true;
        hash_table_put(&files, path.data, path.length, file);
        string_list_add(&paths, path.data);
        /* Most ignored files can be built again. These cannot. */
        if (!text_starts(path_name(path.data), ".env") && *path.data != ':')
            string_list_add(&ignorable, path.data);
    }
    struct git_command git = { .program = parts[PART_PROGRAM].data };
    signal(SIGCHLD, SIG_DFL);
    if (chdir(parts[PART_FOLDER].data) < 0)
        return;
    check_index(&git, &paths, &files);

    /* The step may have staged or committed the deletion. These fail where nothing applies. */
    struct buffer listed = { 0 };
    git_try(&git, GIT_WORDS("--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", "--"),
            &paths, &listed);
    clear_listed(&listed, '\0', &files);
    git_try(&git,
            GIT_WORDS("log", "-z", "-n", "20", "--format=", "--name-only", "--relative",
                      "--no-renames"),
            NULL, &listed);
    clear_listed(&listed, '\0', &files);
    git_try(&git, GIT_WORDS("check-ignore", "--no-index", "--"), &ignorable, &listed);
    clear_listed(&listed, '\n', &files);
    for (size_t i = 0; i < paths.count && !git.failed; i++) {
        const struct gone_file *file =
            hash_table_get(&files, paths.items[i], strlen(paths.items[i]));
        buffer_add_byte(output, (char)file->lost);
    }
}

const struct job_spec deleted_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "the agent is not told of deleted files that git does not have",
    .max_output = 1 << 20,
    .timeout_ms = 10000,
    .confine = confine,
    .run = run,
};
