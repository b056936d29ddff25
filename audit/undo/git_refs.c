#include "audit/undo/git_refs.h"

#include "audit/undo/nofollow_fs.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { MAX_FILE_BYTES = 1 << 30, SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

void git_read_and_close(int fd, struct buffer *text)
{
    if (fd >= 0)
        io_read_all(fd, MAX_FILE_BYTES, text);
    fd_close(&fd);
}

void git_read_file(const char *path, struct buffer *text)
{
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(path, &info);
    if (S_ISREG(info.mode))
        git_read_and_close(nofollow_reopen(pinned, O_RDONLY), text);
}

bool git_is_object_id(const char *text)
{
    size_t length = text ? strlen(text) : 0;
    return (length == SHA1_DIGITS || length == SHA256_DIGITS) &&
           strspn(text, "0123456789abcdef") == length && strspn(text, "0") < length;
}

char *git_refs_parse_loose(const char *text)
{
    size_t length = strcspn(text, "\r\n");
    return length ? memory_copy(text, length) : NULL;
}

char *git_refs_read_loose(const char *path)
{
    AUTO_BUFFER struct buffer text = { 0 };
    git_read_file(path, &text);
    return git_refs_parse_loose(buffer_text(&text));
}

void git_refs_set(struct hash_table *table, const char *name, char *value)
{
    free(value ? hash_table_put(table, name, strlen(name), value)
               : hash_table_remove(table, name, strlen(name)));
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* A line is "ID NAME", "^ID" for what the tag above it points to, or a comment. Returns NULL for
 * the last two. */
static char *packed_name(const char *line)
{
    const char *name = line + strcspn(line, " \n");
    if (*line == '#' || *line == '^' || *name != ' ')
        return NULL;
    return memory_copy(name + 1, strcspn(name + 1, "\n"));
}

/* Names become paths, so one that could lead out of refs/ is left out. git refuses it too. */
static bool is_ref_name(const char *name)
{
    return text_starts(name, "refs/") && !strstr(name, "/.") && !strstr(name, "//") &&
           !text_ends(name, "/") && !text_ends(name, ".lock");
}

void git_refs_parse_packed(struct hash_table *table, const char *text)
{
    hash_table_release(table, free);
    for (const char *line = text; *line; line = next_line(line)) {
        AUTO_FREE char *name = packed_name(line);
        if (name && is_ref_name(name))
            git_refs_set(table, name, memory_copy(line, strcspn(line, " ")));
    }
}

void git_refs_filter_packed(struct buffer *out, const char *text, const struct hash_table *names)
{
    bool dropping = false;
    for (const char *line = text; *line; line = next_line(line)) {
        AUTO_FREE char *name = packed_name(line);
        if (*line != '^')
            dropping = name && hash_table_get(names, name, strlen(name));
        if (!dropping)
            buffer_add(out, line, (size_t)(next_line(line) - line));
    }
}

struct loose_reading {
    struct hash_table *table;
    size_t folder_length;
};

static int add_loose(const char *path, const struct file_stat *info, void *data)
{
    const struct loose_reading *reading = data;
    const char *name = path + reading->folder_length + 1;
    if (S_ISREG(info->mode) && is_ref_name(name))
        git_refs_set(reading->table, name, git_refs_read_loose(path));
    return 0;
}

/* Loose refs first, as git does: a `git gc` meanwhile packs a ref before it removes the file. */
void git_refs_read(struct git_refs *refs, const char *folder)
{
    AUTO_FREE char *head = path_join(folder, "HEAD");
    AUTO_FREE char *loose = path_join(folder, "refs");
    AUTO_FREE char *packed = path_join(folder, "packed-refs");
    AUTO_BUFFER struct buffer text = { 0 };
    git_refs_set(&refs->loose, "HEAD", git_refs_read_loose(head));
    nofollow_walk(loose, add_loose, &(struct loose_reading){ &refs->loose, strlen(folder) });
    git_read_file(packed, &text);
    git_refs_parse_packed(&refs->packed, buffer_text(&text));
}

const char *git_refs_value(const struct git_refs *refs, const char *name)
{
    return hash_table_get(&refs->loose, name, strlen(name))
               ?: hash_table_get(&refs->packed, name, strlen(name));
}

void git_refs_release(struct git_refs *refs)
{
    hash_table_release(&refs->loose, free);
    hash_table_release(&refs->packed, free);
}
