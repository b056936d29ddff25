#include "audit/undo/diff.h"

#include "audit/query/query.h"
#include "audit/undo/git_files.h"
#include "audit/undo/patch.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/undo.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>

enum { PATH_COLUMN = 42, MAX_COMMAND_BYTES = 80 };

struct diff_writer {
    struct audit *audit;
    const struct audit_run *run;
    const struct diff_options *options;
    const struct comparison *comparison;
    struct diff *diff;
    struct hash_table commands; /* serial -> command line */
    size_t in_git;
    size_t in_state;
    size_t refs;
    bool full;
};

static const char *command_of(struct diff_writer *writer, const struct journal_record *record)
{
    if (!record)
        return "";
    if (record->flags & RECORD_BY_UNDO)
        return "gatehouse undo";
    char *line = hash_table_get(&writer->commands, &record->command, sizeof record->command);
    if (!line) {
        AUTO_STRINGS struct string_list argv = { 0 };
        struct error ignored;
        audit_command_find(writer->audit, writer->run->id, record->command, &argv, NULL, NULL,
                           &ignored);
        line = shell_join(&argv);
        hash_table_put(&writer->commands, &record->command, sizeof record->command, line);
    }
    return line;
}

static bool is_shown(const struct diff_writer *writer, const struct difference *difference)
{
    const struct diff_options *options = writer->options;
    return compare_selects(options->paths, difference->path) &&
           !compare_leaves_out(writer->comparison, options->paths, difference->path,
                               difference->by) &&
           (options->git || !git_is_internal(difference->path));
}

static bool is_patchable_path(const struct diff_writer *writer, const char *path)
{
    return path_within(path, writer->run->workspace) && !git_folder_length(path) &&
           !text_ends(path, "/.git");
}

/* If `to` is to be shown as a rename, the difference for its old name; else NULL. */
static const struct difference *origin_of(const struct diff_writer *writer,
                                          const struct difference *to)
{
    const struct timeline_node *node = to->now;
    if (to->then || !node || !node->then_path || S_ISDIR(to->disk.mode) ||
        !text_equal(node->path, to->path) || !is_shown(writer, to))
        return NULL;
    const struct difference *from = compare_find(writer->comparison, node->then_path);
    if (!from || from->disk.mode || !is_shown(writer, from))
        return NULL;
    bool same_type = !((from->wanted.facts.mode ^ to->disk.mode) & S_IFMT);
    bool same_side = is_patchable_path(writer, from->path) == is_patchable_path(writer, to->path);
    return same_type && same_side ? from : NULL;
}

static bool is_origin(const struct diff_writer *writer, const struct difference *from)
{
    const struct difference *to =
        from->then && from->then->path ? compare_find(writer->comparison, from->then->path) : NULL;
    return to && origin_of(writer, to) == from;
}

static void add_json(struct diff_writer *writer, const struct difference *from,
                     const struct difference *to)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "change", from == to ? review_word(to) : "renamed");
    json_set_text(object, "path", to->path);
    json_set_text(object, "from", from == to ? NULL : from->path);
    json_set_bool(object, "directory", S_ISDIR(to->disk.mode ?: from->wanted.facts.mode));
    json_set_text(object, "command", command_of(writer, to->by));
    json_set_bool(object, "changed_since", to->changed_outside);
    json_set_bool(object, "saved", from->wanted.source != SOURCE_LOST);
    json_add_line(&writer->diff->summary, object);
}

static void add_summary(struct diff_writer *writer, const struct difference *from,
                        const struct difference *to)
{
    AUTO_FREE char *old = compare_show_path(writer->run, from->path);
    AUTO_FREE char *new = compare_show_path(writer->run, to->path);
    AUTO_BUFFER struct buffer line = { 0 };
    if (from == to)
        buffer_add_format(&line, "%-9s%s%s", review_word(to), new,
                          S_ISDIR(to->disk.mode ?: from->wanted.facts.mode) ? "/" : "");
    else
        buffer_add_format(&line, "renamed  %s -> %s", old, new);
    if (text_equal(review_word(to), "mode"))
        buffer_add_format(&line, " (%o to %o)", from->wanted.facts.mode & ALLPERMS,
                          to->disk.mode & ALLPERMS);
    if (to->changed_outside)
        buffer_add_text(&line, " (somebody else has changed it)");
    else if (from->wanted.source == SOURCE_LOST)
        buffer_add_text(&line, " (not saved)");
    const char *command = command_of(writer, to->by);
    int gap = line.length < PATH_COLUMN ? PATH_COLUMN - (int)line.length : 0;
    if (command[0])
        buffer_add_format(&line, "%*s  %.*s%s", gap, "", MAX_COMMAND_BYTES, command,
                          strlen(command) > MAX_COMMAND_BYTES ? "..." : "");
    text_add_safe(&writer->diff->summary, line.data, line.length, false);
    buffer_add_byte(&writer->diff->summary, '\n');
}

static int open_text(const char *text)
{
    return text ? run_tool_text_file(text, strlen(text)) : -1;
}

static int open_present(const char *path)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    AUTO_FREE char *text = S_ISLNK(info.mode) ? nofollow_link_text(pinned) : NULL;
    return S_ISREG(info.mode) ? nofollow_reopen(pinned, O_RDONLY) : open_text(text);
}

static uint32_t patchable(uint32_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) ? mode : 0;
}

static int make_patch(const struct diff_writer *writer, const struct difference *from,
                      const struct difference *to, struct patch *out, struct error *error)
{
    const struct file_version *wanted = &from->wanted;
    AUTO_FREE char *old_name = compare_show_path(writer->run, from->path);
    AUTO_FREE char *new_name = compare_show_path(writer->run, to->path);
    AUTO_FD int old_fd = S_ISREG(wanted->facts.mode)
                             ? version_open(wanted, from->then, writer->comparison->journal)
                             : open_text(wanted->link_text);
    AUTO_FD int new_fd = open_present(to->path);
    struct patch_side old = { old_name, patchable(wanted->facts.mode), old_fd };
    struct patch_side new = { new_name, patchable(to->disk.mode), new_fd };
    if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return old.mode || new.mode ? patch_add(out, &old, &new, error) : 0;
    int result = patch_add(out, &old, &(struct patch_side){ old_name, 0, -1 }, error);
    return result < 0 ? result
                      : patch_add(out, &(struct patch_side){ new_name, 0, -1 }, &new, error);
}

static void add_safe_line(struct buffer *out, const char *line, size_t length)
{
    for (const char *tab; (tab = memchr(line, '\t', length)); line = tab + 1) {
        text_add_safe(out, line, (size_t)(tab - line), false);
        buffer_add_byte(out, '\t');
        length -= (size_t)(tab + 1 - line);
    }
    text_add_safe(out, line, length, false);
}

/* Files that `git apply` would refuse or get wrong are shown as comments, so that the rest still
 * applies. */
static int add_patch(struct diff_writer *writer, const struct difference *from,
                     const struct difference *to, struct error *error)
{
    const struct diff_options *options = writer->options;
    struct buffer *out = &writer->diff->patch;
    struct patch patch = { writer->run->workspace, .shows_credentials = options->credentials };
    int result = make_patch(writer, from, to, &patch, error);
    AUTO_BUFFER struct buffer text = patch.text;
    bool as_comment = !is_patchable_path(writer, to->path) || (patch.masked && options->raw);
    writer->diff->masked += patch.masked;
    for (size_t at = 0; at < text.length;) {
        if (options->max_bytes && out->length >= options->max_bytes) {
            buffer_add_text(out, "# The rest is left out; `gatehouse diff` shows it all.\n");
            writer->full = true;
            break;
        }
        size_t length = strcspn(text.data + at, "\n");
        buffer_add_text(out, as_comment ? "# " : "");
        if (options->raw)
            buffer_add(out, text.data + at, length);
        else
            add_safe_line(out, text.data + at, length);
        buffer_add_byte(out, '\n');
        at += length + 1;
    }
    return result;
}

static int add_difference(struct diff_writer *writer, const struct difference *to,
                          struct error *error)
{
    const struct diff_options *options = writer->options;
    if (to->unchanged || !compare_selects(options->paths, to->path))
        return 0;
    if (!is_shown(writer, to)) {
        bool in_state = compare_leaves_out(writer->comparison, options->paths, to->path, to->by);
        ++*(in_state ? &writer->in_state : &writer->in_git);
        return 0;
    }
    if (is_origin(writer, to))
        return 0;
    const struct difference *from = origin_of(writer, to) ?: to;
    writer->diff->count++;
    if (options->json)
        add_json(writer, from, to);
    else
        add_summary(writer, from, to);
    return options->summary_only || options->json || writer->full
               ? 0
               : add_patch(writer, from, to, error);
}

static void add_ref(struct diff_writer *writer, const struct git_change *change)
{
    const char *word = git_move_word(change);
    struct buffer *out = &writer->diff->summary;
    writer->refs++;
    if (writer->options->json) {
        AUTO_JSON struct json_object *object = json_object_new_object();
        json_set_text(object, "change", word);
        json_set_text(object, "path", change->path);
        json_set_text(object, "from", NULL);
        json_set_bool(object, "directory", false);
        json_set_text(object, "command", "");
        json_set_bool(object, "changed_since", change->changed_outside);
        json_set_bool(object, "saved", true);
        git_change_add_json(object, change->name, change->wanted, change->now);
        return json_add_line(out, object);
    }
    AUTO_FREE char *title = git_change_title(change, writer->run);
    AUTO_FREE char *move = git_move_label(change->wanted, change->now);
    buffer_add_format(out, "%-9s%s %s%s\n", word, title, move,
                      change->changed_outside ? " (somebody else has changed it)" : "");
}

/* The refs that a forced undo would move. */
static void add_refs(struct diff_writer *writer, struct comparison *comparison)
{
    AUTO_RESTORE struct restore restore;
    AUTO_GIT_PLAN struct git_plan plan;
    restore_choose(&restore, comparison, (struct restore_options){ writer->options->paths, true });
    git_plan_make(&plan, &restore, NULL);
    for (const struct git_change *change = plan.changes; change < plan.changes + plan.count;
         change++)
        if (!git_change_is_index(change) && !text_equal(change->now, change->wanted))
            add_ref(writer, change);
}

static void add_total(const struct diff_writer *writer, const struct restore_point *point,
                      const struct loaded_journal *reading)
{
    struct buffer *out = &writer->diff->summary;
    size_t count = writer->diff->count;
    AUTO_FREE char *label = text_safe(point->label);
    if (count || writer->refs || writer->in_git || writer->in_state || reading->full_ms)
        buffer_add_format(out, "Changed since %s: %zu path%s", label, count, count == 1 ? "" : "s");
    else
        buffer_add_format(out, "No changes since %s", label);
    if (writer->refs)
        buffer_add_format(out, ", %zu ref%s", writer->refs, writer->refs == 1 ? "" : "s");
    if (writer->in_git)
        buffer_add_format(out, ", and %zu within .git", writer->in_git);
    buffer_add_text(out, ".\n");
    if (writer->in_state)
        buffer_add_format(out, "Left out unless named: %zu in the agent's own state.\n",
                          writer->in_state);
    if (reading->full_ms)
        buffer_add_format(out, "Left out: all from %s on, when the journal was full.\n",
                          time_label(reading->full_ms).text);
    if (reading->ephemeral)
        buffer_add_text(out, "Left out: the workspace, which was --ephemeral.\n");
}

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error)
{
    AUTO_READING struct loaded_journal reading = NO_READING;
    AUTO_COMPARISON struct comparison comparison = { 0 };
    struct restore_point point = { 0 };
    *diff = (struct diff){ 0 };
    int result = journal_load_open(&reading, audit, run, error)
                 ?: journal_load_read(&reading, false, error)
                 ?: restore_point_find(audit, run, &reading.records, options->since, &point, error);
    if (result < 0)
        return result;
    compare_with_disk(
        &comparison, &reading.journal, &reading.records,
        (struct compare_options){ point.index, run, .live = text_equal(run->state, "running") });
    if ((result = journal_load_check(&reading, run, &comparison, options->paths, false, error)) < 0)
        return result;
    struct diff_writer writer = { audit, run, options, &comparison, .diff = diff };
    for (size_t i = 0; i < comparison.count && result == 0; i++)
        result = add_difference(&writer, &comparison.items[i], error);
    add_refs(&writer, &comparison);
    if (!options->json)
        add_total(&writer, &point, &reading);
    diff->incomplete = reading.full_ms;
    hash_table_release(&writer.commands, free);
    return result;
}

void diff_release(struct diff *diff)
{
    buffer_release(&diff->summary);
    buffer_release(&diff->patch);
}
