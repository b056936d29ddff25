#include "audit/undo/file_version.h"

#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>

static void find_content(const struct timeline_node *node, int live, struct file_version *version)
{
    const struct journal_record *record = node->content;
    if (S_ISLNK(version->facts.mode)) {
        version->link_text = record ? string_copy(record->other) : nofollow_link_text(live);
        if (!version->link_text)
            version->source = SOURCE_LOST;
        else if (!record)
            version->source = SOURCE_LIVE;
    } else if (S_ISREG(version->facts.mode) && record) {
        version->facts.size = record->info.size;
        version->saved = record->value;
        version->source = record->value       ? SOURCE_SAVED
                          : record->info.size ? SOURCE_LOST
                                              : SOURCE_NONE;
    } else if (S_ISREG(version->facts.mode)) {
        version->source = live < 0 ? SOURCE_LOST : SOURCE_LIVE;
    }
}

void version_of(const struct timeline_node *node, const struct journal_dir *journal,
                struct file_version *version)
{
    *version = (struct file_version){ 0 };
    if (!node)
        return;
    struct file_stat info = { 0 };
    AUTO_FD int live = node->path ? nofollow_pin(node->path, &info) : -1;
    if (node->info.identity.inode || S_ISDIR(node->info.mode))
        if ((info.mode ^ node->info.mode) & S_IFMT)
            fd_close(&live);
    version->facts = node->attributes ? node->attributes->info : live >= 0 ? info : node->info;
    /* A folder that records mention only as a parent, and that somebody else has removed. */
    if (S_ISDIR(version->facts.mode) && !version->facts.identity.inode)
        version->facts = (struct file_stat){ S_IFDIR | 0755, .uid = geteuid(), .gid = getegid() };
    find_content(node, live, version);
    if (node->content_unknown ||
        (version->source == SOURCE_SAVED &&
         !journal_dir_has_content(journal, version->saved, version->facts.size)))
        version->source = SOURCE_LOST;
    if (node->xattrs)
        buffer_add(&version->xattrs, node->xattrs->xattrs, node->xattrs->xattrs_size);
    else if (live >= 0)
        nofollow_get_xattrs(live, &version->xattrs);
}

void version_release(struct file_version *version)
{
    free(TAKE(version->link_text));
    buffer_release(&version->content);
    buffer_release(&version->xattrs);
}

int version_open(const struct file_version *version, const struct timeline_node *node,
                 const struct journal_dir *journal)
{
    if (version->source == SOURCE_SAVED)
        return journal_dir_open_content(journal, version->saved);
    if (version->source == SOURCE_LOST)
        return -ENODATA;
    if (version->source == SOURCE_NONE || version->source == SOURCE_MEMORY)
        return run_tool_text_file(buffer_text(&version->content), version->content.length);
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(node->staged ? node->staged : node->path, &info);
    return pinned >= 0 && !S_ISREG(info.mode) ? -ENODATA : nofollow_reopen(pinned, O_RDONLY);
}

bool version_has_content(const struct file_version *version, const struct timeline_node *node,
                         const struct journal_dir *journal, int pinned,
                         const struct file_stat *info)
{
    if (S_ISLNK(info->mode)) {
        AUTO_FREE char *text = nofollow_link_text(pinned);
        return text && text_equal(text, version->link_text);
    }
    if (!S_ISREG(info->mode))
        return true;
    if (version->source == SOURCE_NONE)
        return !info->size;
    if (version->source != SOURCE_LIVE && info->size != version->facts.size)
        return false;
    struct file_stat source;
    AUTO_FD int wanted = version_open(version, node, journal);
    if (wanted < 0 || nofollow_stat(wanted, "", &source) < 0)
        return false;
    if (file_id_equal(&source.identity, &info->identity))
        return true;
    AUTO_FD int present = nofollow_reopen(pinned, O_RDONLY);
    return present >= 0 && nofollow_same_content(wanted, present);
}

bool version_has_attributes(const struct file_version *version, int pinned,
                            const struct file_stat *info)
{
    const struct file_stat *wanted = &version->facts;
    bool can_own = geteuid() == 0 || wanted->uid == geteuid();
    if (wanted->mode != info->mode ||
        (can_own && (wanted->uid != info->uid || wanted->gid != info->gid)) ||
        (!S_ISDIR(info->mode) && wanted->modified_ns != info->modified_ns))
        return false;
    AUTO_BUFFER struct buffer xattrs = { 0 };
    nofollow_get_xattrs(pinned, &xattrs);
    return xattrs.length == version->xattrs.length &&
           memcmp(buffer_text(&xattrs), buffer_text(&version->xattrs), xattrs.length) == 0;
}
