#include "supervisor/helpers/git/git_formats.h"

#include "share/base/text.h"

#include <sys/stat.h>

/* Reads the line "KEY ID" and moves past it. */
static bool take_id_line(const char **line, const char *key, struct git_id *id)
{
    if (!text_starts(*line, key) || !git_id_parse(*line + strlen(key), id))
        return false;
    const char *end = *line + strlen(key) + 2 * id->size;
    if (*end != '\n')
        return false;
    *line = end + 1;
    return true;
}

bool git_parse_commit(const struct buffer *content, struct git_id *tree, struct buffer *parents,
                      int64_t *date)
{
    const char *line = buffer_text(content);
    if (!take_id_line(&line, "tree ", tree))
        return false;
    for (struct git_id parent; take_id_line(&line, "parent ", &parent);)
        git_ids_add(parents, &parent);
    const char *committer = strstr(line, "\ncommitter ");
    const char *address_end = committer ? strchr(committer, '>') : NULL;
    *date = address_end ? strtoll(address_end + 1, NULL, 10) : 0;
    return !text_starts(line, "parent ");
}

bool git_parse_tag(const struct buffer *content, struct git_id *target)
{
    const char *line = buffer_text(content);
    return take_id_line(&line, "object ", target);
}

static enum git_entry_type type_of_mode(unsigned long mode)
{
    if (S_ISREG(mode))
        return mode & S_IXUSR ? GIT_EXECUTABLE : GIT_FILE;
    return S_ISLNK(mode) ? GIT_SYMLINK : S_ISDIR(mode) ? GIT_FOLDER : GIT_ABSENT;
}

/* Each entry is an octal mode, a space, a name, a NUL and a binary id. */
bool git_parse_tree_entry(const struct buffer *content, size_t id_size, const char *name,
                          size_t name_length, struct git_entry *entry)
{
    *entry = (struct git_entry){ .type = GIT_ABSENT };
    const char *end = buffer_text(content) + content->length;
    for (const char *at = buffer_text(content); at < end;) {
        const char *space = strchr(at, ' ');
        size_t length = space ? strlen(space + 1) : 0;
        if (!space || (size_t)(end - space) < length + 2 + id_size)
            return false;
        const char *id = space + length + 2;
        if (length == name_length && memcmp(space + 1, name, length) == 0) {
            entry->type = type_of_mode(strtoul(at, NULL, 8));
            entry->id = git_id_from_bytes(id, id_size);
            return true;
        }
        at = id + id_size;
    }
    return true;
}
