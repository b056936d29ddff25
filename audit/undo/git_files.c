#include "audit/undo/git_files.h"

#include "share/base/hash.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <endian.h>
#include <fnmatch.h>

/* As gitformat-index(5) has them. */
enum { HEADER = 12, MODE_AT = 24, NAME_AT = 40, FLAGS_AT = 60, PATH_AT = 62, EXTENDED = 0x40 };

enum { MAX_INDEX_BYTES = 64 << 20 };

size_t git_folder_length(const char *path)
{
    const char *found = strstr(path, "/.git/");
    return found ? (size_t)(found - path) + strlen("/.git") : 0;
}

/* The first match counts. */
static const struct {
    const char *pattern;
    enum git_part part;
} parts[] = {

    { "objects/info/alternates", GIT_PART_OBJECTS },
    { "objects/info/*", GIT_PART_LEFTOVERS },
    { "objects/pack/multi-pack-index*", GIT_PART_LEFTOVERS },
    { "objects/pack/*.bitmap", GIT_PART_LEFTOVERS },
    { "objects", GIT_PART_OBJECTS },
    { "lfs", GIT_PART_OBJECTS },
    { "shallow", GIT_PART_OBJECTS },
    { "sharedindex.*", GIT_PART_OBJECTS },
    { "HEAD", GIT_PART_REFS },
    { "refs", GIT_PART_REFS },
    { "packed-refs", GIT_PART_PACKED_REFS },
    { "reftable", GIT_PART_PACKED_REFS },
    { "index", GIT_PART_INDEX },
    { "logs", GIT_PART_REFLOGS },
    { "info/refs", GIT_PART_LEFTOVERS },
    { "gc.*", GIT_PART_LEFTOVERS },
    { "*_EDITMSG", GIT_PART_LEFTOVERS },
    { "AUTO_MERGE", GIT_PART_LEFTOVERS },
    { "FETCH_HEAD", GIT_PART_LEFTOVERS },
    { "ORIG_HEAD", GIT_PART_LEFTOVERS },
};

static enum git_part part_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(parts) && !text_ends(name, ".lock"); i++)
        if (fnmatch(parts[i].pattern, name, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return parts[i].part;
    return GIT_PART_OTHER;
}

static bool has_entry(const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    return access(path, F_OK) == 0;
}

/* The disk is consulted only before the names that matter, to keep other paths cheap. */
static bool is_git_folder(const char *path, size_t length)
{
    static const char *const telling[] = { "/HEAD",  "/refs",    "/packed-refs", "/reftable",
                                           "/index", "/objects", "/logs" };
    static const char dot_git[] = "/.git", worktrees[] = "/.git/worktrees";
    const char *end = path + length, *parent = memrchr(path, '/', length);
    if (parent && (size_t)(end - parent) == strlen(dot_git) && text_starts(parent, dot_git))
        return true;
    if (parent && (size_t)(parent - path) >= strlen(worktrees) &&
        text_starts(parent - strlen(worktrees), worktrees))
        return true;
    for (size_t i = 0; i < COUNT_OF(telling); i++) {
        if (!path_within(end, telling[i]))
            continue;
        AUTO_FREE char *folder = memory_copy(path, length);
        return has_entry(folder, "HEAD") &&
               (has_entry(folder, "objects") || has_entry(folder, "commondir"));
    }
    return false;
}

struct git_path git_path_of(const char *path)
{
    struct git_path found = { 0 };
    for (const char *at = path; *at && !found.part && (at = strchr(at + 1, '/'));)
        if (is_git_folder(path, (size_t)(at - path)))
            found = (struct git_path){ (size_t)(at - path), part_of(at + 1) };
    return found;
}

bool git_is_internal(const char *path)
{
    return git_folder_length(path) && git_path_of(path).part != GIT_PART_OTHER &&
           !text_ends(path, "/objects/info/alternates");
}

bool git_is_index(const char *path)
{
    size_t length = git_folder_length(path);
    return length && text_equal(path_name(path), "index") &&
           (text_equal(path + length, "/index") || text_starts(path + length, "/worktrees/"));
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

uint64_t git_index_digest(int fd)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (lseek(fd, 0, SEEK_END) > MAX_INDEX_BYTES || lseek(fd, 0, SEEK_SET) < 0 ||
        io_read_all(fd, MAX_INDEX_BYTES, &content) < 0)
        return 0;
    git_strip_index(&content);
    return stable_hash(buffer_text(&content), content.length) | 1;
}
