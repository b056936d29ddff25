/* There are three states of each path: "then" and "now" from the timeline, and the disk. The
 * differences are between "then" and the disk, so repeating an undo, or finishing an interrupted
 * one, does only what remains. "Now" says which node a file on the disk is, and whether somebody
 * else has changed it.
 *
 * 1. Replay the records into the two trees.
 * 2. Add the names that are affected although no record mentions them: other hard links to
 *    changed files, and the contents of moved folders.
 * 3. List every path of either tree, sorted, so that a folder precedes its contents.
 * 4. Compare each path with the disk, and decide whether its file can be fixed in place. A file
 *    on the disk can become only one "then" node, and a node only one file, or hard links would
 *    be wrongly joined or split. Paths that kept their node therefore choose first.
 * 5. Drop the paths that do not differ. */
#include "audit/undo/compare.h"

#include "audit/undo/git_files.h"
#include "share/base/memory.h"
#include "share/base/path.h"

#include <fcntl.h>
#include <string.h>

/* Whether a changed file has hard links that the timeline does not know. */
static bool lacks_names(const struct timeline_node *node)
{
    return node && node->changed && !node->gone && !S_ISDIR(node->info.mode) &&
           node->info.links > node->name_count;
}

static int add_link(const char *path, const struct file_stat *info, void *data)
{
    struct timeline *timeline = data;
    if (lacks_names(hash_table_get(&timeline->by_identity, &info->identity, sizeof info->identity)))
        timeline_add_unrecorded(timeline, path, info);
    return 0;
}

static void find_links(struct timeline *timeline, const char *workspace)
{
    const struct timeline_node *node = timeline->nodes;
    while (node && !lacks_names(node))
        node = node->next;
    if (!node)
        return;
    nofollow_walk(workspace, add_link, timeline);
    timeline_locate(timeline);
}

static void check_open_files(const struct timeline *timeline)
{
    for (struct timeline_node *node = timeline->nodes; node; node = node->next)
        if (node->open_at_point && node->path) {
            struct file_stat info = nofollow_stat_path(node->path);
            timeline_check_open(timeline, node, &info);
        }
}

/* Everything in a moved folder has moved too, though no record names it. */
static void add_contents(struct timeline *timeline, const struct timeline_node *folder)
{
    AUTO_STRINGS struct string_list paths = { 0 };
    nofollow_children(folder->path, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        struct file_stat info = nofollow_stat_path(path);
        if (info.mode)
            timeline_add_unrecorded(timeline, path, &info);
    }
}

/* Lists a path, given its entry in each tree, either of which may be NULL. Takes over path. */
static void add_pair(struct comparison *comparison, char *path, const struct timeline_entry *then,
                     const struct timeline_entry *now)
{
    struct difference pair = { path, now, then ? then->then : NULL, .now = now ? now->now : NULL };
    struct timeline_node *overwritten =
        comparison->overwritten.count ? hash_table_get(&comparison->overwritten, path, strlen(path))
                                      : NULL;
    pair.overwritten = overwritten;
    if (comparison->timeline.keep_edits && pair.now && pair.now->taken_over)
        pair.then = pair.now;
    else if (comparison->timeline.keep_edits && overwritten)
        pair.then = overwritten;
    if (!pair.then && !pair.now && !overwritten) {
        free(path);
        return;
    }
    pair.by = now && now->changed ? now->changed : then ? then->changed : NULL;
    const struct journal_record *edit = pair.now ? pair.now->changed : NULL;
    if (edit && (!pair.by || edit > pair.by))
        pair.by = edit;
    if (!pair.by && overwritten)
        pair.by = overwritten->deleted;
    const struct journal_record *later[] = { now ? now->later : NULL, then ? then->later : NULL,
                                             pair.now ? pair.now->later : NULL,
                                             pair.then ? pair.then->later : NULL };
    for (size_t i = 0; i < COUNT_OF(later); i++)
        if (later[i] && (!pair.later || later[i] > pair.later))
            pair.later = later[i];
    if (pair.then && !pair.then->then_names++ && !pair.then->then_path)
        pair.then->then_path = string_copy(path);
    if (!(comparison->count & (comparison->count - 1)))
        comparison->items =
            memory_resize(comparison->items, comparison->count * 2 + 1, sizeof pair);
    comparison->items[comparison->count++] = pair;
}

/* Lists the names in a folder of either tree. The first name listed for a node becomes its
 * then_path, so the order must be the same every time. */
static void add_children(struct comparison *comparison, size_t index)
{
    static const struct hash_table none;
    const struct difference parent = comparison->items[index];
    const struct hash_table *then = parent.then ? &parent.then->names : &none;
    const struct hash_table *now = parent.now ? &parent.now->names : &none;
    AUTO_FREE struct timeline_child *then_children = timeline_children(parent.then);
    AUTO_FREE struct timeline_child *now_children = timeline_children(parent.now);
    size_t first = comparison->count;
    for (const struct timeline_child *child = then_children; child->name; child++)
        add_pair(comparison, path_join(parent.path, child->name), child->entry,
                 hash_table_get(now, child->name, strlen(child->name)));
    for (const struct timeline_child *child = now_children; child->name; child++)
        if (!hash_table_get(then, child->name, strlen(child->name)))
            add_pair(comparison, path_join(parent.path, child->name), NULL, child->entry);
    /* What moved with its folder is attributed to the change that moved the folder. */
    for (size_t i = first; i < comparison->count; i++)
        if (!comparison->items[i].by && parent.then != parent.now)
            comparison->items[i].by = parent.by;
}

static void forget_pairs(struct comparison *comparison)
{
    while (comparison->count) {
        struct difference *pair = &comparison->items[--comparison->count];
        free(pair->path);
        free(pair->conflict);
        version_release(&pair->wanted);
    }
}

/* Lists every path in either tree. With add_unrecorded, it adds the contents of moved folders to
 * the timeline on the way, and returns whether there was such a folder. The list must then be
 * made again, since the new names also belong under paths that it had already passed. */
static bool list_pairs(struct comparison *comparison, bool add_unrecorded)
{
    bool added = false;
    add_pair(comparison, string_copy("/"), &comparison->timeline.root, &comparison->timeline.root);
    for (size_t i = 0; i < comparison->count; i++) {
        const struct timeline_node *then = comparison->items[i].then;
        bool moved_folder =
            then && S_ISDIR(then->info.mode) && then->path && then != comparison->items[i].now;
        if (add_unrecorded && moved_folder) {
            add_contents(&comparison->timeline, then);
            added = true;
        }
        add_children(comparison, i);
    }
    return added;
}

/* The files that somebody else made or edited, that have no older version, and that the run then
 * deleted. */
static void find_overwritten(struct comparison *comparison)
{
    for (struct timeline_node *node = comparison->timeline.nodes; node; node = node->next) {
        const struct journal_record *deleted = node->deleted;
        if (!node->taken_over || node->path || !deleted || (deleted->flags & RECORD_BY_UNDO))
            continue;
        size_t length = strlen(deleted->path);
        const struct timeline_node *other =
            hash_table_get(&comparison->overwritten, deleted->path, length);
        if (!other || other->deleted < deleted)
            hash_table_put(&comparison->overwritten, deleted->path, length, node);
    }
}

/* Their folders may be in neither tree. */
static void list_overwritten(struct comparison *comparison)
{
    struct hash_table listed = { 0 };
    for (size_t i = 0; i < comparison->count; i++)
        if (comparison->items[i].overwritten)
            hash_table_put(&listed, comparison->items[i].path, strlen(comparison->items[i].path),
                           &listed);
    for (struct hash_cursor at = { 0 }; hash_table_next(&comparison->overwritten, &at);)
        if (!hash_table_get(&listed, at.key, at.key_size))
            add_pair(comparison, string_copy(at.key), NULL, NULL);
    hash_table_release(&listed, NULL);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct difference *)a)->path, ((const struct difference *)b)->path);
}

/* Whether somebody else changed the file at this path between two records. */
static bool was_edited_meanwhile(const struct difference *pair)
{
    const struct timeline_node *then = pair->then, *now = pair->now;
    if (pair->overwritten || (then && then->changed_outside))
        return true;
    return now && !S_ISDIR(now->info.mode) &&
           (now->changed_outside || now->taken_over || pair->now_entry->changed_outside);
}

/* Whether what is on the disk at this path is somebody else's work. */
static bool is_outside_change(const struct comparison *comparison, const struct difference *pair,
                              int pinned)
{
    const struct timeline_entry *entry = pair->now_entry;
    const struct timeline_node *now = pair->now;
    /* Missing, although the writer is known to have left a file here. */
    if (!pair->disk.mode)
        return now && !now->dirty && !S_ISDIR(now->info.mode);
    /* An unexpected folder is harmless if a folder is wanted. */
    if (!now && S_ISDIR(pair->disk.mode))
        return !S_ISDIR(pair->wanted.facts.mode);
    /* An unexpected file, unless it is the one whose recorded delete never took place. */
    if (!now)
        return !entry || !entry->removed ||
               !file_id_equal(&entry->removed->info.identity, &pair->disk.identity);
    return end_state_differs(&comparison->ends, now, pinned, &pair->disk);
}

/* A file that was only moved has no saved content, so undo would bring back what it holds now.
 * Returns whether somebody else has changed that. */
static bool source_changed_outside(const struct comparison *comparison,
                                   const struct difference *pair)
{
    const struct timeline_node *then = pair->then;
    if (!then || then == pair->now || !then->path || then->content || S_ISDIR(then->info.mode))
        return false;
    struct file_stat info;
    AUTO_FD int pinned = nofollow_pin(then->path, &info);
    return pinned >= 0 && end_state_differs(&comparison->ends, then, pinned, &info);
}

static bool is_file_at(const char *path, const struct file_stat *info)
{
    struct file_stat there = nofollow_stat_path(path);
    return file_id_equal(&there.identity, &info->identity);
}

/* Whether the file on the disk, which has the wanted type, can be fixed in place. Writing to a
 * file affects all its hard links, so they must be the ones that the wanted file had. */
static bool can_fix_in_place(struct comparison *comparison, const struct difference *pair)
{
    struct timeline_node *then = pair->then;
    const struct timeline_node *now = pair->now;
    if (S_ISDIR(pair->disk.mode))
        return true;
    /* The node already has its file, and this name must be a link to that. */
    if (then->placed_at)
        return is_file_at(then->placed_at, &pair->disk);
    bool only_name = pair->disk.links == 1;
    if (then == now) {
        /* A symlink's text cannot be rewritten. */
        bool content_fixable = S_ISREG(pair->disk.mode) || pair->same_content;
        bool same_inode =
            !now->info.identity.inode || file_id_equal(&now->info.identity, &pair->disk.identity);
        return content_fixable && (only_name || same_inode);
    }
    /* Another file has the name, such as a copy that an earlier undo put back. */
    bool needed_elsewhere = now && (now->then_path || now->claimed);
    bool same_link_count =
        now && now->name_count == pair->disk.links && now->name_count == then->then_names;
    return pair->same_content && !needed_elsewhere && (only_name || same_link_count);
}

/* An index that has the wanted files staged, and whose cached times somebody else has refreshed. */
static bool is_refreshed_index(const struct comparison *comparison, const struct difference *pair,
                               int pinned)
{
    if (!pair->then || !pair->now || !S_ISREG(pair->disk.mode) || pair->now->dirty ||
        file_stat_unwritten(&pair->now->info, &pair->disk) || !git_is_index(pair->path))
        return false;
    AUTO_FD int wanted = version_open(&pair->wanted, pair->then, comparison->journal);
    AUTO_FD int present = nofollow_reopen(pinned, O_RDONLY);
    uint64_t digest = git_index_digest(wanted);
    return digest && digest == git_index_digest(present);
}

/* Fills in the pair, and returns whether there is a difference. */
static bool compare(struct comparison *comparison, struct difference *pair)
{
    struct timeline_node *then = pair->then;
    bool edited = was_edited_meanwhile(pair);
    bool always_listed = edited && comparison->timeline.keep_edits;
    bool untouched = then && then == pair->now && !then->changed && !always_listed;
    /* An untouched file with several names goes on, so that its other names can be linked to
     * this one. */
    if (untouched && (S_ISDIR(then->info.mode) || then->then_names == 1))
        return false;
    AUTO_FD int pinned = nofollow_pin(pair->path, &pair->disk);
    version_of(then, comparison->journal, &pair->wanted);
    if (then && !((pair->wanted.facts.mode ^ pair->disk.mode) & S_IFMT)) {
        pair->same_content =
            version_has_content(&pair->wanted, then, comparison->journal, pinned, &pair->disk);
        pair->in_place = can_fix_in_place(comparison, pair);
    }
    if (then && pair->in_place && !then->placed_at && !S_ISDIR(pair->disk.mode)) {
        if (pair->now)
            pair->now->claimed = true;
        string_list_add(&comparison->placed_paths, pair->path);
        then->placed_at = comparison->placed_paths.items[comparison->placed_paths.count - 1];
    }
    if (untouched || is_refreshed_index(comparison, pair, pinned))
        return false;
    pair->unchanged = !then ? !pair->disk.mode
                            : pair->in_place && pair->same_content &&
                                  version_has_attributes(&pair->wanted, pinned, &pair->disk);
    if (pair->unchanged && !always_listed && (then || !pair->overwritten))
        return false;
    bool put_here = is_outside_change(comparison, pair, pinned);
    /* Somebody else has put the old content back, as `git checkout FILE` does. */
    if (put_here && pair->same_content && pair->wanted.facts.mode == pair->disk.mode &&
        !always_listed)
        return false;
    pair->as_left = !put_here && !source_changed_outside(comparison, pair);
    pair->changed_outside = edited || !pair->as_left;
    return true;
}

void compare_with_disk(struct comparison *comparison, const struct journal_dir *journal,
                       const struct journal_records *records, struct compare_options options)
{
    *comparison = (struct comparison){ journal, records, options.span, options.run,
                                       .timeline.keep_edits = options.keep_edits };
    end_state_find_ends(&comparison->ends, records, options.live);
    timeline_replay_span(&comparison->timeline, records, options.span);
    timeline_locate(&comparison->timeline);
    check_open_files(&comparison->timeline);
    find_links(&comparison->timeline, options.run->workspace);
    find_overwritten(comparison);
    if (list_pairs(comparison, true)) {
        forget_pairs(comparison);
        for (struct timeline_node *node = comparison->timeline.nodes; node; node = node->next)
            node->then_names = 0;
        list_pairs(comparison, false);
    }
    list_overwritten(comparison);
    qsort(comparison->items, comparison->count, sizeof *comparison->items, by_path);
    /* Two passes: first the paths that kept their node, then the rest. */
    AUTO_FREE bool *differs = memory_new(comparison->count);
    for (int kept = 1; kept >= 0; kept--)
        for (size_t i = 0; i < comparison->count; i++)
            if ((comparison->items[i].then == comparison->items[i].now) == kept)
                differs[i] = compare(comparison, &comparison->items[i]);
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        struct difference pair = comparison->items[i];
        if (differs[i]) {
            comparison->items[i] = comparison->items[count];
            comparison->items[count++] = pair;
        }
    }
    while (comparison->count > count) {
        free(comparison->items[--comparison->count].path);
        version_release(&comparison->items[comparison->count].wanted);
    }
}

void compare_release(struct comparison *comparison)
{
    forget_pairs(comparison);
    free(comparison->items);
    string_list_release(&comparison->placed_paths);
    hash_table_release(&comparison->overwritten, NULL);
    end_state_release_ends(&comparison->ends);
    timeline_release(&comparison->timeline);
    *comparison = (struct comparison){ 0 };
}

struct difference *compare_find(const struct comparison *comparison, const char *path)
{
    struct difference key = { .path = (char *)path };
    return bsearch(&key, comparison->items, comparison->count, sizeof key, by_path);
}

static size_t first_from(const struct comparison *comparison, const char *path)
{
    size_t low = 0, high = comparison->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(comparison->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct difference *compare_insert(struct comparison *comparison, const char *path)
{
    size_t index = first_from(comparison, path), moved = comparison->count++ - index;
    comparison->items =
        memory_resize(comparison->items, comparison->count, sizeof *comparison->items);
    struct difference *added = &comparison->items[index];
    memmove(added + 1, added, moved * sizeof *added);
    *added = (struct difference){ string_copy(path), .disk = nofollow_stat_path(path) };
    return added;
}

size_t compare_range(const struct comparison *comparison, const char *folder, size_t *end)
{
    AUTO_FREE char *first = string_format("%s/", folder);
    AUTO_FREE char *past = string_format("%s%c", folder, '/' + 1);
    *end = first_from(comparison, past);
    return first_from(comparison, first);
}

bool compare_leaves_out(const struct audit_run *run, const struct string_list *paths,
                        const char *path, const struct journal_record *by)
{
    if (!by || !(by->flags & RECORD_AGENT_STATE))
        return false;
    for (size_t i = 0; paths && i < paths->count; i++) {
        const char *named = paths->items[i];
        bool too_wide =
            path_within(run->workspace, named) || (run->home && path_within(run->home, named));
        if (!too_wide && (path_within(path, named) || path_within(named, path)))
            return false;
    }
    return true;
}

char *compare_show_path(const struct audit_run *run, const char *path)
{
    if (!path_within(path, run->workspace))
        return path_abbreviate(path, run->home);
    const char *below = path + strlen(run->workspace);
    below += *below == '/';
    return string_copy(*below ? below : ".");
}

bool compare_selects(const struct string_list *paths, const char *path)
{
    for (size_t i = 0; paths && i < paths->count; i++)
        if (path_within(path, paths->items[i]))
            return true;
    return !paths || !paths->count;
}

const char *compare_word(uint32_t then, uint32_t now, bool same_content)
{
    if (!then || !now)
        return now ? "added" : "deleted";
    if ((then ^ now) & S_IFMT)
        return "replaced";
    return !same_content ? "modified" : then != now ? "mode" : "touched";
}

const char *review_word(const struct difference *difference)
{
    return compare_word(difference->wanted.facts.mode, difference->disk.mode,
                        difference->same_content);
}
