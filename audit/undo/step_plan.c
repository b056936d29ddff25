/* The comparison's "then" tree is exact for whatever only the step has changed. A path that others
 * have changed too is contested, and is judged by content, from the file as the step found it
 * (before), as the step left it (after), and as it is on the disk:
 *
 *     the disk has           then
 *     before                 it stays
 *     after                  it goes back
 *     another regular file   the change from after to before is merged into it
 *     anything else          it is a conflict
 *
 * Content decides, and not the journal's history, so that steps can be undone one after another. */
#include "audit/undo/step_plan.h"

#include "audit/undo/git_files.h"
#include "audit/undo/line_merge.h"
#include "audit/undo/path_class.h"
#include "audit/undo/run_tool.h"
#include "audit/undo/step_changes.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>

enum { MAX_IN_MEMORY = 64 << 20 };

struct step_planner {
    struct comparison *comparison;
    struct step_changes changes;
    struct hash_table destinations; /* the old path of what the step renamed -> its change */
    struct hash_table removed;      /* folders that others have removed since the step began */
    struct hash_table begun;        /* path -> the interrupted undo's first record of it */
};

static void read_journal(struct step_planner *planner)
{
    const struct journal_records *records = planner->comparison->records;
    struct journal_span span = planner->comparison->span;
    bool has_begun = false;
    step_changes_add(&planner->changes, records);
    for (size_t i = 0; i < records->count; i++) {
        struct journal_record *record = &records->items[i];
        bool own = records_in_span(records, i, span);
        size_t length = strlen(record->path);
        has_begun |= own;
        if (record->type == RECORD_DONE && !record->id)
            hash_table_release(&planner->begun, NULL);
        if (has_begun && !own && record->type == RECORD_DELETE && S_ISDIR(record->info.mode))
            hash_table_put(&planner->removed, record->path, length, record);
        if (own && (record->flags & RECORD_BY_UNDO) && record->id &&
            !hash_table_get(&planner->begun, record->path, length))
            hash_table_put(&planner->begun, record->path, length, record);
    }
    for (const struct step_change *change = step_changes_of(&planner->changes, span.step); change;
         change = change->next)
        if (change->from && change->after)
            hash_table_put(&planner->destinations, change->from, strlen(change->from),
                           (void *)change);
}

static void let_go_back(struct difference *file)
{
    free(TAKE(file->conflict));
    file->stays = file->changed_outside = false;
    file->as_left = true;
}

static void let_stay(struct difference *file)
{
    let_go_back(file);
    file->stays = true;
}

/* what follows the name of whoever did it, as in "step 5 has deleted it". */
static void set_conflict(struct difference *file, const char *what)
{
    const struct journal_record *by = file->changed_outside && !file->as_left ? NULL : file->later;
    AUTO_FREE char *who = !by                          ? string_copy("somebody else")
                          : by->flags & RECORD_BY_UNDO ? string_copy("an undo")
                          : by->step                   ? string_format("step %" PRIu64, by->step)
                                                       : string_copy("the run");
    free(file->conflict);
    file->conflict = string_format("%s %s", who, what);
    file->changed_outside = true;
    file->stays = false;
}

static const struct difference *parent_of(const struct comparison *comparison, const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    return compare_find(comparison, folder);
}

/* Whether the file on the disk gets back an older name, with all that it holds now. */
static bool only_moves(const struct difference *file)
{
    const struct timeline_node *now = file->now;
    return now && now->then_path && now != file->then && !now->content;
}

/* Whether the step did not put what is at the path there, or into a folder that it moved. */
static bool is_foreign(const struct comparison *comparison, const struct difference *file)
{
    if (!file->now || file->now == file->then || file->now_entry->changed)
        return false;
    AUTO_FREE char *folder = path_parent(file->path);
    const char *old_name = timeline_lookup(&comparison->timeline, folder)->then_path;
    return !old_name || text_equal(old_name, folder);
}

/* What a contested difference comes to unless one of the step's changes says otherwise. */
static void presume(const struct comparison *comparison, struct difference *file)
{
    const struct timeline_node *node = file->then ?: file->now;
    const struct timeline_entry *entry = file->now_entry;
    bool foreign = is_foreign(comparison, file);
    bool is_other_name = file->then && file->then == file->now && !entry->changed;
    if (!file->later && !foreign && !file->changed_outside)
        return;
    bool goes_with_folder = node && !node->changed && node->then_path && node->path &&
                            !(file->then && file->disk.mode) && !(entry && entry->changed);
    file->contested = !goes_with_folder || file->later || foreign;
    if (!file->contested)
        let_go_back(file);
    else if (!file->then || is_other_name || (entry && entry->carried))
        let_stay(file);
    else
        set_conflict(file, "has changed it since");
}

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

static bool is_folder(const struct step_version *version)
{
    return version && S_ISDIR(version->info.mode);
}

/* `other` is the change's other side. A folder's mode counts only where both are folders. */
static bool disk_has(const struct step_planner *planner, const struct difference *file,
                     const struct step_version *version, const struct step_version *other)
{
    uint32_t mode = version ? version->info.mode : 0;
    if (S_ISDIR(mode) && (!is_folder(other) || mode == S_IFDIR))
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

static void want_before(struct step_planner *planner, struct difference *file,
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

/* Returns what stands in the way, for set_conflict, or NULL. */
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

/* The first record of what an interrupted undo did to the path, if nobody has changed it since. */
static const struct journal_record *begun_by(const struct step_planner *planner,
                                             const struct difference *file)
{
    const struct journal_record *first =
        hash_table_get(&planner->begun, file->path, strlen(file->path));
    return file->as_left && first && (!file->later || file->later < first) ? first : NULL;
}

/* That undo may have left the file half written, and has saved what it held. */
static int open_present(const struct step_planner *planner, const struct difference *file)
{
    const struct journal_record *first = begun_by(planner, file);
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

/* The step's first change to the file's extended attributes, which has their old values; or NULL.
 */
static const struct journal_record *xattr_change(const struct difference *file)
{
    const struct journal_record *record = file->then ? file->then->xattrs : NULL;
    bool is_change =
        record && record->type == RECORD_ATTRIBUTES && !(record->flags & RECORD_BY_UNDO);
    return is_change ? record : NULL;
}

/* Plans to fix the regular file or folder in place, so that later changes to its name and
 * attributes stay. */
static void rewrite(struct step_planner *planner, const struct step_change *change,
                    struct difference *file)
{
    struct file_version version = { .facts = file->disk };
    uint32_t before = change->before->info.mode, after = change->after->info.mode == S_IFDIR
                                                             ? file->disk.mode
                                                             : change->after->info.mode;
    version.facts.mode = (file->disk.mode & ~(before ^ after)) | (before & (before ^ after));
    AUTO_FREE char *obstacle = choose_content(planner, change, file, &version);
    if (obstacle) {
        version_release(&version);
        file->merged = false;
        return set_conflict(file, obstacle);
    }
    AUTO_FD int pinned = nofollow_pin(file->path, NULL);
    const struct journal_record *xattrs = xattr_change(file);
    if (xattrs)
        buffer_add(&version.xattrs, xattrs->xattrs, xattrs->xattrs_size);
    else
        nofollow_get_xattrs(pinned, &version.xattrs);
    want(planner, file, version);
    file->then->path = string_copy(file->path);
    file->in_place = true;
    file->same_content = version_has_content(&file->wanted, file->then,
                                             planner->comparison->journal, pinned, &file->disk);
    if (file->same_content && version_has_attributes(&file->wanted, pinned, &file->disk))
        let_stay(file);
    else
        let_go_back(file);
}

static bool has_type(const struct step_version *version, uint32_t type)
{
    return version && (version->info.mode & S_IFMT) == type;
}

static bool can_rewrite(const struct step_change *change, const struct difference *file)
{
    const char *old_name = file->now && file->now != file->then ? file->now->then_path : NULL;
    struct file_stat there = old_name ? nofollow_stat_path(old_name) : file->disk;
    bool keeps_name =
        file_id_equal(&there.identity, &file->disk.identity) || text_equal(old_name, change->path);
    uint32_t type = file->disk.mode & S_IFMT;
    return (S_ISREG(type) || S_ISDIR(type)) && has_type(change->before, type) &&
           has_type(change->after, type) && !change->from && keeps_name;
}

static bool has_folder(const char *path)
{
    AUTO_FREE char *folder = path_parent(path);
    return S_ISDIR(nofollow_stat_path(folder).mode);
}

/* Whether the step renamed the file away from here, and it is no longer where the step put it. A
 * folder that was removed and made again does not hold what the tree says. */
static bool has_moved_on(const struct step_planner *planner, const struct step_change *change,
                         const struct difference *file)
{
    const struct step_change *destination =
        hash_table_get(&planner->destinations, change->path, strlen(change->path));
    if (!destination || (file->by && (file->by->flags & RECORD_BY_UNDO)))
        return false;
    if (is_folder(change->before))
        return !file->then || file->then->later;
    return !nofollow_stat_path(destination->path).mode &&
           !(file->then && file->then->path && !file->then->later);
}

static void judge(struct step_planner *planner, const struct step_change *change,
                  struct difference *file, bool renamed)
{
    const struct step_version *before = change->before, *after = change->after;
    const struct journal_record *begun = begun_by(planner, file);
    bool was_begun = begun && begun->type != RECORD_MODIFY && begun->type != RECORD_ATTRIBUTES;
    bool moves = !S_ISDIR(file->disk.mode) && only_moves(file) && change->from;
    bool is_void = step_changes_is_void(&planner->changes, planner->comparison->journal, change);
    if ((is_void || disk_has(planner, file, before, after)) && !moves && !xattr_change(file) &&
        !begun)
        return let_stay(file);
    if (xattr_change(file) && file->then->later_xattrs)
        return set_conflict(file, "has changed its attributes since");
    if (change->mixed || (after && after->edited))
        return set_conflict(file, "changed it while the step did");
    bool is_as_left = disk_has(planner, file, after, before);
    bool was_replaced =
        before && after && !file_id_equal(&before->info.identity, &after->info.identity);
    if (!was_begun && can_rewrite(change, file) && (renamed || !is_as_left || !was_replaced))
        return rewrite(planner, change, file);
    if (renamed || has_moved_on(planner, change, file))
        return set_conflict(file, "has renamed or deleted it since");
    if (!was_begun && !moves && !is_as_left)
        return set_conflict(file, !file->disk.mode ? "has deleted it since"
                                  : after          ? "has changed it since"
                                                   : "has put something else in its place");
    bool carried = file->now_entry && file->now_entry->carried;
    if (!before != !file->then || carried || file->wanted.source == SOURCE_LOST)
        want_before(planner, file, before);
    const struct difference *parent = parent_of(planner->comparison, file->path);
    if (before && !has_folder(file->path) && !(parent && parent->then))
        return set_conflict(file, "has deleted its folder since");
    let_go_back(file);
}

/* The tree no longer has the step's changes to a folder that was removed since. */
static const struct journal_record *removal_above(const struct step_planner *planner,
                                                  const char *path)
{
    const struct journal_record *found = NULL;
    for (const char *at = path; !found && (at = strchr(at + 1, '/'));)
        found = hash_table_get(&planner->removed, path, (size_t)(at - path));
    return found;
}

static void plan_change(struct step_planner *planner, const struct step_change *change)
{
    struct comparison *comparison = planner->comparison;
    AUTO_FREE char *moved = step_changes_locate(&planner->changes, change);
    struct difference *here = compare_find(comparison, change->path);
    struct difference *there = compare_find(comparison, moved);
    const struct difference *in_tree = here && has_folder(here->path) ? here : there ?: here;
    if (in_tree && !in_tree->contested)
        return;
    bool is_here = change->after ? nofollow_stat_path(change->path).mode : has_folder(change->path);
    bool is_there = change->after ? nofollow_stat_path(moved).mode : has_folder(moved);
    const char *path = is_here || !is_there ? change->path : moved;
    const struct journal_record *removal =
        removal_above(planner, change->path) ?: removal_above(planner, moved);
    struct difference *file = compare_find(comparison, path);
    if (!file && (removal || (here && path == moved))) {
        file = compare_insert(comparison, path);
        file->later = removal;
        file->contested = true;
        let_stay(file);
    }
    if (!file)
        return;
    bool renamed = path == moved && has_folder(change->path);
    judge(planner, change, file, renamed);
    if (path == moved && (here = compare_find(comparison, change->path)) && here != file)
        let_stay(here);
    /* Forced, it is as the step found it. */
    if (file->conflict && !file->then && change->before)
        want_before(planner, file, change->before);
}

/* A rename goes back whole or not at all, and a folder's contents with it. */
static void tie_moves(const struct comparison *comparison, struct difference *file)
{
    const struct difference *parent = parent_of(comparison, file->path);
    const struct difference *origin =
        only_moves(file) ? compare_find(comparison, file->now->then_path) : NULL;
    bool folder_moves =
        parent && parent->then != parent->now &&
        ((parent->now && parent->now->then_path) || (parent->then && parent->then->path));
    if (!file->stays && !file->conflict &&
        ((origin && origin->conflict) || (folder_moves && parent->conflict)))
        set_conflict(file, "has changed what was renamed with it");
}

bool step_plan_make(struct comparison *comparison)
{
    struct step_planner planner = { .comparison = comparison };
    struct path_classifier classifier = path_classifier_of(comparison->run);
    int64_t now_ns = record_clock_ns();
    read_journal(&planner);
    bool is_undone = step_changes_undone(&planner.changes, comparison->span.step);
    for (size_t i = 0; i < comparison->count; i++)
        presume(comparison, &comparison->items[i]);
    for (const struct step_change *change =
             step_changes_of(&planner.changes, comparison->span.step);
         change; change = change->next)
        plan_change(&planner, change);
    for (struct difference *file = comparison->items; file < comparison->items + comparison->count;
         file++) {
        enum path_class class = path_class_of(&classifier, file->path);
        /* What a later command has generated anew is that command's. */
        if (file->conflict && (class == PATH_CACHE || class == PATH_BUILD))
            let_stay(file);
        tie_moves(comparison, file);
        /* Later builds stay, and with its old time `make` would not notice the change. */
        if (S_ISREG(file->wanted.facts.mode) && S_ISREG(file->disk.mode) && !file->same_content &&
            class != PATH_GIT && class != PATH_CACHE && class != PATH_BUILD)
            file->wanted.facts.modified_ns = now_ns;
    }
    step_changes_release(&planner.changes);
    hash_table_release(&planner.destinations, NULL);
    hash_table_release(&planner.removed, NULL);
    hash_table_release(&planner.begun, NULL);
    return !is_undone;
}
