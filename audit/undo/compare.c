#include "audit/undo/compare.h"

#include "audit/undo/git_files.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

size_t review_resolve(struct records *records)
{
    struct hash_table open = { 0 };
    size_t count = records->count;
    for (size_t i = 0; i < count; i++) {
        struct record *record = &records->items[i];
        if (record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE)
            hash_table_put(&open, &record->id, sizeof record->id, record);
        else if (record->type == RECORD_DONE || record->type == RECORD_CANCEL)
            hash_table_remove(&open, &record->id, sizeof record->id);
    }
    AUTO_FREE struct record *outcomes = memory_resize(NULL, open.count + 1, sizeof *outcomes);
    size_t added = 0;
    for (struct hash_cursor at = { 0 }; hash_table_next(&open, &at);) {
        const struct record *move = at.value;
        struct file_stat facts = disk_look(move->other);
        bool stayed = identity_equal(&facts.identity, &move->facts.identity);
        outcomes[added++] = (struct record){
            stayed ? RECORD_CANCEL : RECORD_DONE,
            move->id,
            records->items[count - 1].time_ns,
            .flags = move->flags,
            .path = "",
            .other = "",
        };
    }
    hash_table_release(&open, NULL);
    records->items = memory_resize(records->items, count + added + 1, sizeof *outcomes);
    memcpy(records->items + count, outcomes, added * sizeof *outcomes);
    records->count += added;
    return added;
}

static bool lacks_names(const struct node *node)
{
    return node && node->changed && !node->gone && !S_ISDIR(node->facts.mode) &&
           node->facts.links > node->name_count;
}

static int adopt_link(const char *path, const struct file_stat *facts, void *data)
{
    struct timeline *timeline = data;
    if (lacks_names(
            hash_table_get(&timeline->by_identity, &facts->identity, sizeof facts->identity)))
        timeline_adopt(timeline, path, facts);
    return 0;
}

static void find_links(struct timeline *timeline, const char *workspace)
{
    const struct node *node = timeline->nodes;
    while (node && !lacks_names(node))
        node = node->next;
    if (!node)
        return;
    disk_walk(workspace, adopt_link, timeline);
    timeline_locate(timeline);
}

/* All that a moved folder holds has moved, though no record names it. */
static void adopt_contents(struct timeline *timeline, const struct node *folder)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    disk_children(folder->path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        struct file_stat facts = disk_look(path);
        if (facts.mode)
            timeline_adopt(timeline, path, &facts);
    }
}

static void add_pair(struct review *review, char *path, const struct entry *then,
                     const struct entry *now)
{
    struct difference pair = { path, now, then ? then->then : NULL, .now = now ? now->now : NULL };
    if (!pair.then && !pair.now) {
        free(path);
        return;
    }
    pair.by = now && now->changed ? now->changed : then ? then->changed : NULL;
    const struct record *edit = pair.now ? pair.now->changed : NULL;
    if (edit && (!pair.by || edit > pair.by))
        pair.by = edit;
    if (pair.then && !pair.then->then_names++ && !pair.then->then_path)
        pair.then->then_path = string_copy(path);
    if (!(review->count & (review->count - 1)))
        review->items = memory_resize(review->items, review->count * 2 + 1, sizeof pair);
    review->items[review->count++] = pair;
}

static void add_children(struct review *review, size_t index)
{
    static const struct hash_table none;
    const struct difference parent = review->items[index];
    const struct hash_table *then = parent.then ? &parent.then->names : &none;
    const struct hash_table *now = parent.now ? &parent.now->names : &none;
    size_t first = review->count;
    for (struct hash_cursor at = { 0 }; hash_table_next(then, &at);)
        add_pair(review, path_join(parent.path, at.key), at.value,
                 hash_table_get(now, at.key, at.key_size));
    for (struct hash_cursor at = { 0 }; hash_table_next(now, &at);)
        if (!hash_table_get(then, at.key, at.key_size))
            add_pair(review, path_join(parent.path, at.key), NULL, at.value);
    for (size_t i = first; i < review->count; i++)
        if (!review->items[i].by && parent.then != parent.now)
            review->items[i].by = parent.by;
}

static void forget_pairs(struct review *review)
{
    while (review->count) {
        struct difference *pair = &review->items[--review->count];
        free(pair->path);
        version_release(&pair->wanted);
    }
}

/* Lists every path in either tree. Returns whether that has brought new names to light, which may
 * belong in places that it had passed already. */
static bool list_pairs(struct review *review, bool adopting)
{
    bool adopted = false;
    add_pair(review, string_copy("/"), &review->timeline.root, &review->timeline.root);
    for (size_t i = 0; i < review->count; i++) {
        const struct node *then = review->items[i].then;
        if (adopting && then && S_ISDIR(then->facts.mode) && then->path &&
            then != review->items[i].now) {
            adopt_contents(&review->timeline, then);
            adopted = true;
        }
        add_children(review, i);
    }
    return adopted;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct difference *)a)->path, ((const struct difference *)b)->path);
}

static bool is_foreign(const struct review *review, const struct difference *pair, int pinned)
{
    const struct entry *entry = pair->now_entry;
    const struct node *now = pair->now;
    if (!pair->disk.mode)
        return now && !now->unsettled && !S_ISDIR(now->facts.mode);
    if (!now && S_ISDIR(pair->disk.mode))
        return !S_ISDIR(pair->wanted.facts.mode);
    if (!now)
        return !entry || !entry->removed ||
               !identity_equal(&entry->removed->facts.identity, &pair->disk.identity);
    if ((entry->foreign || now->foreign) && !S_ISDIR(pair->disk.mode) && !git_is_index(pair->path))
        return true;
    return foreign_differs(&review->ends, now, pair->path, pinned, &pair->disk);
}

/* A moved file brings back the content that it has now. */
static bool has_foreign_source(const struct review *review, const struct difference *pair)
{
    const struct node *then = pair->then;
    if (!then || then == pair->now || !then->path || then->content || S_ISDIR(then->facts.mode))
        return false;
    struct file_stat facts;
    AUTO_FD int pinned = disk_pin(then->path, &facts);
    return pinned >= 0 && foreign_differs(&review->ends, then, then->path, pinned, &facts);
}

static bool stands_at(const char *path, const struct file_stat *facts)
{
    struct file_stat there = disk_look(path);
    return identity_equal(&there.identity, &facts->identity);
}

/* Writing into a file reaches all its names, so they must be the ones that the wanted file had. */
static bool can_stay(struct review *review, const struct difference *pair)
{
    struct node *then = pair->then;
    const struct node *now = pair->now;
    if (S_ISDIR(pair->disk.mode))
        return true;
    if (then->anchor)
        return stands_at(then->anchor, &pair->disk);
    if (then == now)
        return (S_ISREG(pair->disk.mode) || pair->same_content) &&
               (pair->disk.links == 1 || !now->facts.identity.inode ||
                identity_equal(&now->facts.identity, &pair->disk.identity));
    return pair->same_content && !(now && (now->then_path || now->claimed)) &&
           (pair->disk.links == 1 ||
            (now && now->name_count == pair->disk.links && now->name_count == then->then_names));
}

/* Returns whether there is a difference. */
static bool compare(struct review *review, struct difference *pair)
{
    struct node *then = pair->then;
    bool untouched = then == pair->now && !then->changed;
    if (untouched && (S_ISDIR(then->facts.mode) || then->then_names == 1))
        return false;
    AUTO_FD int pinned = disk_pin(pair->path, &pair->disk);
    version_of(then, &pair->wanted);
    if (!then && !pair->disk.mode)
        return false;
    if (then && !((pair->wanted.facts.mode ^ pair->disk.mode) & S_IFMT)) {
        pair->same_content =
            version_has_content(&pair->wanted, then, review->shelf, pinned, &pair->disk);
        pair->in_place = can_stay(review, pair);
    }
    if (then && pair->in_place && !then->anchor && !S_ISDIR(pair->disk.mode)) {
        if (pair->now)
            pair->now->claimed = true;
        string_list_add(&review->anchors, pair->path);
        then->anchor = review->anchors.items[review->anchors.count - 1];
    }
    if (untouched || (pair->in_place && pair->same_content &&
                      version_has_attributes(&pair->wanted, pinned, &pair->disk)))
        return false;
    pair->foreign = is_foreign(review, pair, pinned) || has_foreign_source(review, pair);
    return true;
}

void review_make(struct review *review, const struct shelf *shelf, const struct records *records,
                 size_t point, const char *workspace, bool live)
{
    *review = (struct review){ shelf, .records = records };
    ends_find(&review->ends, records, live);
    timeline_replay(&review->timeline, records, point);
    timeline_locate(&review->timeline);
    find_links(&review->timeline, workspace);
    if (list_pairs(review, true)) {
        forget_pairs(review);
        for (struct node *node = review->timeline.nodes; node; node = node->next)
            node->then_names = 0;
        list_pairs(review, false);
    }
    qsort(review->items, review->count, sizeof *review->items, by_path);
    /* Names that a file has kept come first, so that they are its anchors. */
    AUTO_FREE bool *differs = memory_new(review->count);
    for (int kept = 1; kept >= 0; kept--)
        for (size_t i = 0; i < review->count; i++)
            if ((review->items[i].then == review->items[i].now) == kept)
                differs[i] = compare(review, &review->items[i]);
    size_t count = 0;
    for (size_t i = 0; i < review->count; i++) {
        struct difference pair = review->items[i];
        if (differs[i]) {
            review->items[i] = review->items[count];
            review->items[count++] = pair;
        }
    }
    while (review->count > count) {
        free(review->items[--review->count].path);
        version_release(&review->items[review->count].wanted);
    }
}

void review_release(struct review *review)
{
    forget_pairs(review);
    free(review->items);
    string_list_release(&review->anchors);
    ends_release(&review->ends);
    timeline_release(&review->timeline);
    *review = (struct review){ 0 };
}

struct difference *review_find(const struct review *review, const char *path)
{
    struct difference key = { .path = (char *)path };
    return bsearch(&key, review->items, review->count, sizeof key, by_path);
}

bool review_selects(const struct string_list *paths, const char *path)
{
    for (size_t i = 0; paths && i < paths->count; i++)
        if (path_within(path, paths->items[i]))
            return true;
    return !paths || !paths->count;
}

const char *review_word(const struct difference *difference)
{
    uint32_t then = difference->wanted.facts.mode, now = difference->disk.mode;
    if (!then || !now)
        return now ? "added" : "deleted";
    if ((then ^ now) & S_IFMT)
        return "replaced";
    return !difference->same_content ? "modified" : then != now ? "mode" : "touched";
}
