#include "audit/undo/diff.h"

#include "audit/query/query.h"
#include "audit/undo/git_files.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/undo.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { PATH_COLUMN = 42, MAX_COMMAND_BYTES = 80, MAX_TEXT_BYTES = 16 << 20 };

struct diff_writer {
    struct audit *audit;
    const struct audit_run *run;
    const struct diff_options *options;
    const struct comparison *comparison;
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

static bool is_shown(const struct diff_writer *writer, const char *path)
{
    return compare_selects(writer->options->paths, path) &&
           (writer->options->git || !git_is_internal(path));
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
        !text_equal(node->path, to->path) || !is_shown(writer, to->path) ||
        !is_shown(writer, node->then_path))
        return NULL;
    const struct difference *from = compare_find(writer->comparison, node->then_path);
    if (!from || from->disk.mode)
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
    AUTO_FREE char *old = diff_show_path(writer->run, from->path);
    AUTO_FREE char *new = diff_show_path(writer->run, to->path);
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

struct patch_side {
    const char *name;
    uint32_t mode; /* 0: there is no file. Else a regular file's, or a symlink's */
    int fd;        /* the content, or the symlink's text; negative where it is not known */
};

static bool needs_quotes(unsigned char byte)
{
    return byte < ' ' || byte >= 0x7f || byte == '"' || byte == '\\';
}

/* As git quotes names, which patch reads too. A name with a space is quoted for patch's sake. */
static void add_name(struct buffer *out, const char *prefix, const char *name)
{
    bool quoted = strchr(name, ' ');
    for (const char *at = name; *at; at++)
        quoted |= needs_quotes((unsigned char)*at);
    buffer_add_format(out, "%s%s", quoted ? "\"" : "", prefix);
    for (const char *at = name; *at; at++)
        if (needs_quotes((unsigned char)*at))
            buffer_add_format(out, "\\%03o", (unsigned char)*at);
        else
            buffer_add_byte(out, *at);
    buffer_add_text(out, quoted ? "\"" : "");
}

static void add_named_line(struct buffer *out, const char *start, const char *prefix,
                           const char *name)
{
    buffer_add_text(out, start);
    add_name(out, prefix, name);
    buffer_add_byte(out, '\n');
}

static unsigned git_mode(uint32_t mode)
{
    return !mode ? 0 : S_ISLNK(mode) ? S_IFLNK : S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void add_header(struct buffer *out, const struct patch_side *old,
                       const struct patch_side *new)
{
    buffer_add_text(out, "diff --git ");
    add_name(out, "a/", old->name);
    add_named_line(out, " ", "b/", new->name);
    if (!old->mode)
        buffer_add_format(out, "new file mode %06o\n", git_mode(new->mode));
    else if (!new->mode)
        buffer_add_format(out, "deleted file mode %06o\n", git_mode(old->mode));
    else if (git_mode(old->mode) != git_mode(new->mode))
        buffer_add_format(out, "old mode %06o\nnew mode %06o\n", git_mode(old->mode),
                          git_mode(new->mode));
    if (!text_equal(old->name, new->name)) {
        add_named_line(out, "rename from ", "", old->name);
        add_named_line(out, "rename to ", "", new->name);
    }
}

static void add_whole(struct buffer *out, const struct buffer *text, char sign)
{
    const char *end = text->data + text->length;
    size_t lines = end[-1] != '\n';
    for (const char *at = text->data; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        lines++;
    buffer_add_format(out, sign == '+' ? "@@ -0,0 +1,%zu @@\n" : "@@ -1,%zu +0,0 @@\n", lines);
    for (const char *line = text->data; line < end;) {
        size_t length = strcspn(line, "\n");
        buffer_add_byte(out, sign);
        buffer_add(out, line, length);
        buffer_add_byte(out, '\n');
        line += length + 1;
    }
    if (end[-1] != '\n')
        buffer_add_text(out, "\\ No newline at end of file\n");
}

static int add_hunks(const char *workspace, struct buffer *out, int old, int new,
                     struct error *error)
{
    static const char *const argv[] = { "diff", "-u", "-a", "/dev/fd/3", "/dev/fd/4", NULL };
    AUTO_BUFFER struct buffer text = { 0 };
    int status = run_tool(workspace, argv, (int[]){ old, new }, &text, error);
    if (status < 0 || status > 1)
        return status < 0 ? status : -EIO;
    const char *hunks = strstr(buffer_text(&text), "\n@@ ");
    if (hunks)
        buffer_add(out, hunks + 1, text.length - (size_t)(hunks + 1 - text.data));
    return 0;
}

/* Returns why the side cannot be shown, or NULL. */
static const char *read_side(const struct patch_side *side, struct buffer *text)
{
    if (!side->mode)
        return NULL;
    if (side->fd < 0)
        return "# Content not available: ";
    if (lseek(side->fd, 0, SEEK_END) > MAX_TEXT_BYTES || lseek(side->fd, 0, SEEK_SET) < 0 ||
        io_read_all(side->fd, MAX_TEXT_BYTES, text) < 0)
        return "# Too large to show: ";
    return strlen(buffer_text(text)) < text->length ? "# Binary file differs: " : NULL;
}

/* Adds one file's change in git's unified form, with the files' own bytes. What a patch cannot
 * carry, such as a binary file, gets a line that starts with "# ". */
static int patch_add(const char *workspace, struct buffer *out, const struct patch_side *old,
                     const struct patch_side *new, struct error *error)
{
    if (old->mode && new->mode && nofollow_same_content(old->fd, new->fd)) {
        if (git_mode(old->mode) != git_mode(new->mode) || !text_equal(old->name, new->name))
            add_header(out, old, new);
        return 0;
    }
    AUTO_BUFFER struct buffer before = { 0 };
    AUTO_BUFFER struct buffer after = { 0 };
    const char *obstacle = read_side(old, &before);
    if (obstacle || (obstacle = read_side(new, &after))) {
        add_named_line(out, obstacle, "", new->name);
        return 0;
    }
    add_header(out, old, new);
    if (!before.length && !after.length) {
        /* patch removes an empty file only if it is told that the file is empty. */
        buffer_add_text(out, old->mode ? "index e69de29..0000000\n" : "index 0000000..e69de29\n");
        return 0;
    }
    add_named_line(out, "--- ", old->mode ? "a/" : "", old->mode ? old->name : "/dev/null");
    add_named_line(out, "+++ ", new->mode ? "b/" : "", new->mode ? new->name : "/dev/null");
    if (before.length && after.length)
        return add_hunks(workspace, out, old->fd, new->fd, error);
    add_whole(out, after.length ? &after : &before, after.length ? '+' : '-');
    return 0;
}

static int open_text(const char *text)
{
    AUTO_FD int fd = text ? memfd_create("link", MFD_CLOEXEC) : -1;
    return fd < 0 || io_write_all(fd, text, strlen(text)) < 0 ? -1 : fd_take(&fd);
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
                      const struct difference *to, struct buffer *out, struct error *error)
{
    const struct file_version *wanted = &from->wanted;
    AUTO_FREE char *old_name = diff_show_path(writer->run, from->path);
    AUTO_FREE char *new_name = diff_show_path(writer->run, to->path);
    AUTO_FD int old_fd = S_ISREG(wanted->facts.mode)
                             ? version_open(wanted, from->then, writer->comparison->journal)
                             : open_text(wanted->link_text);
    AUTO_FD int new_fd = open_present(to->path);
    struct patch_side old = { old_name, patchable(wanted->facts.mode), old_fd };
    struct patch_side new = { new_name, patchable(to->disk.mode), new_fd };
    if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return old.mode || new.mode ? patch_add(writer->run->workspace, out, &old, &new, error) : 0;
    int result = patch_add(writer->run->workspace, out, &old,
                           &(struct patch_side){ old_name, 0, -1 }, error);
    return result < 0 ? result
                      : patch_add(writer->run->workspace, out,
                                  &(struct patch_side){ new_name, 0, -1 }, &new, error);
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
static int add_patch(struct diff_writer *writer, const struct difference *from,
                     const struct difference *to, struct error *error)
{
    const struct diff_options *options = writer->options;
    struct buffer *out = &writer->diff->patch;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = make_patch(writer, from, to, &text, error);
    bool outside = !is_patchable_path(writer, to->path);
    for (size_t at = 0; at < text.length;) {
        if (options->max_bytes && out->length >= options->max_bytes) {
            buffer_add_text(out, "# The rest is left out; `gatehouse diff` shows it all.\n");
            writer->full = true;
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

static int add_difference(struct diff_writer *writer, const struct difference *to,
                          struct error *error)
{
    const struct diff_options *options = writer->options;
    if (!is_shown(writer, to->path)) {
        writer->in_git += compare_selects(options->paths, to->path);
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

static void add_total(const struct diff_writer *writer, const struct restore_point *point)
{
    struct buffer *out = &writer->diff->summary;
    size_t count = writer->diff->count;
    AUTO_FREE char *label = text_safe(point->label);
    if (count || writer->in_git)
        buffer_add_format(out, "Changed since %s: %zu path%s", label, count, count == 1 ? "" : "s");
    else
        buffer_add_format(out, "No changes since %s", label);
    if (writer->in_git)
        buffer_add_format(out, ", and %zu within .git", writer->in_git);
    buffer_add_text(out, ".\n");
}

int diff_make(struct audit *audit, const struct audit_run *run, const struct diff_options *options,
              struct diff *diff, struct error *error)
{
    AUTO_READING struct loaded_journal reading = NO_READING;
    AUTO_COMPARISON struct comparison comparison = { 0 };
    struct restore_point point = { 0 };
    *diff = (struct diff){ 0 };
    int result = undo_load_journal(&reading, run, error);
    if (result == 0)
        result = restore_point_find(audit, run, &reading.records, options->since, &point, error);
    if (result < 0)
        return result;
    compare_with_disk(&comparison, &reading.journal, &reading.records, point.index, run->workspace,
                      text_equal(run->state, "running"));
    struct diff_writer writer = { audit, run, options, &comparison, .diff = diff };
    for (size_t i = 0; i < comparison.count && result == 0; i++)
        result = add_difference(&writer, &comparison.items[i], error);
    if (!options->json)
        add_total(&writer, &point);
    hash_table_release(&writer.commands, free);
    return result;
}

void diff_release(struct diff *diff)
{
    buffer_release(&diff->summary);
    buffer_release(&diff->patch);
}
