#include "audit/undo/git_files.h"

#include "share/base/path.h"
#include "share/base/text.h"

#include <endian.h>

/* As gitformat-index(5) has them. */
enum { HEADER = 12, MODE_AT = 24, NAME_AT = 40, FLAGS_AT = 60, PATH_AT = 62, EXTENDED = 0x40 };

size_t git_folder_length(const char *path)
{
    const char *found = strstr(path, "/.git/");
    return found ? (size_t)(found - path) + strlen("/.git") : 0;
}

bool git_is_internal(const char *path)
{
    size_t length = git_folder_length(path);
    const char *name = path_name(path);
    return length && !strstr(path + length, "/hooks/") && !text_equal(name, "config") &&
           !text_equal(name, "config.worktree") && !text_equal(name, "commondir");
}

bool git_is_index(const char *path)
{
    size_t length = git_folder_length(path);
    return length && text_equal(path_name(path), "index") &&
           (text_equal(path + length, "/index") || text_starts(path + length, "/worktrees/"));
}

bool git_is_object(const char *path)
{
    size_t length = git_folder_length(path);
    return length &&
           (path_within(path + length, "/objects") || path_within(path + length, "/lfs/objects") ||
            (text_starts(path + length, "/modules/") && strstr(path + length, "/objects")));
}

static uint32_t word_at(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return be32toh(word);
}

void git_strip_index(struct buffer *content)
{
    if (content->length < HEADER || memcmp(content->data, "DIRC", 4) != 0 ||
        word_at(content->data + 4) > 3)
        return;
    AUTO_BUFFER struct buffer staged = { 0 };
    size_t at = HEADER;
    for (uint32_t left = word_at(content->data + 8); left; left--) {
        if (at + PATH_AT + 2 > content->length)
            return;
        const char *entry = content->data + at;
        size_t path_at = PATH_AT + (entry[FLAGS_AT] & EXTENDED ? 2 : 0);
        size_t length = strlen(entry + path_at);
        size_t stated = word_at(entry + FLAGS_AT - 2) & 0xfff;
        if (stated != (length < 0xfff ? length : 0xfff))
            return;
        buffer_add(&staged, entry + MODE_AT, 4);
        buffer_add(&staged, entry + NAME_AT, path_at + length - NAME_AT);
        at += (path_at + length + 8) & ~(size_t)7;
    }
    buffer_resize(content, 0);
    buffer_add(content, staged.data, staged.length);
}
