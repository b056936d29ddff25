#include "audit/undo/step_links.h"

#include "share/base/memory.h"
#include "share/base/text.h"

/* The file that an undo's record is bringing back, or NULL. `deleted` has the run's last deletion
 * of each path. */
static const struct file_stat *original_of(const struct step_planner *planner,
                                           const struct hash_table *deleted,
                                           const struct journal_record *record)
{
    if (!record->step)
        return hash_table_get(deleted, record->path, strlen(record->path));
    const struct step_change *change =
        step_changes_find(&planner->changes, record->step, record->path);
    return change && change->before ? &change->before->info : NULL;
}

void step_links_find_copies(struct step_planner *planner)
{
    const struct journal_records *records = planner->comparison->records;
    struct hash_table deleted = { 0 };
    for (size_t i = 0; i < records->count; i++) {
        struct journal_record *record = &records->items[i];
        bool by_undo = record->flags & RECORD_BY_UNDO;
        if (!by_undo && record->type == RECORD_DELETE)
            hash_table_put(&deleted, record->path, strlen(record->path), &record->info);
        /* An undo makes a new file, or keeps one that has the right content and sets its time. */
        if (!by_undo || (record->type != RECORD_SEEN && record->type != RECORD_ATTRIBUTES))
            continue;
        const struct file_stat *original = original_of(planner, &deleted, record);
        if (original && !((original->mode ^ record->info.mode) & S_IFMT) &&
            !file_id_equal(&original->identity, &record->info.identity))
            hash_table_put(&planner->copies, &original->identity, sizeof(struct file_id),
                           &record->info.identity);
    }
    hash_table_release(&deleted, NULL);
}

const char *step_links_other_name(const struct step_planner *planner,
                                  const struct step_change *change)
{
    const struct file_id *id = change->had_links ? &change->before->info.identity : NULL;
    /* A copy may have been copied in turn. The count ends a cycle. */
    for (size_t left = planner->copies.count + 1; id && left; left--) {
        const struct timeline_node *node =
            hash_table_get(&planner->comparison->timeline.by_identity, id, sizeof *id);
        if (node && node->path && !text_equal(node->path, change->path)) {
            struct file_stat disk = nofollow_stat_path(node->path);
            if (file_id_equal(&disk.identity, id))
                return node->path;
        }
        id = hash_table_get(&planner->copies, id, sizeof *id);
    }
    return NULL;
}

/* Names that come back with one node become links to one file. */
static void share_node(struct step_planner *planner, const struct file_id *id,
                       struct difference *file)
{
    struct timeline_node *node = hash_table_get(&planner->recreated, id, sizeof *id);
    if (node && file->wanted.source != SOURCE_LIVE)
        file->then = node;
    else
        hash_table_put(&planner->recreated, id, sizeof *id, file->then);
}

void step_links_rejoin(struct step_planner *planner, const struct step_change *change)
{
    struct difference *file = change->before && !S_ISDIR(change->before->info.mode)
                                  ? compare_find(planner->comparison, change->path)
                                  : NULL;
    if (!file || !file->then || file->stays || file->in_place || file->then->placed_at)
        return;
    const struct file_id *id = &change->before->info.identity;
    if (!file->then->path)
        share_node(planner, id, file);
    const char *path = step_links_other_name(planner, change);
    const struct step_change *there =
        path ? step_changes_find(&planner->changes, change->step, path) : NULL;
    if (!path || (there && !(there->before && file_id_equal(&there->before->info.identity, id))))
        return;
    const struct difference *other = compare_find(planner->comparison, path);
    bool other_changes = other && !other->stays;
    if (other_changes && !other->in_place)
        return;
    struct file_stat disk;
    AUTO_FD int pinned = nofollow_pin(path, &disk);
    /* The two names will have one time. restore.c compares their contents. */
    struct file_version shared = file->wanted;
    shared.facts.modified_ns = other_changes ? other->wanted.facts.modified_ns : disk.modified_ns;
    if (other_changes ? other->wanted.facts.mode != shared.facts.mode
                      : !version_has_attributes(&shared, pinned, &disk) ||
                            !version_has_content(&shared, file->then, planner->comparison->journal,
                                                 pinned, &disk))
        return;
    file->wanted = shared;
    file->then->placed_at = path;
}
