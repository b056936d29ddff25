#include "audit/undo/file_version.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/mman.h>

static void find_content(const struct node *node, int live, struct version *version)
{
    const struct record *record = node->content;
    if (S_ISLNK(version->facts.mode)) {
        version->link_text = record ? string_copy(record->other) : disk_link_text(live);
        if (!version->link_text)
            version->source = SOURCE_LOST;
        else if (!record)
            version->source = SOURCE_LIVE;
    } else if (S_ISREG(version->facts.mode) && record) {
        version->facts.size = record->facts.size;
        version->saved = record->value;
        version->source = record->value        ? SOURCE_SAVED
                          : record->facts.size ? SOURCE_LOST
                                               : SOURCE_NONE;
    } else if (S_ISREG(version->facts.mode)) {
        version->source = live < 0 ? SOURCE_LOST : SOURCE_LIVE;
    }
}

void version_of(const struct node *node, struct version *version)
{
    *version = (struct version){ 0 };
    if (!node)
        return;
    struct file_stat facts = { 0 };
    AUTO_FD int live = node->path ? disk_pin(node->path, &facts) : -1;
    if (node->facts.identity.inode || S_ISDIR(node->facts.mode))
        if ((facts.mode ^ node->facts.mode) & S_IFMT)
            fd_close(&live);
    version->facts = node->attributes ? node->attributes->facts : live >= 0 ? facts : node->facts;
    /* A folder that the records only pass through, and that somebody else has removed. */
    if (S_ISDIR(version->facts.mode) && !version->facts.identity.inode)
        version->facts = (struct file_stat){ S_IFDIR | 0755, .uid = geteuid(), .gid = getegid() };
    find_content(node, live, version);
    if (node->xattrs)
        buffer_add(&version->xattrs, node->xattrs->xattrs, node->xattrs->xattrs_size);
    else if (live >= 0)
        disk_get_xattrs(live, &version->xattrs);
}

void version_release(struct version *version)
{
    free(TAKE(version->link_text));
    buffer_release(&version->xattrs);
}

int version_open(const struct version *version, const struct node *node, const struct shelf *shelf)
{
    if (version->source == SOURCE_SAVED)
        return shelf_content(shelf, version->saved);
    if (version->source == SOURCE_LOST)
        return -ENODATA;
    if (version->source == SOURCE_NONE) {
        int empty = memfd_create("empty", MFD_CLOEXEC);
        return empty < 0 ? -errno : empty;
    }
    struct file_stat facts;
    AUTO_FD int pinned = disk_pin(node->staged ? node->staged : node->path, &facts);
    return pinned >= 0 && !S_ISREG(facts.mode) ? -ENODATA : disk_open(pinned, O_RDONLY);
}

bool version_has_content(const struct version *version, const struct node *node,
                         const struct shelf *shelf, int pinned, const struct file_stat *facts)
{
    if (S_ISLNK(facts->mode)) {
        AUTO_FREE char *text = disk_link_text(pinned);
        return text && text_equal(text, version->link_text);
    }
    if (!S_ISREG(facts->mode))
        return true;
    if (version->source == SOURCE_NONE)
        return !facts->size;
    if (version->source != SOURCE_LIVE && facts->size != version->facts.size)
        return false;
    struct file_stat source;
    AUTO_FD int wanted = version_open(version, node, shelf);
    if (wanted < 0 || disk_facts(wanted, "", &source) < 0)
        return false;
    if (identity_equal(&source.identity, &facts->identity))
        return true;
    AUTO_FD int present = disk_open(pinned, O_RDONLY);
    return present >= 0 && disk_same_content(wanted, present);
}

bool version_has_attributes(const struct version *version, int pinned,
                            const struct file_stat *facts)
{
    const struct file_stat *wanted = &version->facts;
    bool can_own = geteuid() == 0 || wanted->uid == geteuid();
    if (wanted->mode != facts->mode ||
        (can_own && (wanted->uid != facts->uid || wanted->gid != facts->gid)) ||
        (!S_ISDIR(facts->mode) && wanted->modified_ns != facts->modified_ns))
        return false;
    AUTO_BUFFER struct buffer xattrs = { 0 };
    disk_get_xattrs(pinned, &xattrs);
    return xattrs.length == version->xattrs.length &&
           memcmp(buffer_text(&xattrs), buffer_text(&version->xattrs), xattrs.length) == 0;
}
