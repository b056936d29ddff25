/* The log is replayed once, from the start. Before the point, a record updates both trees. From
 * the point on it updates only "now": the first change to a name freezes its "then" side, and
 * the first record that saved a node's content or attributes is remembered as their value at the
 * point. Functions take that distinction as `after`, which is the record if it lies after the
 * point, else NULL. To take one step out, only its records count as such. The others go on updating
 * both trees, and where they meet something that is frozen they are noted as `later`.
 *
 * The log is not a full account of the disk, so replay trusts what each record saw over what the
 * trees say:
 *
 * - A name is unknown until a record mentions it. It is then assumed to have been there all
 *   along.
 * - A record precedes its change. Failed changes have a cancel record and are skipped, but a
 *   killed writer leaves none, so a "deleted" file that is seen again is put back.
 * - Other programs change files too. If a record sees something unexpected at a name or in a
 *   file that was already changed after the point, that is marked as an outside change. */
#include "audit/undo/timeline.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <string.h>

struct timeline_node *timeline_new_node(struct timeline *timeline, uint32_t mode)
{
    struct timeline_node *node = memory_new(sizeof *node);
    node->info.mode = mode;
    node->next = timeline->nodes;
    return timeline->nodes = node;
}

/* Until a name is changed after the point, "then" follows "now". */
static void set_now(struct timeline_entry *entry, struct timeline_node *node)
{
    entry->now = node;
    entry->removed = NULL;
    if (!entry->changed)
        entry->then = node;
}

/* A delete is recorded first and may never have taken place, if its writer was killed. */
static void revive(struct timeline_entry *entry)
{
    entry->removed->gone = false;
    set_now(entry, entry->removed);
}

/* A record has a path through this entry, so it must be a folder, whatever was known before. */
static struct timeline_node *folder_at(struct timeline *timeline, struct timeline_entry *entry)
{
    if (!entry->now && entry->removed && S_ISDIR(entry->removed->info.mode))
        revive(entry);
    if (!entry->now || !S_ISDIR(entry->now->info.mode)) {
        entry->changed_outside |= entry->changed != NULL;
        set_now(entry, timeline_new_node(timeline, S_IFDIR));
        entry->now->created = entry->in_new_folder;
    }
    return entry->now;
}

/* The entry for a path in the "now" tree. Creates it and its parents if need be. */
static struct timeline_entry *find(struct timeline *timeline, const char *path)
{
    struct timeline_entry *entry = &timeline->root;
    while (*path == '/' && *++path) {
        size_t length = strcspn(path, "/");
        struct timeline_node *folder = folder_at(timeline, entry);
        entry = hash_table_get(&folder->names, path, length);
        if (!entry) {
            entry = memory_new(sizeof *entry);
            entry->in_new_folder = folder->created;
            hash_table_put(&folder->names, path, length, entry);
        }
        path += length;
    }
    return entry;
}

/* The node already known for this inode, which is how hard links are found, or else a new one. */
static struct timeline_node *identify(struct timeline *timeline, const struct file_stat *info)
{
    struct timeline_node *node =
        hash_table_get(&timeline->by_identity, &info->identity, sizeof info->identity);
    bool known = node && !node->gone && !S_ISDIR(info->mode) &&
                 !((node->info.mode ^ info->mode) & S_IFMT) &&
                 file_id_equal(&node->info.identity, &info->identity);
    return known ? node : timeline_new_node(timeline, info->mode);
}

static bool looks_same(const struct file_stat *a, const struct file_stat *b)
{
    return a->mode == b->mode && file_stat_unwritten(a, b);
}

/* Undoing a later run puts back a copy with a new inode, so a file with the same mode, size and
 * time also counts. So does one that overlayfs has copied up, which gives it a new birth time. */
bool timeline_is_node(const struct timeline_node *node, const struct file_stat *info)
{
    const struct file_id *known = &node->info.identity;
    if (S_ISDIR(node->info.mode) || S_ISDIR(info->mode))
        return S_ISDIR(node->info.mode) && S_ISDIR(info->mode);
    if (!known->inode || file_id_equal(known, &info->identity))
        return true;
    if (node->dirty)
        return node->dirty->type == RECORD_ATTRIBUTES && known->inode == info->identity.inode;
    return looks_same(&node->info, info);
}

static void note_outside_edit(struct timeline *timeline, struct timeline_node *node)
{
    if (!node->changed)
        return;
    node->changed_outside = true;
    node->taken_over |= node->created;
    if (timeline->keep_edits)
        node->attributes = node->content = node->xattrs = NULL;
}

void timeline_check_open(const struct timeline *timeline, struct timeline_node *node,
                         const struct file_stat *info)
{
    if (!node->open_at_point || node->content || info->modified_ns < timeline->point_ns)
        return;
    node->content_unknown = true;
    node->changed = node->changed ?: node->open_at_point;
}

/* Updates a node from what a record saw. A difference from its known state is an outside change. */
static void learn(struct timeline *timeline, struct timeline_node *node,
                  const struct file_stat *info)
{
    bool state_known = node->info.identity.inode && !node->dirty;
    if (state_known && !S_ISDIR(info->mode) && !looks_same(&node->info, info)) {
        note_outside_edit(timeline, node);
        node->digest = 0;
    }
    timeline_check_open(timeline, node, info);
    if (!node->info.identity.inode && !node->dirty)
        node->first_modified_ns = info->modified_ns;
    node->info = *info;
    if (!S_ISDIR(info->mode))
        hash_table_put(&timeline->by_identity, &info->identity, sizeof info->identity, node);
}

/* Makes the "now" tree agree with what a record saw at path. */
static struct timeline_entry *observe(struct timeline *timeline, const char *path,
                                      const struct file_stat *info)
{
    struct timeline_entry *entry = find(timeline, path);
    if (!entry->now && entry->removed &&
        file_id_equal(&entry->removed->info.identity, &info->identity))
        revive(entry);
    if (!entry->now || !timeline_is_node(entry->now, info)) {
        set_now(entry, identify(timeline, info));
        bool unexpected = entry->changed || entry->in_new_folder;
        entry->changed_outside |= unexpected;
        if (S_ISDIR(info->mode))
            entry->now->created = entry->in_new_folder;
        else
            entry->now->taken_over |= unexpected;
    }
    learn(timeline, entry->now, info);
    entry->changed_outside |= entry->now->changed_outside;
    return entry;
}

static void touch(struct timeline_entry *entry, const struct journal_record *record,
                  const struct journal_record *after)
{
    entry->later = !after && entry->changed ? record : entry->later;
    entry->changed = after ?: entry->changed;
}

/* Points a name at another node, or at none, because of a recorded change. */
static void rebind(struct timeline_entry *entry, struct timeline_node *node,
                   const struct journal_record *record, const struct journal_record *after)
{
    if (!after && entry->changed && entry->now)
        entry->now->later = record;
    touch(entry, record, after);
    set_now(entry, node);
}

/* Notes a change to a node. Only the first record after the point has the values to restore. */
static void remember(struct timeline_node *node, const struct journal_record *after, bool content)
{
    if (!after)
        return;
    node->changed = after;
    if (!node->attributes)
        node->attributes = after;
    if (!node->content && content)
        node->content = after;
    if (!node->xattrs && (after->flags & RECORD_HAS_XATTRS))
        node->xattrs = after;
}

static void mark_dirty(struct timeline_node *node, const struct journal_record *record)
{
    node->dirty = record;
    node->digest = 0;
}

/* A dirty file is judged by its ctime, which a link, unlink or rename also updates. */
static void refresh_dirty(struct timeline_node *node, const struct journal_record *record)
{
    if (node->dirty)
        node->dirty = record;
}

static void apply_create(struct timeline *timeline, const struct journal_record *record,
                         const struct journal_record *after)
{
    struct timeline_entry *entry = find(timeline, record->path);
    struct timeline_node *node = timeline_new_node(timeline, record->info.mode);
    set_now(entry, NULL);
    rebind(entry, node, record, after);
    node->changed = after;
    node->created = after;
    mark_dirty(node, record);
}

static void apply_modify(struct timeline *timeline, const struct journal_record *record,
                         const struct journal_record *after)
{
    struct timeline_node *node;
    if (record->path[0]) {
        struct timeline_entry *entry = observe(timeline, record->path, &record->info);
        node = entry->now;
        /* A folder takes its mode along. Its name must go on following later renames. */
        if (!timeline->one_step || !S_ISDIR(record->info.mode))
            touch(entry, record, after);
    } else {
        node = identify(timeline, &record->info);
        learn(timeline, node, &record->info);
    }
    node->undo_opens += record->type == RECORD_MODIFY && (record->flags & RECORD_BY_UNDO);
    node->later = !after && node->changed ? record : node->later;
    remember(node, after, record->type == RECORD_MODIFY);
    /* This change may set the file's time, which then says nothing about writes. */
    node->open_at_point = NULL;
    mark_dirty(node, record);
}

static void apply_delete(struct timeline *timeline, const struct journal_record *record,
                         const struct journal_record *after)
{
    struct timeline_entry *entry = observe(timeline, record->path, &record->info);
    struct timeline_node *node = entry->now;
    node->gone = record->info.links <= 1 || S_ISDIR(record->info.mode);
    /* If other names remain and nothing was saved, the live file still has the content. */
    bool fixes_content = node->gone || record->value || S_ISLNK(record->info.mode);
    remember(node, after, fixes_content);
    node->deleted = after;
    node->info.links--;
    refresh_dirty(node, record);
    rebind(entry, NULL, record, after);
    entry->removed = node;
}

static void freeze_together(struct timeline_entry *from, struct timeline_entry *to,
                            const struct journal_record *record)
{
    struct timeline_entry *unfrozen = !to->changed                                        ? to
                                      : record->type == RECORD_EXCHANGE && !from->changed ? from
                                                                                          : NULL;
    if (unfrozen && (from->changed || to->changed)) {
        unfrozen->changed = record;
        unfrozen->carried = true;
    }
}

static void apply_move(struct timeline *timeline, const struct journal_record *record,
                       const struct journal_record *after)
{
    /* The kernel refuses these, and they would make a folder its own ancestor. */
    if (path_within(record->path, record->other) || path_within(record->other, record->path) ||
        (record->type == RECORD_LINK && S_ISDIR(record->info.mode)))
        return;
    struct timeline_entry *from = observe(timeline, record->other, &record->info);
    struct timeline_entry *to = find(timeline, record->path);
    struct timeline_node *node = from->now;
    if (record->type != RECORD_EXCHANGE)
        set_now(to, NULL);
    /* Else a folder could have two names in the "then" tree, and so lie within itself. */
    if (!after && record->type != RECORD_LINK)
        freeze_together(from, to, record);
    if (record->type == RECORD_LINK)
        node->info.links++;
    else
        rebind(from, to->now, record, after);
    rebind(to, node, record, after);
    refresh_dirty(node, record);
}

static void apply_end_state(struct timeline *timeline, const struct journal_record *record)
{
    if (!find(timeline, record->path)->now)
        return;
    struct timeline_node *node = observe(timeline, record->path, &record->info)->now;
    node->dirty = node->open_at_point = NULL;
    node->digest = record->value;
    node->digest_path = record->path;
    node->undo_opens = 0;
}

/* To a live run's supervisor, an undo is another writer too. */
static void apply_outside(struct timeline *timeline, const struct journal_record *record)
{
    struct timeline_node *node = observe(timeline, record->path, &record->info)->now;
    if (record->value > node->undo_opens)
        note_outside_edit(timeline, node);
    node->undo_opens = 0;
}

/* The file itself has the content whose copy is gone, until a later record saves it again. */
static void apply_unchanged(struct timeline *timeline, const struct journal_record *record)
{
    const struct file_stat *info = &record->info;
    struct timeline_node *node =
        hash_table_get(&timeline->by_identity, &info->identity, sizeof info->identity);
    const struct journal_record *saved = node ? node->content : NULL;
    if (!saved || saved->type != RECORD_MODIFY || node->later ||
        (saved->value ? saved->value != record->value : !file_stat_unwritten(&saved->info, info)))
        return;
    node->content = NULL;
    const struct file_stat *then = &node->attributes->info;
    if (!node->xattrs && !node->created && !node->changed_outside && looks_same(then, info) &&
        then->uid == info->uid && then->gid == info->gid)
        node->attributes = node->changed = NULL;
}

static void apply(struct timeline *timeline, const struct journal_record *record,
                  const struct journal_record *after)
{
    switch (record->type) {
    case RECORD_CREATE:
        return apply_create(timeline, record, after);
    case RECORD_MODIFY:
    case RECORD_ATTRIBUTES:
        return apply_modify(timeline, record, after);
    case RECORD_DELETE:
        return apply_delete(timeline, record, after);
    case RECORD_RENAME:
    case RECORD_EXCHANGE:
    case RECORD_LINK:
        return apply_move(timeline, record, after);
    case RECORD_SEEN:
        return (void)observe(timeline, record->path, &record->info);
    case RECORD_OPEN:
        return mark_dirty(observe(timeline, record->path, &record->info)->now, record);
    case RECORD_END_STATE:
        return apply_end_state(timeline, record);
    case RECORD_OUTSIDE:
        return apply_outside(timeline, record);
    case RECORD_UNCHANGED:
        return apply_unchanged(timeline, record);
    default:
        return;
    }
}

static void note_open_files(const struct timeline *timeline)
{
    for (struct timeline_node *node = timeline->nodes; node; node = node->next)
        if (node->dirty && S_ISREG(node->info.mode) && node->dirty->type != RECORD_ATTRIBUTES)
            node->open_at_point = node->dirty;
}

void timeline_replay(struct timeline *timeline, const struct journal_records *records, size_t point)
{
    timeline_replay_span(timeline, records, (struct journal_span){ .point = point });
}

void timeline_replay_span(struct timeline *timeline, const struct journal_records *records,
                          struct journal_span span)
{
    struct hash_table cancelled = { 0 };
    for (size_t i = 0; i < records->count; i++)
        if (records->items[i].type == RECORD_CANCEL)
            hash_table_put(&cancelled, &records->items[i].id, sizeof(uint64_t), &records->items[i]);
    timeline->one_step = span.step;
    timeline->point_ns = span.point_ns;
    folder_at(timeline, &timeline->root);
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        if (span.point_ns && i == span.point)
            note_open_files(timeline);
        bool removes_root =
            (record->type == RECORD_CREATE || record->type == RECORD_DELETE) && !record->path[1];
        if (!removes_root && !hash_table_get(&cancelled, &record->id, sizeof record->id))
            apply(timeline, record, records_in_span(records, i, span) ? record : NULL);
    }
    if (span.point_ns && span.point == records->count)
        note_open_files(timeline);
    hash_table_release(&cancelled, NULL);
}

void timeline_add_unrecorded(struct timeline *timeline, const char *path,
                             const struct file_stat *info)
{
    struct timeline_entry *entry = find(timeline, path);
    if (entry->now || entry->changed)
        return;
    set_now(entry, identify(timeline, info));
    if (!entry->now->info.identity.inode)
        learn(timeline, entry->now, info);
    if (!entry->now->name_count++)
        entry->now->path = string_copy(path);
}

const struct timeline_entry *timeline_find(const struct timeline *timeline, const char *path)
{
    const struct timeline_entry *entry = &timeline->root;
    while (entry && entry->now && *path == '/' && *++path) {
        size_t length = strcspn(path, "/");
        entry = hash_table_get(&entry->now->names, path, length);
        path += length;
    }
    return *path == '/' ? NULL : entry;
}

struct timeline_node *timeline_lookup(const struct timeline *timeline, const char *path)
{
    const struct timeline_entry *entry = timeline_find(timeline, path);
    return entry ? entry->now : NULL;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct timeline_child *)a)->name,
                  ((const struct timeline_child *)b)->name);
}

struct timeline_child *timeline_children(const struct timeline_node *folder)
{
    size_t count = 0;
    struct timeline_child *children =
        memory_resize(NULL, (folder ? folder->names.count : 0) + 1, sizeof *children);
    for (struct hash_cursor at = { 0 }; folder && hash_table_next(&folder->names, &at);)
        children[count++] = (struct timeline_child){ at.key, at.value };
    qsort(children, count, sizeof *children, by_name);
    children[count] = (struct timeline_child){ 0 };
    return children;
}

/* A run chooses how deep its folders go, so this uses its own stack instead of recursing. A
 * hard-linked file gets the first name found; sorting makes that the same every time. */
void timeline_locate(struct timeline *timeline)
{
    size_t count = 0;
    for (struct timeline_node *node = timeline->nodes; node; node = node->next, count++) {
        free(TAKE(node->path));
        node->name_count = 0;
    }
    AUTO_FREE struct timeline_node **waiting = memory_resize(NULL, count + 1, sizeof *waiting);
    waiting[0] = folder_at(timeline, &timeline->root);
    waiting[0]->path = string_copy("/");
    for (count = 1; count;) {
        const struct timeline_node *folder = waiting[--count];
        AUTO_FREE struct timeline_child *children = timeline_children(folder);
        for (const struct timeline_child *child = children; child->name; child++) {
            struct timeline_node *node = child->entry->now;
            if (!node || node->name_count++)
                continue;
            node->path = path_join(folder->path, child->name);
            waiting[count++] = node;
        }
    }
}

void timeline_release(struct timeline *timeline)
{
    while (timeline->nodes) {
        struct timeline_node *node = timeline->nodes;
        timeline->nodes = node->next;
        hash_table_release(&node->names, free);
        free(node->path);
        free(node->then_path);
        free(node->staged);
        free(node);
    }
    hash_table_release(&timeline->by_identity, NULL);
    *timeline = (struct timeline){ 0 };
}
