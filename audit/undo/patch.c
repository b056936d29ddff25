#include "audit/undo/patch.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "share/base/io.h"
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

static int add_hunks(struct buffer *out, int old, int new, struct error *error)
{
    static const char *const argv[] = { "diff", "-u", "-a", "/dev/fd/3", "/dev/fd/4", NULL };
    AUTO_BUFFER struct buffer text = { 0 };
    int status = tool_run(argv, (int[]){ old, new }, &text, error);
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

int patch_add(struct buffer *out, const struct patch_side *old, const struct patch_side *new,
              struct error *error)
{
    if (old->mode && new->mode && disk_same_content(old->fd, new->fd)) {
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
        return add_hunks(out, old->fd, new->fd, error);
    add_whole(out, after.length ? &after : &before, after.length ? '+' : '-');
    return 0;
}
