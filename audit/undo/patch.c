#include "audit/undo/patch.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_TEXT_BYTES = 16 << 20 };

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

static int add_hunks(const char *workspace, struct buffer *out, const struct buffer *before,
                     const struct buffer *after, struct error *error)
{
    /* Copies, since a live run may change the files meanwhile. */
    AUTO_FD int old = run_tool_text_file(before->data, before->length);
    AUTO_FD int new = run_tool_text_file(after->data, after->length);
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

/* The text with REDACTED for each credential, on each line that one covers. Returns whether there
 * was any. */
static bool mask_text(const struct buffer *text, struct buffer *masked)
{
    AUTO_FREE struct redact_span *spans = NULL;
    const char *bytes = buffer_text(text);
    size_t count = redact_find(bytes, &spans), at = 0;
    for (size_t i = 0; i < count; i++) {
        size_t end = spans[i].start + spans[i].length;
        buffer_add(masked, bytes + at, spans[i].start - at);
        buffer_add_text(masked, REDACTED);
        for (at = spans[i].start; at < end; at++)
            if (bytes[at] == '\n')
                buffer_add_text(masked, at + 1 < end ? "\n" REDACTED : "\n");
    }
    buffer_add(masked, bytes + at, text->length - at);
    return count;
}

struct line_cursor {
    const char *at;
    unsigned long number;
};

static void go_to_line(struct line_cursor *cursor, unsigned long number)
{
    for (; cursor->number < number && *cursor->at; cursor->number++) {
        cursor->at += strcspn(cursor->at, "\n");
        cursor->at += *cursor->at == '\n';
    }
}

/* Credentials are found in the whole files, since a hunk may hold only the middle of a key. Each
 * line of the hunks is then taken from the masked file. */
static void add_masked(struct patch *patch, const char *hunks, const struct buffer *before,
                       const struct buffer *after)
{
    AUTO_BUFFER struct buffer old_text = { 0 };
    AUTO_BUFFER struct buffer new_text = { 0 };
    if (patch->shows_credentials || !(mask_text(before, &old_text) + mask_text(after, &new_text)))
        return buffer_add_text(&patch->text, hunks);
    struct line_cursor old = { buffer_text(&old_text), 1 }, new = { buffer_text(&new_text), 1 };
    for (const char *line = hunks; *line; line += strcspn(line, "\n") + 1) {
        size_t length = strcspn(line + 1, "\n");
        const char *shown = line + 1;
        if (*line == '@') {
            go_to_line(&old, strtoul(strchr(line, '-') + 1, NULL, 10));
            go_to_line(&new, strtoul(strchr(line, '+') + 1, NULL, 10));
        } else if (*line != '\\') {
            bool old_is_masked = strncmp(old.at, line + 1, length) != 0;
            shown = *line == '-' || (*line == ' ' && old_is_masked) ? old.at : new.at;
            go_to_line(&old, old.number + (*line != '+'));
            go_to_line(&new, new.number + (*line != '-'));
        }
        size_t shown_length = strcspn(shown, "\n");
        patch->masked |= shown_length != length || memcmp(shown, line + 1, length) != 0;
        buffer_add_format(&patch->text, "%c%.*s\n", *line, (int)shown_length, shown);
    }
}

static int add_file(struct patch *patch, const struct patch_side *old, const struct patch_side *new,
                    struct error *error)
{
    struct buffer *out = &patch->text;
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
    AUTO_BUFFER struct buffer hunks = { 0 };
    if (!before.length || !after.length)
        add_whole(&hunks, after.length ? &after : &before, after.length ? '+' : '-');
    else if (add_hunks(patch->workspace, &hunks, &before, &after, error) < 0)
        return -EIO;
    add_masked(patch, buffer_text(&hunks), &before, &after);
    return 0;
}

static struct patch_side patchable(const struct patch_side *side)
{
    bool has_text = S_ISREG(side->mode) || S_ISLNK(side->mode);
    return has_text ? *side : (struct patch_side){ side->name, 0, -1 };
}

int patch_add(struct patch *patch, const struct patch_side *old_side,
              const struct patch_side *new_side, struct error *error)
{
    struct patch_side old = patchable(old_side), new = patchable(new_side);
    if (!old.mode || !new.mode || S_ISLNK(old.mode) == S_ISLNK(new.mode))
        return old.mode || new.mode ? add_file(patch, &old, &new, error) : 0;
    return add_file(patch, &old, &(struct patch_side){ old.name, 0, -1 }, error)
               ?: add_file(patch, &(struct patch_side){ new.name, 0, -1 }, &new, error);
}
