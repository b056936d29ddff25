/* The part of step_changes.h that reads contents. */
#include "audit/undo/end_state.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/step_changes.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <string.h>

static int open_text(const char *text)
{
    return text ? run_tool_text_file(text, strlen(text)) : -ENODATA;
}

static int open_unchanged(const struct step_version *version, const char *path)
{
    struct file_stat info;
    AUTO_FD int pinned = *path ? nofollow_pin(path, &info) : -1;
    if (pinned < 0 || ((info.mode ^ version->info.mode) & S_IFMT))
        return -ENODATA;
    bool unchanged = version->closed ? file_stat_unwritten(&info, &version->info)
                                     : file_id_equal(&info.identity, &version->info.identity);
    if (S_ISLNK(info.mode)) {
        AUTO_FREE char *text = unchanged ? nofollow_link_text(pinned) : NULL;
        return open_text(text);
    }
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    if (version->digest)
        unchanged = end_state_has_content(
            &(struct timeline_node){ .digest = version->digest, .digest_path = version->path }, fd);
    return unchanged && lseek(fd, 0, SEEK_SET) == 0 ? fd_take(&fd) : -ENODATA;
}

static const struct step_version *content_of(const struct step_version *version)
{
    while (version && version->same && !version->saved)
        version = version->same;
    return version;
}

int step_changes_open(const struct step_changes *changes, const struct journal_dir *journal,
                      const struct step_version *version)
{
    version = content_of(version);
    if (!version || !(S_ISREG(version->info.mode) || S_ISLNK(version->info.mode)))
        return -ENODATA;
    if (version->link_text || (version->closed && !version->info.size))
        return open_text(version->link_text ?: "");
    bool is_saved =
        version->saved && journal_dir_has_content(journal, version->saved, version->info.size);
    int fd = is_saved ? journal_dir_open_content(journal, version->saved) : -1;
    if (fd >= 0 || (fd = open_unchanged(version, version->path)) >= 0)
        return fd;
    AUTO_FREE char *path = step_changes_locate(changes, version->path, version->next_move);
    return open_unchanged(version, path);
}

bool step_changes_same(const struct step_changes *changes, const struct journal_dir *journal,
                       const struct step_version *a, const struct step_version *b)
{
    if (!a || !b || ((a->info.mode ^ b->info.mode) & S_IFMT))
        return a == b;
    a = content_of(a);
    b = content_of(b);
    if (a == b || (a->saved && a->saved == b->saved) ||
        !(S_ISREG(a->info.mode) || S_ISLNK(a->info.mode)))
        return true;
    if (a->closed && b->closed && a->info.size != b->info.size)
        return false;
    AUTO_FD int first = step_changes_open(changes, journal, a);
    AUTO_FD int second = step_changes_open(changes, journal, b);
    return first >= 0 && second >= 0 && nofollow_same_content(first, second);
}

bool step_changes_is_void(const struct step_changes *changes, const struct journal_dir *journal,
                          const struct step_change *change)
{
    const struct step_version *before = change->before, *after = change->after;
    if (!before || !after)
        return before == after;
    /* No record has the mode of a new folder. */
    bool same_mode = before->info.mode == after->info.mode || after->info.mode == S_IFDIR;
    return same_mode && step_changes_same(changes, journal, before, after);
}
