#include "audit/undo/timeline.h"

#include "share/base/memory.h"
#include "share/base/path.h"

#include <string.h>

static struct node *new_node(struct timeline *timeline, uint32_t mode)
{
    struct node *node = memory_new(sizeof *node);
    node->facts.mode = mode;
    node->next = timeline->nodes;
    return timeline->nodes = node;
}

/* Until a name changes after the point, it was then what it is now. */
static void set_now(struct entry *entry, struct node *node)
{
    entry->now = node;
    entry->removed = NULL;
    if (!entry->changed)
        entry->then = node;
}

/* A delete is recorded first and may never have taken place, if its writer was killed. */
static void revive(struct entry *entry)
{
    entry->removed->gone = false;
    set_now(entry, entry->removed);
}

static struct node *folder_at(struct timeline *timeline, struct entry *entry)
{
    if (!entry->now && entry->removed && S_ISDIR(entry->removed->facts.mode))
        revive(entry);
    if (!entry->now || !S_ISDIR(entry->now->facts.mode)) {
        entry->foreign |= entry->changed != NULL;
        set_now(entry, new_node(timeline, S_IFDIR));
    }
    return entry->now;
}

static struct entry *find(struct timeline *timeline, const char *path)
{
    struct entry *entry = &timeline->root;
    while (*path == '/' && *++path) {
        size_t length = strcspn(path, "/");
        struct node *folder = folder_at(timeline, entry);
        entry = hash_table_get(&folder->names, path, length);
        if (!entry) {
            entry = memory_new(sizeof *entry);
            hash_table_put(&folder->names, path, length, entry);
        }
        path += length;
    }
    return entry;
}

static struct node *identify(struct timeline *timeline, const struct file_stat *facts)
{
    struct node *node =
        hash_table_get(&timeline->by_identity, &facts->identity, sizeof facts->identity);
    bool known = node && !node->gone && !S_ISDIR(facts->mode) &&
                 !((node->facts.mode ^ facts->mode) & S_IFMT) &&
                 identity_equal(&node->facts.identity, &facts->identity);
    return known ? node : new_node(timeline, facts->mode);
}

static bool looks_same(const struct file_stat *a, const struct file_stat *b)
{
    return a->mode == b->mode && a->size == b->size && a->modified_ns == b->modified_ns;
}

/* Undoing a later run puts back a copy of a file, which stands for the file itself. */
static bool is_node(const struct node *node, const struct file_stat *facts)
{
    if (S_ISDIR(node->facts.mode) || S_ISDIR(facts->mode))
        return S_ISDIR(node->facts.mode) && S_ISDIR(facts->mode);
    return !node->facts.identity.inode || identity_equal(&node->facts.identity, &facts->identity) ||
           (!node->unsettled && looks_same(&node->facts, facts));
}

static void learn(struct timeline *timeline, struct node *node, const struct file_stat *facts)
{
    if (node->facts.identity.inode && !node->unsettled && !S_ISDIR(facts->mode) &&
        !looks_same(&node->facts, facts)) {
        node->foreign |= node->changed != NULL;
        node->digest = 0;
    }
    node->facts = *facts;
    if (!S_ISDIR(facts->mode))
        hash_table_put(&timeline->by_identity, &facts->identity, sizeof facts->identity, node);
}

/* Brings the name into line with what a record saw there. */
static struct entry *observe(struct timeline *timeline, const char *path,
                             const struct file_stat *facts)
{
    struct entry *entry = find(timeline, path);
    if (!entry->now && entry->removed &&
        identity_equal(&entry->removed->facts.identity, &facts->identity))
        revive(entry);
    if (!entry->now || !is_node(entry->now, facts)) {
        entry->foreign |= entry->changed != NULL;
        set_now(entry, identify(timeline, facts));
    }
    learn(timeline, entry->now, facts);
    entry->foreign |= entry->now->foreign;
    return entry;
}

/* after is the record if it lies after the point, else NULL. */
static void rebind(struct entry *entry, struct node *node, const struct record *after)
{
    entry->changed = after;
    set_now(entry, node);
}

static void remember(struct node *node, const struct record *after, bool content)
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

static void unsettle(struct node *node, const struct record *record)
{
    node->unsettled = record;
    node->digest = 0;
}

/* A change of its names moves a file's ctime, by which an unsettled one is judged. */
static void renew(struct node *node, const struct record *record)
{
    if (node->unsettled)
        node->unsettled = record;
}

static void apply_create(struct timeline *timeline, const struct record *record,
                         const struct record *after)
{
    struct entry *entry = find(timeline, record->path);
    struct node *node = new_node(timeline, record->facts.mode);
    set_now(entry, NULL);
    rebind(entry, node, after);
    node->changed = after;
    unsettle(node, record);
}

static void apply_modify(struct timeline *timeline, const struct record *record,
                         const struct record *after)
{
    struct node *node;
    if (record->path[0]) {
        struct entry *entry = observe(timeline, record->path, &record->facts);
        node = entry->now;
        entry->changed = after;
    } else {
        node = identify(timeline, &record->facts);
        learn(timeline, node, &record->facts);
    }
    remember(node, after, record->type == RECORD_MODIFY);
    unsettle(node, record);
}

static void apply_delete(struct timeline *timeline, const struct record *record,
                         const struct record *after)
{
    struct entry *entry = observe(timeline, record->path, &record->facts);
    struct node *node = entry->now;
    node->gone = record->facts.links <= 1 || S_ISDIR(record->facts.mode);
    remember(node, after, node->gone || record->value || S_ISLNK(record->facts.mode));
    node->facts.links--;
    renew(node, record);
    rebind(entry, NULL, after);
    entry->removed = node;
}

static void apply_move(struct timeline *timeline, const struct record *record,
                       const struct record *after)
{
    /* The kernel refuses these, and they would make a folder its own ancestor. */
    if (path_within(record->path, record->other) || path_within(record->other, record->path) ||
        (record->type == RECORD_LINK && S_ISDIR(record->facts.mode)))
        return;
    struct entry *from = observe(timeline, record->other, &record->facts);
    struct entry *to = find(timeline, record->path);
    struct node *node = from->now;
    if (record->type != RECORD_EXCHANGE)
        set_now(to, NULL);
    if (record->type == RECORD_LINK)
        node->facts.links++;
    else
        rebind(from, to->now, after);
    rebind(to, node, after);
    renew(node, record);
}

static void apply_left(struct timeline *timeline, const struct record *record)
{
    struct entry *entry = find(timeline, record->path);
    /* A file that replaced the writer's is not how the writer left it. */
    if (!entry->now || !is_node(entry->now, &record->facts))
        return;
    learn(timeline, entry->now, &record->facts);
    entry->now->unsettled = NULL;
    entry->now->digest = record->value;
}

static void apply(struct timeline *timeline, const struct record *record,
                  const struct record *after)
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
        return (void)observe(timeline, record->path, &record->facts);
    case RECORD_OPEN:
        return unsettle(observe(timeline, record->path, &record->facts)->now, record);
    case RECORD_LEFT:
        return apply_left(timeline, record);
    default:
        return;
    }
}

void timeline_replay(struct timeline *timeline, const struct records *records, size_t point)
{
    struct hash_table cancelled = { 0 };
    for (size_t i = 0; i < records->count; i++)
        if (records->items[i].type == RECORD_CANCEL)
            hash_table_put(&cancelled, &records->items[i].id, sizeof(uint64_t), &records->items[i]);
    folder_at(timeline, &timeline->root);
    for (size_t i = 0; i < records->count; i++) {
        const struct record *record = &records->items[i];
        bool removes_root =
            (record->type == RECORD_CREATE || record->type == RECORD_DELETE) && !record->path[1];
        if (!removes_root && !hash_table_get(&cancelled, &record->id, sizeof record->id))
            apply(timeline, record, i >= point ? record : NULL);
    }
    hash_table_release(&cancelled, NULL);
}

void timeline_adopt(struct timeline *timeline, const char *path, const struct file_stat *facts)
{
    struct entry *entry = find(timeline, path);
    if (entry->now || entry->changed)
        return;
    set_now(entry, identify(timeline, facts));
    if (!entry->now->facts.identity.inode)
        learn(timeline, entry->now, facts);
    if (!entry->now->name_count++)
        entry->now->path = string_copy(path);
}

struct node *timeline_lookup(const struct timeline *timeline, const char *path)
{
    const struct entry *entry = &timeline->root;
    while (entry && entry->now && *path == '/' && *++path) {
        size_t length = strcspn(path, "/");
        entry = hash_table_get(&entry->now->names, path, length);
        path += length;
    }
    return entry ? entry->now : NULL;
}

/* A run chooses how deep its folders go, so this keeps its own list instead of recursing. */
void timeline_locate(struct timeline *timeline)
{
    size_t count = 0;
    for (struct node *node = timeline->nodes; node; node = node->next, count++) {
        free(TAKE(node->path));
        node->name_count = 0;
    }
    AUTO_FREE struct node **waiting = memory_resize(NULL, count + 1, sizeof *waiting);
    waiting[0] = folder_at(timeline, &timeline->root);
    waiting[0]->path = string_copy("/");
    for (count = 1; count;) {
        const struct node *folder = waiting[--count];
        for (struct hash_cursor at = { 0 }; hash_table_next(&folder->names, &at);) {
            struct node *node = ((struct entry *)at.value)->now;
            if (!node || node->name_count++)
                continue;
            node->path = path_join(folder->path, at.key);
            waiting[count++] = node;
        }
    }
}

void timeline_release(struct timeline *timeline)
{
    while (timeline->nodes) {
        struct node *node = timeline->nodes;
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
