#include "supervisor/helpers/git/sharing_job.h"

#include "share/base/hash_table.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/git_command.h"
#include "supervisor/helpers/git/git_confine.h"
#include "supervisor/helpers/git/git_folder.h"
#include "supervisor/helpers/git/pack_index.h"
#include "supervisor/helpers/git/reftable_changes.h"

#include <fcntl.h>
#include <signal.h>

enum { MAX_FILE_BYTES = 256 << 20, MAX_SUBJECT_BYTES = 200, TIMEOUT_MS = 60 * 60 * 1000 };

enum { PART_OP, PART_PROGRAM, PART_FIRST, PART_SECOND, PART_COUNT };

static void split_input(const struct buffer *bytes, struct buffer parts[PART_COUNT])
{
    size_t offset = 0;
    for (size_t i = 0; i < PART_COUNT; i++)
        if (!job_next_part(bytes, &offset, &parts[i]))
            abort();
}

static int confine(const struct buffer *input, int folder, struct error *error)
{
    struct buffer parts[PART_COUNT];
    split_input(input, parts);
    AUTO_FD int ruleset = fchdir(folder) < 0 ? -errno : git_confine_begin();
    git_confine_grant(ruleset, ".");
    git_confine_grant_program(ruleset, parts[PART_PROGRAM].data);
    git_confine_grant_alternates(ruleset);
    return git_confine_apply(ruleset, error);
}

/* Outside any repository, so that a pack which needs objects from elsewhere fails. */
static bool verify_pack(struct git_command *git, const char *pack)
{
    AUTO_BUFFER struct buffer output = { 0 };
    string_list_add(&git->variables, "GIT_DIR=/dev/null/none");
    bool sha1 = git_folder_id_size() == GIT_SHA1_SIZE;
    return git_try(git,
                   GIT_WORDS("index-pack", "--verify", "--threads=1", pack,
                             sha1 ? NULL : "--object-format=sha256"),
                   NULL, &output);
}

static bool starts_with_id(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && strspn(text, "0") < digits;
}

/* A record is "ID NAME\n", and for a tag "^ID\n" with what that points to. Returns its length, or 0
 * if it is malformed. */
static size_t measure_record(const char *record, size_t digits)
{
    size_t length = strcspn(record, "\n");
    if (!starts_with_id(record, digits) || !text_starts(record + digits, " refs/") ||
        !record[length])
        return 0;
    const char *next = record + length + 1;
    if (*next != '^')
        return length + 1;
    return starts_with_id(next + 1, digits) && next[digits + 1] == '\n' ? length + digits + 3 : 0;
}

/* As git-check-ref-format(1). Git stops at some of the other names. */
static bool is_ref_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\177~^:?*[\\", *at))
            return false;
    return !strstr(name, "..") && !strstr(name, "/.") && !strstr(name, "//") &&
           !strstr(name, "@{") && !strstr(name, ".lock/") && !text_ends(name, ".lock") &&
           !text_ends(name, "/") && !text_ends(name, ".");
}

static const char *first_record(const struct buffer *text)
{
    const char *start = buffer_text(text), *end = strchr(start, '\n');
    return end && text_starts(start, "# pack-refs with: ") ? end + 1 : start;
}

/* Git finds a ref by binary search and believes the "^" lines. So a file that is out of order hides
 * refs, and a false "^" line moves a tag. */
static bool check_packed_refs(struct git_command *git, const char *path)
{
    AUTO_BUFFER struct buffer old = { 0 }, new = { 0 }, claimed = { 0 }, peeled = { 0 };
    io_read_file(AT_FDCWD, "packed-refs", MAX_FILE_BYTES, &old);
    if (io_read_file(AT_FDCWD, path, MAX_FILE_BYTES, &new) < 0 ||
        strlen(buffer_text(&new)) != new.length)
        return false;
    size_t digits = 2 * git_folder_id_size(), length;
    struct hash_table present = { 0 };
    for (const char *at = first_record(&old); (length = measure_record(at, digits)); at += length)
        hash_table_put(&present, at, length, &present);

    AUTO_STRINGS struct string_list names = { 0 }, queries = { 0 };
    const char *at = first_record(&new);
    for (; (length = measure_record(at, digits)); at += length) {
        size_t line = strcspn(at, "\n");
        string_list_give(&names, memory_copy(at + digits + 1, line - digits - 1));
        const char *name = names.items[names.count - 1];
        if (!is_ref_name(name) ||
            (names.count > 1 && strcmp(names.items[names.count - 2], name) >= 0))
            break;
        if (hash_table_get(&present, at, length))
            continue;
        struct git_id id;
        git_id_parse(length > line + 1 ? at + line + 2 : at, &id);
        git_ids_add(&claimed, &id);
        string_list_give(&queries, string_format("%.*s^{}", (int)digits, at));
    }
    hash_table_release(&present, NULL);
    git_look_up(git, &queries, &peeled);
    return !*at && memcmp(buffer_text(&claimed), buffer_text(&peeled), claimed.length) == 0;
}

/* Counts the commits that `tip` has and `others` lack, and adds the first few to the preview. */
static long list_commits(struct git_command *git, char mark, const char *tip,
                         const struct string_list *others, struct buffer *preview)
{
    AUTO_BUFFER struct buffer count = { 0 }, lines = { 0 };
    git_must(git, GIT_WORDS("rev-list", "--count", tip, "--not"), others, &count);
    git_must(git, GIT_WORDS("rev-list", "--oneline", "--max-count=20", tip, "--not"), others,
             &lines);
    for (char *rest = lines.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        buffer_add_byte(preview, mark);
        text_add_safe(preview, line, strnlen(line, MAX_SUBJECT_BYTES), false);
        buffer_add_byte(preview, '\n');
    }
    return strtol(buffer_text(&count), NULL, 10);
}

/* `new` is an id, or else the name of the ref that is to be deleted. */
static bool count_commits(struct git_command *git, const char *old, const char *new,
                          struct buffer *output)
{
    AUTO_STRINGS struct string_list after = { 0 }, before = { 0 };
    AUTO_BUFFER struct buffer preview = { 0 };
    bool deletes = text_starts(new, "refs/");
    string_list_add(&before, old);
    string_list_give(&after, string_format("%s%s", deletes ? "--exclude=" : "", new));
    if (deletes)
        string_list_add(&after, "--glob=refs/*");
    long lost = list_commits(git, '-', old, &after, &preview);
    long gained = deletes ? 0 : list_commits(git, '+', new, &before, &preview);
    buffer_add_format(output, "%ld %ld\n%s", lost, gained, buffer_text(&preview));
    return !git->failed;
}

static bool serve(const struct buffer parts[PART_COUNT], struct buffer *output)
{
    const char *first = parts[PART_FIRST].data;
    struct git_command git = { .program = parts[PART_PROGRAM].data };
    enum sharing_op op = (enum sharing_op)parts[PART_OP].data[0];
    if (op != SHARING_VERIFY_PACK)
        string_list_add(&git.variables, "GIT_DIR=.");
    string_list_add(&git.options, "--no-replace-objects");
    switch (op) {
    case SHARING_VERIFY_PACK:
        return verify_pack(&git, first);
    case SHARING_IS_SUPERSEDED:
        return pack_index_is_superseded(first);
    case SHARING_LIST_PACKED_LOOSE:
        pack_index_list_packed_loose(output);
        return true;
    case SHARING_CHECK_PACKED_REFS:
        return check_packed_refs(&git, first);
    case SHARING_COUNT_COMMITS:
        return count_commits(&git, first, parts[PART_SECOND].data, output);
    case SHARING_COMPARE_TABLES:
        return reftable_compare(first, output);
    }
    return false;
}

static void run(const struct buffer *input, int folder, struct buffer *output)
{
    struct buffer parts[PART_COUNT];
    split_input(input, parts);
    signal(SIGCHLD, SIG_DFL);
    buffer_add_byte(output, 0);
    bool yes = serve(parts, output);
    output->data[0] = (char)yes;
}

const struct job_spec sharing_job = {
    .process_name = "gatehouse-git",
    .title = "git",
    .consequence = "a change to the shared repository is asked about or not made",
    .max_output = MAX_FILE_BYTES,
    .timeout_ms = TIMEOUT_MS,
    .confine = confine,
    .run = run,
};
