#include "audit/undo/diff.h"

#include "audit/query/query.h"
#include "audit/undo/git_files.h"
#include "audit/undo/patch.h"
#include "audit/undo/undo.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { PATH_COLUMN = 42, MAX_COMMAND_BYTES = 80 };

struct writing {
    struct audit *audit;
    const struct audit_run *run;
    const struct diff_options *options;
    const struct review *review;
    struct diff *diff;
    struct hash_table commands; /* serial -> command line */
    size_t in_git;
    bool full;
};

char *diff_show_path(const struct audit_run *run, const char *path)
{
    if (!path_within(path, run->workspace))
        return path_abbreviate(path, run->home);
    const char *below = path + strlen(run->workspace);
    below += *below == '/';
    return string_copy(*below ? below : ".");
}

static const char *command_of(struct writing *writing, const struct record *record)
{
    if (!record)
        return "";
    if (record->flags & RECORD_BY_UNDO)
        return "gatehouse undo";
    char *line = hash_table_get(&writing->commands, &record->command, sizeof record->command);
    if (!line) {
        AUTO_STRINGS struct string_list argv = { 0 };
        struct error ignored;
        audit_command_find(writing->audit, writing->run->id, record->command, &argv, NULL, NULL,
                           &ignored);
        line = shell_join(&argv);
        hash_table_put(&writing->commands, &record->command, sizeof record->command, line);
    }
    return line;
}

static bool is_shown(const struct writing *writing, const char *path)
{
    return review_selects(writing->options->paths, path) &&
           (writing->options->git || !git_is_internal(path));
}

static bool is_patchable_path(const struct writing *writing, const char *path)
{
    return path_within(path, writing->run->workspace) && !git_folder_length(path) &&
           !text_ends(path, "/.git");
}

/* The old name of a file that has moved to a free one, if both are to be shown. */
static const struct difference *origin_of(const struct writing *writing,
                                          const struct difference *to)
{
    const struct node *node = to->now;
    if (to->then || !node || !node->then_path || S_ISDIR(to->disk.mode) ||
        !text_equal(node->path, to->path) || !is_shown(writing, to->path) ||
        !is_shown(writing, node->then_path))
        return NULL;
    const struct difference *from = review_find(writing->review, node->then_path);
    return from && !from->disk.mode && !((from->wanted.facts.mode ^ to->disk.mode) & S_IFMT) &&
                   is_patchable_path(writing, from->path) == is_patchable_path(writing, to->path)
               ? from
               : NULL;
}

static bool is_origin(const struct writing *writing, const struct difference *from)
{
    const struct difference *to =
        from->then && from->then->path ? review_find(writing->review, from->then->path) : NULL;
    return to && origin_of(writing, to) == from;
}

static void add_json(struct writing *writing, const struct difference *from,
                     const struct difference *to)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    json_set_text(object, "change", from == to ? review_word(to) : "renamed");
    json_set_text(object, "path", to->path);
    json_set_text(object, "from", from == to ? NULL : from->path);
    json_set_bool(object, "directory", S_ISDIR(to->disk.mode ?: from->wanted.facts.mode));
    json_set_text(object, "command", command_of(writing, to->by));
    json_set_bool(object, "changed_since", to->foreign);
    json_set_bool(object, "saved", from->wanted.source != SOURCE_LOST);
    json_add_line(&writing->diff->summary, object);
}

static void add_summary(struct writing *writing, const struct difference *from,
                        const struct difference *to)
{
    AUTO_FREE char *old = diff_show_path(writing->run, from->path);
    AUTO_FREE char *new = diff_show_path(writing->run, to->path);
    AUTO_BUFFER struct buffer line = { 0 };
    if (from == to)
        buffer_add_format(&line, "%-9s%s%s", review_word(to), new,
                          S_ISDIR(to->disk.mode ?: from->wanted.facts.mode) ? "/" : "");
    else
        buffer_add_format(&line, "renamed  %s -> %s", old, new);
    if (text_equal(review_word(to), "mode"))
        buffer_add_format(&line, " (%o to %o)", from->wanted.facts.mode & ALLPERMS,
                          to->disk.mode & ALLPERMS);
    if (to->foreign)
        buffer_add_text(&line, " (somebody else has changed it)");
    else if (from->wanted.source == SOURCE_LOST)
        buffer_add_text(&line, " (not saved)");
    const char *command = command_of(writing, to->by);
    int gap = line.length < PATH_COLUMN ? PATH_COLUMN - (int)line.length : 0;
    if (command[0])
        buffer_add_format(&line, "%*s  %.*s%s", gap, "", MAX_COMMAND_BYTES, command,
                          strlen(command) > MAX_COMMAND_BYTES ? "..." : "");
    text_add_safe(&writing->diff->summary, line.data, line.length, false);
    buffer_add_byte(&writing->diff->summary, '\n');
}

static int open_text(const char *text)
{
    AUTO_FD int fd = text ? memfd_create("link", MFD_CLOEXEC) : -1;
    return fd < 0 || io_write_all(fd, text, strlen(text)) < 0 ? -1 : fd_take(&fd);
}

static int open_present(const char *path)
{
    struct file_stat facts;
    AUTO_FD int pinned = disk_pin(path, &facts);
    AUTO_FREE char *text = S_ISLNK(facts.mode) ? disk_link_text(pinned) : NULL;
    return S_ISREG(facts.mode) ? disk_open(pinned, O_RDONLY) : open_text(text);
}

static uint32_t patchable(uint32_t mode)
{
    return S_ISREG(mode) || S_ISLNK(mode) ? mode : 0;
}

static int make_patch(const struct writing *writing, const struct difference *from,
                      const struct difference *to, struct buffer *out, struct error *error)
{
    const struct version *wanted = &from->wanted;
    AUTO_FREE char *old_name = diff_show_path(writing->run, from->path);
    AUTO_FREE char *new_name = diff_show_path(writing->run, to->path);
    AUTO_FD int old_fd = S_ISREG(wanted->facts.mode)
                             ? version_open(wanted, from->then, writing->review->shelf)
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

/* Files that `git apply` would refuse are shown as comments, so that the rest still applies. */
static int add_patch(struct writing *writing, const struct difference *from,
                     const struct difference *to, struct error *error)
{
    const struct diff_options *options = writing->options;
    struct buffer *out = &writing->diff->patch;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = make_patch(writing, from, to, &text, error);
    bool outside = !is_patchable_path(writing, to->path);
    for (size_t at = 0; at < text.length;) {
        if (options->most_bytes && out->length >= options->most_bytes) {
            buffer_add_text(out, "# The rest is left out; `gatehouse diff` shows it all.\n");
            writing->full = true;
            break;
        }
        size_t length = strcspn(text.data + at, "\n");
        buffer_add_text(out, outside ? "# " : "");
        if (options->raw)
            buffer_add(out, text.data + at, length);
        else
            add_safe_line(out, text.data + at, length);
        buffer_add_byte(out, '\n');
        at += length + 1;
    }
    return result;
}

static int add_difference(struct writing *writing, const struct difference *to, struct error *error)
{
    const struct diff_options *options = writing->options;
    if (!is_shown(writing, to->path)) {
        writing->in_git += review_selects(options->paths, to->path);
        return 0;
    }
    if (is_origin(writing, to))
        return 0;
    const struct difference *from = origin_of(writing, to) ?: to;
    writing->diff->count++;
    if (options->json)
        add_json(writing, from, to);
    else
        add_summary(writing, from, to);
    return options->summary_only || options->json || writing->full
               ? 0
               : add_patch(writing, from, to, error);
}

static void add_total(const struct writing *writing, const struct point *point)
{
    struct buffer *out = &writing->diff->summary;
    size_t count = writing->diff->count;
    AUTO_FREE char *label = text_safe(point->label);
    if (count || writing->in_git)
        buffer_add_format(out, "Changed since %s: %zu path%s", label, count, count == 1 ? "" : "s");
    else
        buffer_add_format(out, "No changes since %s", label);
    if (writing->in_git)
        buffer_add_format(out, ", and %zu within .git", writing->in_git);
    buffer_add_text(out, ".\n");
}

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error)
{
    AUTO_READING struct reading reading = NO_READING;
    AUTO_REVIEW struct review review = { 0 };
    struct point point = { 0 };
    *diff = (struct diff){ 0 };
    int result = reading_open(&reading, run, error);
    if (result == 0)
        result = point_find(audit, run, &reading.records, options->since, &point, error);
    if (result < 0)
        return result;
    review_make(&review, &reading.shelf, &reading.records, point.index, run->workspace,
                text_equal(run->state, "running"));
    struct writing writing = { audit, run, options, &review, .diff = diff };
    for (size_t i = 0; i < review.count && result == 0; i++)
        result = add_difference(&writing, &review.items[i], error);
    if (!options->json)
        add_total(&writing, &point);
    hash_table_release(&writing.commands, free);
    return result;
}

void diff_release(struct diff *diff)
{
    buffer_release(&diff->summary);
    buffer_release(&diff->patch);
}
