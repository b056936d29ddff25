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

#include "audit/undo/path_class.h"
#include "audit/undo/step_content.h"
#include "audit/undo/step_links.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <inttypes.h>

static void read_journal(struct step_planner *planner)
{
    const struct journal_records *records = planner->comparison->records;
    struct journal_span span = planner->comparison->span;
    bool has_begun = false;
    struct hash_table cancelled = { 0 };
    step_changes_add(&planner->changes, records);
    for (struct journal_record *record = records->items; record < records->items + records->count;
         record++)
        if (record->type == RECORD_CANCEL)
            hash_table_put(&cancelled, &record->id, sizeof record->id, record);
    for (size_t i = 0; i < records->count; i++) {
        struct journal_record *record = &records->items[i];
        bool own = records_in_span(records, i, span);
        size_t length = strlen(record->path);
        has_begun |= own;
        if (record->type == RECORD_DONE && !record->id)
            hash_table_release(&planner->begun, NULL);
        bool displaces = has_begun && !own && S_ISDIR(record->info.mode) && record->id &&
                         record->type != RECORD_ATTRIBUTES &&
                         !hash_table_get(&cancelled, &record->id, sizeof record->id);
        if (displaces)
            hash_table_put(&planner->displaced, &record->info.identity, sizeof(struct file_id),
                           record);
        if (displaces && record->type == RECORD_DELETE)
            hash_table_put(&planner->removed, record->path, length, record);
        if (own && (record->flags & RECORD_BY_UNDO) && record->id &&
            !hash_table_get(&planner->begun, record->path, length))
            hash_table_put(&planner->begun, record->path, length, record);
    }
    hash_table_release(&cancelled, NULL);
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

/* Whether the step changed the file, but by another name. */
static bool is_other_name(const struct difference *file)
{
    const struct timeline_node *now = file->now;
    return now && now->changed && !now->created && !S_ISDIR(now->info.mode) &&
           (!file->now_entry->changed || file->now_entry->carried);
}

/* What a contested difference comes to unless one of the step's changes says otherwise. */
static void presume(const struct comparison *comparison, struct difference *file)
{
    const struct timeline_node *node = file->then ?: file->now;
    const struct timeline_entry *entry = file->now_entry;
    bool foreign = is_foreign(comparison, file);

    if (!file->later && !foreign && !file->changed_outside)
        return;
    bool goes_with_folder = node && !node->changed && node->then_path && node->path &&
                            !(file->then && file->disk.mode) && !(entry && entry->changed);
    bool is_steps_name = entry && entry->changed && file->disk.mode;
    bool is_later_work = (entry && entry->carried) || (!file->then && !is_steps_name);
    file->contested = !goes_with_folder || file->later || foreign;
    if (!file->contested)
        let_go_back(file);
    else if (is_later_work && !is_other_name(file))
        let_stay(file);
    else
        set_conflict(file, "has changed it since");
}

static bool is_folder(const struct step_version *version)
{
    return version && S_ISDIR(version->info.mode);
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

/* Whether the step renamed the file away from here, and it is no longer where the step put it. */
static bool has_moved_on(const struct step_planner *planner, const struct step_change *change,
                         const struct difference *file)
{
    const struct step_change *destination =
        hash_table_get(&planner->destinations, change->path, strlen(change->path));
    if (!destination || (file->by && (file->by->flags & RECORD_BY_UNDO)))
        return false;

    return !nofollow_stat_path(destination->path).mode &&
           !(file->then && file->then->path && !file->then->later);
}

static void rewrite(struct step_planner *planner, const struct step_change *change,
                    struct difference *file)
{
    AUTO_FREE char *obstacle = step_content_rewrite(planner, change, file);
    if (obstacle)
        set_conflict(file, obstacle);
    else if (file->unchanged)
        let_stay(file);
    else
        let_go_back(file);
}

static bool replaces_file(const struct step_change *change)
{
    const struct step_version *before = change->before, *after = change->after;
    return before && after && !file_id_equal(&before->info.identity, &after->info.identity);
}

/* Whether the step put another file or folder here that may look the same, but differs in its hard
 * links or extended attributes. Content alone would say that there is nothing to take back. */
static bool has_lookalike(const struct step_planner *planner, const struct step_change *change,
                          const struct difference *file)
{
    const struct step_version *before = change->before, *after = change->after;
    if (!replaces_file(change) || !step_content_is_on_disk(planner, file, after, before))
        return false;
    bool has_links = !S_ISDIR(file->disk.mode) && file->disk.links > 1;
    bool links_differ = change->had_links ? step_links_other_name(planner, change) && !has_links
                                          : after->linked_in == change->step && has_links;
    return links_differ || step_content_has_other_xattrs(change, file);
}

static void judge(struct step_planner *planner, const struct step_change *change,
                  struct difference *file, bool renamed)
{
    const struct step_version *before = change->before, *after = change->after;
    const struct journal_record *begun = step_content_begun(planner, file);
    bool was_begun = begun && begun->type != RECORD_MODIFY && begun->type != RECORD_ATTRIBUTES;
    bool moves = only_moves(file) && change->from;
    bool is_void = step_changes_is_void(&planner->changes, planner->comparison->journal, change);
    enum xattr_plan xattrs = step_content_plan_xattrs(change, file);
    bool looks_undone = is_void || step_content_is_on_disk(planner, file, before, after);
    if (looks_undone && !moves && xattrs == XATTRS_STAY && !begun &&
        !has_lookalike(planner, change, file))
        return let_stay(file);
    if (xattrs == XATTRS_CONFLICT)
        return set_conflict(file, "has changed its attributes since");
    if (change->mixed || (after && after->edited))
        return set_conflict(file, "changed it while the step did");
    bool is_as_left = step_content_is_on_disk(planner, file, after, before);
    bool was_replaced = replaces_file(change);
    /* The other names of a file that replaced this one never had the old content. */
    bool may_stay_in_place = !was_replaced || ((renamed || !is_as_left) &&
                                               (file->disk.links == 1 || S_ISDIR(file->disk.mode)));
    if (!was_begun && may_stay_in_place && can_rewrite(change, file))
        return rewrite(planner, change, file);
    if (renamed || has_moved_on(planner, change, file))
        return set_conflict(file, "has renamed or deleted it since");
    if (!was_begun && !moves && !is_as_left)
        return set_conflict(file, !file->disk.mode ? "has deleted it since"
                                  : after          ? "has changed it since"
                                                   : "has put something else in its place");
    bool carried = file->now_entry && file->now_entry->carried;
    bool lost_later = file->then && file->then->gone && !file->then->deleted;
    if (!before != !file->then || carried || lost_later || file->wanted.source == SOURCE_LOST)
        step_content_want_before(planner, file, before);
    const struct difference *parent = parent_of(planner->comparison, file->path);
    if (before && !has_folder(file->path) && !(parent && parent->then))
        return set_conflict(file, "has deleted its folder since");
    let_go_back(file);
}

/* The tree no longer has the step's changes to a folder that was removed since. */
static const struct journal_record *removal_above(const struct step_planner *planner,
                                                  const char *path)
{
    const struct journal_record *found = hash_table_get(&planner->removed, path, strlen(path));
    for (const char *at = path; !found && (at = strchr(at + 1, '/'));)
        found = hash_table_get(&planner->removed, path, (size_t)(at - path));
    return found;
}

/* To take back an exchange of two folders, an undo exchanges their contents and attributes. What
 * an earlier step did to a folder is then at the old name, on the other inode. Returns the record
 * that moved the folder away, if the one that is here now has the step's attributes. */
static const struct journal_record *exchanged_back(const struct step_planner *planner,
                                                   const struct step_change *change)
{
    struct difference here = { (char *)change->path, .disk = nofollow_stat_path(change->path) };
    if (!is_folder(change->before) || !is_folder(change->after) ||
        here.disk.mode != change->after->info.mode ||
        step_content_plan_xattrs(change, &here) == XATTRS_CONFLICT)
        return NULL;
    return hash_table_get(&planner->displaced, &change->after->info.identity,
                          sizeof(struct file_id));
}

static void plan_change(struct step_planner *planner, const struct step_change *change)
{
    struct comparison *comparison = planner->comparison;
    AUTO_FREE char *moved = step_changes_locate(&planner->changes, change->path, change->next_move);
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
    if (!removal && !in_tree)
        removal = exchanged_back(planner, change);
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
    if (file->stays || (file->in_place && !file->conflict))
        hash_table_put(&planner->settled, &file->disk.identity, sizeof(struct file_id), planner);
    if (path == moved && (here = compare_find(comparison, change->path)) && here != file)
        let_stay(here);
    /* Forced, it is as the step found it. */
    if (file->conflict && !file->then && change->before)
        step_content_want_before(planner, file, change->before);
}

/* The journal does not list what was in a renamed folder, so that very folder must be there. */
static void check_renamed_folder(struct step_planner *planner, const struct step_change *change)
{
    const struct journal_record *by =
        change->from && is_folder(change->after)
            ? hash_table_get(&planner->displaced, &change->after->info.identity,
                             sizeof(struct file_id))
            : NULL;
    const char *paths[] = { change->from, change->path };
    for (size_t i = 0; by && i < COUNT_OF(paths); i++) {
        struct difference *file = compare_find(planner->comparison, paths[i])
                                      ?: compare_insert(planner->comparison, paths[i]);
        file->later = by;
        file->changed_outside = false;
        set_conflict(file, "has renamed or deleted the folder since");
    }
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

/* The step changed a file by one name. Later work removed the others, and an undo has put a copy in
 * their place. That copy has the step's change too. */
static void plan_copy(struct step_planner *planner, const struct step_change *change)
{
    const char *path = step_links_other_name(planner, change);
    if (!path || step_changes_find(&planner->changes, change->step, path))
        return;
    struct step_change edit = { change->step, path, change->before, .after = change->before };
    while (edit.after->next && edit.after->next->step == change->step)
        edit.after = edit.after->next;
    struct file_stat disk = nofollow_stat_path(path);
    if (edit.after == edit.before || file_id_equal(&disk.identity, &edit.before->info.identity))
        return;
    struct difference *file =
        compare_find(planner->comparison, path) ?: compare_insert(planner->comparison, path);
    file->contested = true;
    judge(planner, &edit, file, false);
}

bool step_plan_make(struct comparison *comparison)
{
    struct step_planner planner = { .comparison = comparison };
    struct path_classifier classifier = path_classifier_of(comparison->run);
    int64_t now_ns = record_clock_ns();
    read_journal(&planner);
    step_links_find_copies(&planner);
    bool is_undone = step_changes_undone(&planner.changes, comparison->span.step);
    for (size_t i = 0; i < comparison->count; i++)
        presume(comparison, &comparison->items[i]);
    const struct step_change *first = step_changes_of(&planner.changes, comparison->span.step);
    for (const struct step_change *change = first; change; change = change->next)
        plan_change(&planner, change);
    for (const struct step_change *change = first; change; change = change->next) {
        plan_copy(&planner, change);
        check_renamed_folder(&planner, change);
    }
    for (struct difference *file = comparison->items; file < comparison->items + comparison->count;
         file++) {
        enum path_class class = path_class_of(&classifier, file->path);

        if (file->conflict && is_other_name(file) &&
            hash_table_get(&planner.settled, &file->disk.identity, sizeof(struct file_id)))
            let_stay(file);
        /* What a later command has generated anew is that command's. */
        if (file->conflict && (class == PATH_CACHE || class == PATH_BUILD))
            let_stay(file);
        tie_moves(comparison, file);
        /* Later builds stay, and with its old time `make` would not notice the change. */
        if (S_ISREG(file->wanted.facts.mode) && S_ISREG(file->disk.mode) && !file->same_content &&
            class != PATH_GIT && class != PATH_CACHE && class != PATH_BUILD)
            file->wanted.facts.modified_ns = now_ns;
    }
    for (const struct step_change *change = first; change; change = change->next)
        step_links_rejoin(&planner, change);
    step_changes_release(&planner.changes);
    hash_table_release(&planner.copies, NULL);
    hash_table_release(&planner.recreated, NULL);
    hash_table_release(&planner.destinations, NULL);
    hash_table_release(&planner.removed, NULL);
    hash_table_release(&planner.settled, NULL);
    hash_table_release(&planner.displaced, NULL);
    hash_table_release(&planner.begun, NULL);
    return !is_undone;
}
