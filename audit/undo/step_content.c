#include "audit/undo/step_content.h"

#include "audit/undo/git_files.h"
#include "audit/undo/line_merge.h"
#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { MAX_IN_MEMORY = 64 << 20 };

static int open_version(const struct step_planner *planner, const struct step_version *version)
{
    return step_changes_open(&planner->changes, planner->comparison->journal, version);
}

static int open_disk(const struct difference *file)
{
    AUTO_FD int pinned = nofollow_pin(file->path, NULL);
    AUTO_FREE char *text = S_ISLNK(file->disk.mode) ? nofollow_link_text(pinned) : NULL;
    if (text)
        return run_tool_text_file(text, strlen(text));
    return S_ISREG(file->disk.mode) ? nofollow_reopen(pinned, O_RDONLY) : -ENODATA;
}

static bool has_content(const struct step_planner *planner, int fd,
                        const struct step_version *version)
{
    AUTO_FD int other = open_version(planner, version);
    return fd >= 0 && other >= 0 && nofollow_same_content(fd, other);
}

bool step_content_is_on_disk(const struct step_planner *planner, const struct difference *file,
                             const struct step_version *version, const struct step_version *other)
{
    uint32_t mode = version ? version->info.mode : 0;
    if (S_ISDIR(mode) && (!other || !S_ISDIR(other->info.mode) || mode == S_IFDIR))
        return S_ISDIR(file->disk.mode);
    if (mode != file->disk.mode || !(S_ISREG(mode) || S_ISLNK(mode)))
        return mode == file->disk.mode;
    AUTO_FD int fd = open_disk(file);
    return has_content(planner, fd, version);
}

/* The difference now wants this version, and no longer the tree's. */
static void want(struct step_planner *planner, struct difference *file, struct file_version version)
{
    version_release(&file->wanted);
    file->wanted = version;
    file->then = version.facts.mode
                     ? timeline_new_node(&planner->comparison->timeline, version.facts.mode)
                     : NULL;
    file->same_content = file->in_place = S_ISDIR(version.facts.mode) && S_ISDIR(file->disk.mode);
}

static void load_content(const struct step_planner *planner, const struct step_version *from,
                         struct file_version *version)
{
    AUTO_FD int fd = open_version(planner, from);
    bool is_saved = fd >= 0 && from->saved;
    version->saved = from->saved;
    version->source = is_saved ? SOURCE_SAVED
                      : fd >= 0 && io_read_all(fd, MAX_IN_MEMORY, &version->content) >= 0
                          ? SOURCE_MEMORY
                          : SOURCE_LOST;
    version->facts.size = is_saved ? from->info.size : (int64_t)version->content.length;
}

void step_content_want_before(struct step_planner *planner, struct difference *file,
                              const struct step_version *before)
{
    struct file_version version = { 0 };
    if (before) {
        version.facts = before->info;
        buffer_add(&version.xattrs, before->xattrs ?: "", before->xattrs_size);
    }
    if (S_ISREG(version.facts.mode) || S_ISLNK(version.facts.mode))
        load_content(planner, before, &version);
    if (S_ISLNK(version.facts.mode) && version.source != SOURCE_LOST)
        version.link_text = buffer_take(&version.content);
    want(planner, file, version);
}

/* git reads these as settings or programs. Its other files are not text to be edited. */
static bool may_merge(const char *path)
{
    struct git_path place = git_path_of(path);
    const char *name = path + place.folder_length;
    return !place.folder_length || text_equal(name, "/config") || text_starts(name, "/hooks/") ||
           text_equal(name, "/info/exclude");
}

/* Returns what stands in the way, or NULL. */
static char *merge_content(const struct step_planner *planner, const struct step_change *change,
                           int present, struct file_version *version)
{
    AUTO_FD int before = open_version(planner, change->before);
    AUTO_FD int after = open_version(planner, change->after);
    AUTO_BUFFER struct buffer base = { 0 };
    AUTO_BUFFER struct buffer ours = { 0 };
    AUTO_BUFFER struct buffer theirs = { 0 };
    if (before < 0 || after < 0)
        return string_copy("has changed it since, and the step's version was not saved");
    if (!may_merge(change->path) || !line_merge_read(after, &base) ||
        !line_merge_read(present, &ours) || !line_merge_read(before, &theirs))
        return string_copy("has changed it since, and it cannot be merged as text");
    size_t line = line_merge(&base, &ours, &theirs, &version->content);
    version->source = SOURCE_MEMORY;
    version->facts.size = (int64_t)version->content.length;
    return line ? string_format("has changed it since, and line %zu is in the way", line) : NULL;
}

const struct journal_record *step_content_begun(const struct step_planner *planner,
                                                const struct difference *file)
{
    const struct journal_record *first =
        hash_table_get(&planner->begun, file->path, strlen(file->path));
    return file->as_left && first && (!file->later || file->later < first) ? first : NULL;
}

/* That undo may have left the file half written, and has saved what it held. */
static int open_present(const struct step_planner *planner, const struct difference *file)
{
    const struct journal_record *first = step_content_begun(planner, file);
    if (!first || first->type != RECORD_MODIFY)
        return open_disk(file);
    return first->value ? journal_dir_open_content(planner->comparison->journal, first->value)
                        : run_tool_text_file("", 0);
}

/* Returns what stands in the way, or NULL. */
static char *choose_content(const struct step_planner *planner, const struct step_change *change,
                            struct difference *file, struct file_version *version)
{
    const struct journal_dir *journal = planner->comparison->journal;
    AUTO_FD int present = open_present(planner, file);
    version->source = SOURCE_LIVE;
    if (step_changes_same(&planner->changes, journal, change->before, change->after))
        return NULL;
    if (!has_content(planner, present, change->after)) {
        file->merged = true;
        return merge_content(planner, change, present, version);
    }
    load_content(planner, change->before, version);
    return NULL;
}

static bool has_xattrs(const struct step_version *version, const char *block, size_t size)
{
    return version->xattrs_size == size && memcmp(version->xattrs, block, size) == 0;
}

/* The file as the step found it, if the step changed its extended attributes; else NULL. */
static const struct step_version *before_xattr_change(const struct step_change *change)
{
    const struct step_version *found = NULL;
    for (const struct step_version *version = change->after;
         version && version->previous && version->step == change->step; version = version->previous)
        found = version->sets_xattrs ? version->previous : found;
    return found;
}

enum xattr_plan step_content_plan_xattrs(const struct step_change *change,
                                         const struct difference *file)
{
    const struct step_version *before = before_xattr_change(change), *after = change->after;
    if (!before || !before->xattrs || !file->disk.mode)
        return XATTRS_STAY;
    AUTO_BUFFER struct buffer present = { 0 };
    AUTO_FD int pinned = nofollow_pin(file->path, NULL);
    nofollow_get_xattrs(pinned, &present);
    if (has_xattrs(before, buffer_text(&present), present.length))
        return XATTRS_STAY;
    /* Only a later change records what the step left. */
    if (!after->xattrs || has_xattrs(after, buffer_text(&present), present.length))
        return XATTRS_GO_BACK;
    return has_xattrs(before, after->xattrs, after->xattrs_size) ? XATTRS_STAY : XATTRS_CONFLICT;
}

bool step_content_has_other_xattrs(const struct step_change *change, const struct difference *file)
{
    const struct step_version *before = change->before, *after = change->after;
    AUTO_BUFFER struct buffer present = { 0 };
    AUTO_FD int pinned = nofollow_pin(file->path, NULL);
    nofollow_get_xattrs(pinned, &present);
    const char *block = buffer_text(&present);
    if (after->xattrs && !has_xattrs(after, block, present.length))
        return false;
    /* A file that was only renamed away still has its own. */
    struct step_version wanted = { .xattrs = buffer_text(&file->wanted.xattrs),
                                   .xattrs_size = file->wanted.xattrs.length };
    return (before->xattrs || file->then) &&
           !has_xattrs(before->xattrs ? before : &wanted, block, present.length);
}

char *step_content_rewrite(struct step_planner *planner, const struct step_change *change,
                           struct difference *file)
{
    struct file_version version = { .facts = file->disk };
    uint32_t before = change->before->info.mode, after = change->after->info.mode == S_IFDIR
                                                             ? file->disk.mode
                                                             : change->after->info.mode;
    version.facts.mode = (file->disk.mode & ~(before ^ after)) | (before & (before ^ after));
    char *obstacle = choose_content(planner, change, file, &version);
    if (obstacle) {
        version_release(&version);
        file->merged = false;
        return obstacle;
    }
    AUTO_FD int pinned = nofollow_pin(file->path, NULL);
    const struct step_version *old = before_xattr_change(change);
    if (step_content_plan_xattrs(change, file) == XATTRS_GO_BACK)
        buffer_add(&version.xattrs, old->xattrs, old->xattrs_size);
    else
        nofollow_get_xattrs(pinned, &version.xattrs);
    want(planner, file, version);
    file->then->path = string_copy(file->path);
    file->in_place = true;
    file->same_content = version_has_content(&file->wanted, file->then,
                                             planner->comparison->journal, pinned, &file->disk);
    file->unchanged =
        file->same_content && version_has_attributes(&file->wanted, pinned, &file->disk);
    return NULL;
}
