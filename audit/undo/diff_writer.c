#include "audit/undo/diff_writer.h"

#include "audit/undo/git_files.h"
#include "audit/undo/patch.h"
#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

enum { PATH_COLUMN = 42, MAX_COMMAND_BYTES = 80 };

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
        line = (argv.count ? shell_unwrap(&argv) : NULL) ?: shell_join(&argv);
        hash_table_put(&writer->commands, &record->command, sizeof record->command, line);
    }
    return line;
}

bool diff_writer_shows(const struct diff_writer *writer, const char *path,
                       const struct journal_record *by)
{
    const struct diff_options *options = writer->options;
    enum path_class class = path_class_of_change(&writer->classifier, path, by);
    if (class == PATH_AGENT_STATE)
        return !compare_leaves_out(writer->run, options->paths, path, by);
    if (!path_class_is_folded(class) || (class == PATH_GIT ? options->git : options->all))
        return true;
    for (size_t i = 0; options->paths && i < options->paths->count; i++) {
        const char *named = options->paths->items[i];
        bool is_alike = class == PATH_GIT ? git_folder_length(named) || text_ends(named, "/.git")
                                          : path_class_of(&writer->classifier, named) == class;
        if (is_alike && path_within(path, named))
            return true;
    }
    return false;
}

static bool is_patchable_path(const struct diff_writer *writer, const char *path)
{
    return path_within(path, writer->run->workspace) && !git_folder_length(path) &&
           !text_ends(path, "/.git");
}

bool diff_writer_can_rename(const struct diff_writer *writer, const char *from, const char *to)
{
    return is_patchable_path(writer, from) == is_patchable_path(writer, to);
}

static bool wants_patch(const struct diff_writer *writer)
{
    return !writer->options->summary_only && !writer->options->json && !writer->full;
}

bool diff_writer_needs_content(const struct diff_writer *writer)
{
    return writer->options->count_lines || wants_patch(writer);
}

static void add_json(struct diff_writer *writer, const struct diff_item *item,
                     const struct diff_file *file)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "change", file->change);
    json_set_text(object, "path", file->path);
    json_set_text(object, "from", file->from);
    json_set_bool(object, "directory", file->directory);
    json_set_text(object, "command", command_of(writer, item->by));
    json_set_bool(object, "changed_since", file->changed_since);
    json_set_bool(object, "saved", item->saved);
    json_set_text(object, "class", path_class_name(file->class));
    json_add_line(&writer->diff->summary, object);
}

static void add_summary(struct diff_writer *writer, const struct diff_item *item,
                        const struct diff_file *file)
{
    AUTO_FREE char *old = compare_show_path(writer->run, item->old.path);
    AUTO_FREE char *new = compare_show_path(writer->run, file->path);
    const char *slash = file->directory ? "/" : "";
    AUTO_BUFFER struct buffer line = { 0 };
    if (file->from)
        buffer_add_format(&line, "renamed  %s%s -> %s%s", old, slash, new, slash);
    else
        buffer_add_format(&line, "%-9s%s%s", file->change, new, slash);
    if (item->same_content && item->old.mode != item->new.mode)
        buffer_add_format(&line, " (%o to %o)", item->old.mode & ALLPERMS,
                          item->new.mode &ALLPERMS);
    if (file->changed_since)
        buffer_add_text(&line, " (somebody else has changed it)");
    else if (!item->saved)
        buffer_add_text(&line, " (not saved)");
    const char *command = command_of(writer, item->by);
    int gap = line.length < PATH_COLUMN ? PATH_COLUMN - (int)line.length : 0;
    bool has_step = item->by && item->by->step && !(item->by->flags & RECORD_BY_UNDO);
    /* What the run's first program changes in a step is an agent's own edit. */
    size_t length = has_step && text_equal(command, writer->run->command) ? strcspn(command, " ")
                                                                          : strlen(command);
    if (length)
        buffer_add_format(&line, "%*s  ", gap, "");
    if (length && has_step)
        buffer_add_format(&line, "step %" PRIu64 ": ", item->by->step);
    buffer_add(&line, command, length < MAX_COMMAND_BYTES ? length : MAX_COMMAND_BYTES);
    buffer_add_text(&line, length > MAX_COMMAND_BYTES ? "..." : "");
    text_add_safe(&writer->diff->summary, line.data, line.length, false);
    buffer_add_byte(&writer->diff->summary, '\n');
}

static int make_patch(const struct diff_writer *writer, const struct diff_item *item,
                      struct patch *out, struct error *error)
{
    AUTO_FREE char *old_name = compare_show_path(writer->run, item->old.path);
    AUTO_FREE char *new_name = compare_show_path(writer->run, item->new.path);
    return patch_add(out, &(struct patch_side){ old_name, item->old.mode, item->old.fd },
                     &(struct patch_side){ new_name, item->new.mode, item->new.fd }, error);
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
static int add_patch(struct diff_writer *writer, const struct diff_item *item, struct error *error)
{
    const struct diff_options *options = writer->options;
    struct buffer *out = &writer->diff->patch;
    struct patch patch = { writer->run->workspace, .shows_credentials = options->credentials };
    int result = make_patch(writer, item, &patch, error);
    AUTO_BUFFER struct buffer text = patch.text;
    bool as_comment = !is_patchable_path(writer, item->new.path) || (patch.masked && options->raw);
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

static struct line_counts count_lines(const struct diff_item *item)
{
    AUTO_BUFFER struct buffer old = { 0 };
    AUTO_BUFFER struct buffer new = { 0 };
    bool is_text = (!item->old.mode || line_merge_read(item->old.fd, &old)) &&
                   (!item->new.mode || line_merge_read(item->new.fd, &new));
    return is_text ? line_merge_count(&old, &new) : (struct line_counts){ 0 };
}

int diff_writer_add(struct diff_writer *writer, const struct diff_item *item, struct error *error)
{
    struct diff *diff = writer->diff;
    bool renamed = !text_equal(item->old.path, item->new.path);
    if (!(diff->count & (diff->count - 1)))
        diff->files = memory_resize(diff->files, diff->count * 2 + 1, sizeof *diff->files);
    struct diff_file *file = &diff->files[diff->count++];
    *file = (struct diff_file){
        .path = string_copy(item->new.path),
        .from = renamed ? string_copy(item->old.path) : NULL,
        .change =
            renamed ? "renamed" : compare_word(item->old.mode, item->new.mode, item->same_content),
        .class = path_class_of_change(&writer->classifier, item->new.path, item->by),
        .directory = S_ISDIR(item->new.mode ?: item->old.mode),
        .changed_since = item->changed_since,
        .patch_start = diff->patch.length,
    };
    if (writer->options->count_lines)
        file->lines = count_lines(item);
    if (writer->options->json)
        add_json(writer, item, file);
    else
        add_summary(writer, item, file);
    return wants_patch(writer) ? add_patch(writer, item, error) : 0;
}

void diff_writer_add_ref(struct diff_writer *writer, const struct git_change *change)
{
    const char *word = git_move_word(change);
    struct buffer *out = &writer->diff->summary;
    AUTO_FREE char *title = git_change_title(change, writer->run);
    AUTO_FREE char *move = git_move_label(change->wanted, change->now);
    string_list_give(&writer->diff->refs, string_format("%s %s %s", word, title, move));
    if (!writer->options->json)
        return buffer_add_format(out, "%-9s%s %s%s\n", word, title, move,
                                 change->changed_outside ? " (somebody else has changed it)" : "");
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "change", word);
    json_set_text(object, "path", change->path);
    json_set_text(object, "from", NULL);
    json_set_bool(object, "directory", false);
    json_set_text(object, "command", "");
    json_set_bool(object, "changed_since", change->changed_outside);
    json_set_bool(object, "saved", true);
    json_set_text(object, "class", path_class_name(PATH_GIT));
    git_change_add_json(object, change->name, change->wanted, change->now);
    json_add_line(out, object);
}

static void add_left_out(const struct diff *diff, struct buffer *out)
{
    const char *before = "Left out unless --all is given: ";
    for (enum path_class class = PATH_PACKAGES; class < PATH_AGENT_STATE; class ++)
        if (diff->folded[class]) {
            buffer_add_format(out, "%s%zu %s", before, diff->folded[class],
                              path_class_label(class));
            before = ", ";
        }
    buffer_add_text(out, *before == ',' ? ".\n" : "");
    if (diff->folded[PATH_AGENT_STATE])
        buffer_add_format(out, "Left out unless named: %zu %s.\n", diff->folded[PATH_AGENT_STATE],
                          path_class_label(PATH_AGENT_STATE));
}

void diff_writer_finish(struct diff_writer *writer, const char *span, int64_t full_ms,
                        bool ephemeral)
{
    struct diff *diff = writer->diff;
    struct buffer *out = &diff->summary;
    hash_table_release(&writer->commands, free);
    diff->incomplete = full_ms;
    if (writer->options->json)
        return;
    AUTO_FREE char *label = text_safe(span);
    size_t count = diff->count, refs = diff->refs.count, folded = 0;
    for (enum path_class class = 0; class < PATH_CLASSES; class ++)
        folded += diff->folded[class];
    if (count || refs || folded || full_ms)
        buffer_add_format(out, "Changed %s: %zu path%s", label, count, count == 1 ? "" : "s");
    else
        buffer_add_format(out, "No changes %s", label);
    if (refs)
        buffer_add_format(out, ", %zu ref%s", refs, refs == 1 ? "" : "s");
    if (diff->folded[PATH_GIT])
        buffer_add_format(out, ", and %zu %s", diff->folded[PATH_GIT], path_class_label(PATH_GIT));
    buffer_add_text(out, ".\n");
    add_left_out(diff, out);
    if (full_ms)
        buffer_add_format(out, "Left out: all from %s on, when the journal was full.\n",
                          time_label(full_ms).text);
    if (ephemeral)
        buffer_add_text(out, "Left out: the workspace, which was --ephemeral.\n");
}
