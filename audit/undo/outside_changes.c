#include "audit/undo/outside_changes.h"

#include "audit/undo/end_state.h"
#include "audit/undo/git_files.h"
#include "share/base/memory.h"

#include <fcntl.h>

/* Without an end record, a write this soon after the last record is taken for the writer's. */
#define GRACE_NS 1000000000LL

static bool by_undo(const struct record *record)
{
    return record->flags & RECORD_BY_UNDO;
}

void ends_find(struct ends *ends, const struct records *records, bool live)
{
    *ends = (struct ends){ .live = live };
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = &records->items[i];
        ends->last_ns[by_undo(record)] = record->time_ns;
        if (record->type != RECORD_END)
            continue;
        ends->records = memory_resize(ends->records, ends->count + 1, sizeof record);
        ends->records[ends->count++] = record;
    }
}

void ends_release(struct ends *ends)
{
    free(TAKE(ends->records));
}

static bool changed_after_end(const struct ends *ends, const struct record *record,
                              const struct file_stat *facts)
{
    if (ends->live)
        return false;
    for (size_t i = 0; i < ends->count; i++)
        if (ends->records[i] > record && by_undo(ends->records[i]) == by_undo(record))
            return facts->changed_ns > ends->records[i]->time_ns;
    return facts->changed_ns - GRACE_NS > ends->last_ns[by_undo(record)];
}

bool foreign_differs(const struct ends *ends, const struct node *node, const char *path, int pinned,
                     const struct file_stat *facts)
{
    const struct file_stat *left = &node->facts;
    if (S_ISDIR(left->mode) != S_ISDIR(facts->mode))
        return true;
    if (S_ISDIR(facts->mode))
        return !node->unsettled && left->identity.inode && left->mode != facts->mode;
    if (node->unsettled)
        return changed_after_end(ends, node->unsettled, facts);
    if (left->mode != facts->mode)
        return true;
    if (!node->digest || !S_ISREG(facts->mode))
        return left->size != facts->size || left->modified_ns != facts->modified_ns;
    AUTO_FD int fd = disk_open(pinned, O_RDONLY);
    return fd < 0 || settle_digest(fd, path) != node->digest;
}

struct use {
    const struct ends *ends;
    const struct timeline *timeline;
    int64_t since_ns;
    bool force;
};

static int look_for_use(const char *path, const struct file_stat *facts, void *data)
{
    const struct use *use = data;
    if (git_is_object(path))
        return 1;
    if (S_ISDIR(facts->mode) || facts->changed_ns < use->since_ns)
        return 0;
    const struct node *node = timeline_lookup(use->timeline, path);
    if (!node)
        return -EBUSY;
    AUTO_FD int pinned = disk_pin(path, NULL);
    bool differs = (node->foreign && !git_is_index(path)) ||
                   foreign_differs(use->ends, node, path, pinned, facts);
    return differs && !use->force ? -EBUSY : 0;
}

bool foreign_used_git(const struct ends *ends, const struct timeline *timeline, const char *folder,
                      int64_t since_ns, bool force)
{
    return disk_walk(folder, look_for_use, &(struct use){ ends, timeline, since_ns, force }) < 0;
}
