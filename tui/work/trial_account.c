#include "tui/work/trial_account.h"

#include "audit/report/report.h"
#include "audit/undo/compare.h"
#include "audit/undo/line_merge.h"
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/work/trial_start_up.h"

#include <inttypes.h>

enum { MAX_START_UP = 20, MAX_LISTED = 8, MAX_SHOWN_BYTES = 160, PATH_COLUMN = 40 };

/* Escaped, so that a newline in a name cannot start a line of the account. */
static void add_text(struct buffer *out, const char *text, size_t column)
{
    size_t start = out->length, length = strlen(text);
    text_add_safe(out, text, length < MAX_SHOWN_BYTES ? length : MAX_SHOWN_BYTES, false);
    buffer_add_text(out, length > MAX_SHOWN_BYTES ? "..." : "");
    while (out->length - start < column)
        buffer_add_byte(out, ' ');
}

static void add_path(struct buffer *out, const struct audit_run *run, const char *path,
                     size_t column)
{
    AUTO_FREE char *shown = path_abbreviate(path, run->home);
    add_text(out, shown, column);
}

static void add_rest(struct buffer *out, size_t count, size_t listed)
{
    if (count > listed)
        buffer_add_format(out, "    and %zu more\n", count - listed);
}

static void add_line_counts(struct buffer *out, const struct trial_changes *changes,
                            const struct trial_change *change)
{
    AUTO_FD int old = trial_change_open_old(change), new = trial_change_open_new(changes, change);
    AUTO_BUFFER struct buffer before = { 0 }, after = { 0 };
    if (change->same_content || !line_merge_read(old, &before) || !line_merge_read(new, &after))
        return;
    struct line_counts lines = line_merge_count(&before, &after);
    buffer_add_format(out, ", +%" PRId64 " -%" PRId64 " lines", lines.added, lines.removed);
}

static void add_start_up(struct buffer *out, const struct trial_changes *changes)
{
    AUTO_START_UP struct start_up_changes found;
    trial_start_up_find(changes, &found);
    buffer_add_format(out, "  Start-up files and autostart:%s\n", found.count ? "" : " none");
    for (size_t i = 0; i < found.count && i < MAX_START_UP; i++) {
        const struct start_up_change *at = &found.items[i];
        buffer_add_format(out, "    %-9s", trial_change_word(at->change));
        add_path(out, changes->run, at->change->path, PATH_COLUMN);
        buffer_add_format(out, "  %s", at->shadowed ? "shadows " : at->class);
        if (at->shadowed)
            add_path(out, changes->run, at->shadowed, 0);
        add_line_counts(out, changes, at->change);
        buffer_add_text(out, at->change->loses_credential ? ", drops a credential\n" : "\n");
    }
    add_rest(out, found.count, MAX_START_UP);
}

struct folder_total {
    const char *folder;
    size_t added, changed, deleted;
    int64_t size;
};

/* The workspace, or the program's folder in home, such as ~/.nvm or ~/.local/share/NAME. The caller
 * frees it. */
static char *folder_to_count(const struct audit_run *run, const struct trial_change *change)
{
    if (path_within(change->path, run->workspace))
        return string_copy(run->workspace);
    char *folder = S_ISDIR(change->mode) ? string_copy(change->path) : path_parent(change->path);
    if (!path_within(folder, run->home))
        return folder;
    char *end = folder + strlen(run->home);
    int depth = text_starts(end, "/.local/share/") || text_starts(end, "/.local/state/") ? 3
                : text_starts(end, "/.local/") || text_starts(end, "/.config/")          ? 2
                                                                                         : 1;
    for (; *end && depth; depth--)
        end = strchrnul(end + 1, '/');
    *end = 0;
    return folder;
}

/* Deletions come first, since they are what a person least expects. */
static int by_weight(const void *a, const void *b)
{
    const struct folder_total *one = a, *other = b;
    size_t first[] = { one->deleted, one->changed, one->added };
    size_t second[] = { other->deleted, other->changed, other->added };
    for (size_t i = 0; i < COUNT_OF(first); i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? 1 : -1;
    return strcmp(one->folder, other->folder);
}

static void add_count(struct buffer *out, const struct audit_run *run,
                      const struct folder_total *count)
{
    const struct {
        size_t number;
        const char *word;
    } parts[] = { { count->added, "added" },
                  { count->changed, "changed" },
                  { count->deleted, "deleted" } };
    const char *before = "  ";
    buffer_add_text(out, "    ");
    add_path(out, run, count->folder, PATH_COLUMN + strlen("modified "));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i].number)
            continue;
        buffer_add_format(out, "%s%zu %s", before, parts[i].number, parts[i].word);
        before = ", ";
    }
    buffer_add_format(out, count->size ? " (%s)\n" : "\n", size_label(count->size).text);
}

/* A folder that is made or deleted counts only if nothing in it does. */
static bool is_counted(const struct trial_changes *changes, size_t at)
{
    const struct trial_change *change = &changes->items[at];
    if (S_ISDIR(change->mode) && !change->disk.mode)
        return at + 1 == changes->count || !path_within(change[1].path, change->path);
    return change->mode || at == 0 || !path_within(change[-1].path, change->path);
}

static void add_folders(struct buffer *out, const struct trial_changes *changes)
{
    struct hash_table table = { 0 };
    for (size_t i = 0; i < changes->count; i++) {
        const struct trial_change *change = &changes->items[i];
        if (!is_counted(changes, i))
            continue;
        AUTO_FREE char *folder = folder_to_count(changes->run, change);
        struct folder_total *count = hash_table_get(&table, folder, strlen(folder));
        if (!count)
            hash_table_put(&table, folder, strlen(folder), count = memory_new(sizeof *count));
        ++*(!change->mode ? &count->deleted : change->disk.mode ? &count->changed : &count->added);
        count->size += S_ISREG(change->mode) ? change->size : 0;
    }
    AUTO_FREE struct folder_total *sorted = memory_resize(NULL, table.count + 1, sizeof *sorted);
    size_t count = 0;
    for (struct hash_cursor at = { 0 }; hash_table_next(&table, &at); count++) {
        sorted[count] = *(struct folder_total *)at.value;
        sorted[count].folder = at.key;
    }
    qsort(sorted, count, sizeof *sorted, by_weight);
    buffer_add_text(out, "  Files by folder:\n");
    for (size_t i = 0; i < count && i < MAX_LISTED; i++)
        add_count(out, changes->run, &sorted[i]);
    add_rest(out, count, MAX_LISTED);
    hash_table_release(&table, free);
}

struct distinct_lines {
    struct hash_table seen;
    struct buffer text;
};

/* The requests of a run that reached a host, and those that were refused. */
struct listed_requests {
    const struct audit_run *run;
    struct distinct_lines hosts, refused;
};

static void add_distinct(struct distinct_lines *lines, const char *line)
{
    if (hash_table_put(&lines->seen, line, strlen(line), lines) || lines->seen.count > MAX_LISTED)
        return;
    buffer_add_text(&lines->text, "    ");
    add_text(&lines->text, line, 0);
    buffer_add_byte(&lines->text, '\n');
}

static int take_row(const struct audit_row *row, void *data)
{
    struct listed_requests *listed_requests = data;
    if (row->verdict == VERDICT_DENY && !(row->rule && text_starts(row->rule, "decline "))) {
        AUTO_FREE char *target = path_abbreviate(row->target, listed_requests->run->home);
        AUTO_FREE char *line = string_format("%s %s", row->kind, target);
        add_distinct(&listed_requests->refused, line);
    } else if (row->request.kind == KIND_CONNECT && report_row_happened(row)) {
        add_distinct(&listed_requests->hosts, row->target);
    }
    return 0;
}

static void take_lines(struct buffer *out, const char *title, struct distinct_lines *lines)
{
    buffer_add_format(out, "  %s:%s\n%s", title, lines->seen.count ? "" : " none",
                      buffer_text(&lines->text));
    add_rest(out, lines->seen.count, MAX_LISTED);
    hash_table_release(&lines->seen, NULL);
    buffer_release(&lines->text);
}

static int add_hosts_and_refusals(struct buffer *out, struct audit *audit,
                                  const struct audit_run *run, struct error *error)
{
    struct listed_requests listed_requests = { .run = run };
    const struct audit_filter filter = {
        .run = run->id, .decisions = true, .notable = true, .no_command = true
    };
    int result = audit_query(audit, &filter, take_row, &listed_requests, error);
    take_lines(out, "Hosts", &listed_requests.hosts);
    take_lines(out, "Refused", &listed_requests.refused);
    return result;
}

static void add_conflicts(struct buffer *out, const struct trial_changes *changes)
{
    size_t count = 0;
    for (size_t i = 0; i < changes->count; i++) {
        if (!changes->items[i].conflict || ++count > MAX_LISTED)
            continue;
        buffer_add_text(out, count == 1 ? "  It cannot be merged:\n    " : "    ");
        add_path(out, changes->run, changes->items[i].path, 0);
        buffer_add_format(out, " %s\n", changes->items[i].conflict);
    }
    add_rest(out, count, MAX_LISTED);
}

static int add_account(struct buffer *out, struct audit *audit, const struct trial *trial,
                       const struct audit_run *run, int64_t cache_size, struct error *error)
{
    AUTO_TRIAL_CHANGES struct trial_changes changes = { 0 };
    int result = trial_changes_find(trial, run, &changes, error);
    if (result < 0)
        return result;
    buffer_add_format(out, "trial %" PRId64 " %s\n", run->id,
                      changes.count ? "has ended, and your files are as they were. It would change:"
                                    : "has ended, and changed nothing in home or the workspace.");
    if (changes.count) {
        add_start_up(out, &changes);
        add_folders(out, &changes);
    }
    if (cache_size)
        buffer_add_format(out, "  Not kept: %s in ~/.cache\n", size_label(cache_size).text);
    result = add_hosts_and_refusals(out, audit, run, error);
    if (!changes.count)
        return result ?: trial_remove(trial, error);
    add_conflicts(out, &changes);
    buffer_add_format(out,
                      "  See it with `gatehouse diff %" PRId64 "`; then `gatehouse merge %" PRId64
                      "` or `gatehouse drop %" PRId64 "`.\n",
                      run->id, run->id, run->id);
    return result;
}

static int finish(const char *folder, struct buffer *out, struct error *error)
{
    AUTO_TRIAL struct trial trial = { 0 };
    AUTO_AUDIT struct audit *audit = NULL;
    int result = trial_open(folder, &trial, error);
    if (result < 0)
        return result;
    int64_t cache_size = trial_trim(&trial);
    if ((result = audit_open(&audit, error)) < 0)
        return result;
    struct audit_run *run = trial_find_run(audit, &trial);
    result = run ? add_account(out, audit, &trial, run, cache_size, error)
                 : error_message(error, ENOENT, "the history does not have its run");
    audit_run_free(run);
    return result;
}

char *trial_finish(const char *folder)
{
    struct buffer account = { 0 };
    struct error error;
    if (finish(folder, &account, &error) < 0) {
        AUTO_FREE char *cause = text_safe(error.message);
        buffer_add_format(&account,
                          "cannot say all that the trial did: %s; your files are as they were, "
                          "and it is kept in %s",
                          cause, folder);
    }
    if (text_ends(buffer_text(&account), "\n"))
        buffer_resize(&account, account.length - 1);
    return buffer_take(&account);
}
