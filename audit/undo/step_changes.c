#include "audit/undo/step_changes.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct journal_step {
    struct step_change *first;
    struct step_change *last;
    size_t first_record;
};

struct path_move {
    const char *from;
    const char *to;
    bool exchanges;
};

/* The end of an undo that left nothing out. */
struct undo_mark {
    size_t record;
    uint64_t step; /* that it took back; or 0, and it went back to */
    size_t point;
};

static size_t move_count(const struct step_changes *changes)
{
    return changes->moves.length / sizeof(struct path_move);
}

static struct step_version *new_version(struct step_changes *changes,
                                        const struct journal_record *record)
{
    struct step_version *version = arena_new(&changes->memory, sizeof *version);
    const struct file_id *identity = &record->info.identity;
    version->info = record->info;
    version->path = arena_text(&changes->memory, record->path);
    version->next_move = move_count(changes);
    if (identity->inode)
        hash_table_put(&changes->versions, identity, sizeof *identity, version);
    return version;
}

static struct step_version *known_version(const struct step_changes *changes,
                                          const struct journal_record *record)
{
    return hash_table_get(&changes->versions, &record->info.identity, sizeof(struct file_id));
}

/* The version that a record has seen, with all that the record tells about it. */
static struct step_version *see(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *version = known_version(changes, record);
    bool is_edited = version && version->closed && !S_ISDIR(record->info.mode) &&
                     !file_stat_unwritten(&version->info, &record->info);
    if (!version || is_edited) {
        version = new_version(changes, record);
        version->closed = true;
    }
    uint32_t mode = version->closed ? version->info.mode : record->info.mode;
    version->info = record->info;
    version->info.mode = mode;
    if (record->type == RECORD_MODIFY || record->type == RECORD_DELETE) {
        version->closed = true;
        version->saved = record->value ?: version->saved;
    }
    if (record->type == RECORD_DELETE && S_ISLNK(record->info.mode))
        version->link_text = arena_text(&changes->memory, record->other);
    const char *xattrs = record->flags & RECORD_HAS_XATTRS
                             ? arena_copy(&changes->memory, record->xattrs, record->xattrs_size)
                             : NULL;
    for (struct step_version *same = version; xattrs && same && !same->xattrs;
         same = same->previous) {
        same->xattrs = xattrs;
        same->xattrs_size = record->xattrs_size;
    }
    return version;
}

static void make_key(struct buffer *key, uint64_t step, const char *path)
{
    buffer_add(key, &step, sizeof step);
    buffer_add_text(key, path);
}

const struct step_change *step_changes_find(const struct step_changes *changes, uint64_t step,
                                            const char *path)
{
    AUTO_BUFFER struct buffer key = { 0 };
    make_key(&key, step, path);
    return hash_table_get(&changes->changes, key.data, key.length);
}

static struct step_change *add_change(struct step_changes *changes, uint64_t number,
                                      const char *path)
{
    struct journal_step *step = hash_table_get(&changes->steps, &number, sizeof number);
    if (!step) {
        step = arena_new(&changes->memory, sizeof *step);
        step->first_record = changes->records;
        hash_table_put(&changes->steps, &number, sizeof number, step);
    }
    struct step_change *change = arena_new(&changes->memory, sizeof *change);
    AUTO_BUFFER struct buffer key = { 0 };
    make_key(&key, number, path);
    hash_table_put(&changes->changes, key.data, key.length, change);
    change->step = number;
    change->path = arena_text(&changes->memory, path);
    *(step->last ? &step->last->next : &step->first) = change;
    return step->last = change;
}

static bool is_folder(const struct step_version *version)
{
    return version && S_ISDIR(version->info.mode);
}

static bool is_by_step(const struct journal_record *record)
{
    return record->step && !(record->flags & RECORD_BY_UNDO);
}

/* Notes that the record's step replaces `before` with `after` at path. */
static struct step_change *note(struct step_changes *changes, const struct journal_record *record,
                                const char *path, const struct step_version *before,
                                const struct step_version *after)
{
    if (!is_by_step(record) || !*path)
        return NULL;
    struct step_change *change =
        (struct step_change *)step_changes_find(changes, record->step, path);
    if (change) {
        change->mixed |=
            change->after != before && !(is_folder(change->after) && is_folder(before));
    } else {
        change = add_change(changes, record->step, path);
        change->before = before;
        change->had_links = before && !is_folder(before) && record->info.links > 1;
        /* The step may have changed the file by another name already. */
        while (change->before && change->before->step == record->step)
            change->before = change->before->previous;
    }
    change->from = before && after ? change->from : NULL;
    change->after = after;
    change->command = record->command;
    change->agent_state = record->flags & RECORD_AGENT_STATE;
    change->next_move = move_count(changes);
    return change;
}

static void take_modify(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *before = see(changes, record), *after = new_version(changes, record);
    after->previous = before;
    before->next = after;
    after->sets_xattrs = record->flags & RECORD_HAS_XATTRS;
    after->step = is_by_step(record) ? record->step : 0;
    if (record->type == RECORD_ATTRIBUTES) {
        after->saved = before->saved;
        before->same = after;
    }
    const struct step_change *change = note(changes, record, record->path, before, after);
    if (!change || record->info.links < 2 || is_folder(before))
        return;
    /* The file's other names change with it. */
    for (const struct step_change *other = step_changes_of(changes, record->step); other;
         other = other->next)
        if (other->after == before)
            note(changes, record, other->path, before, after);
}

/* The name that a file had before the step, given the change at the name that it is leaving. */
static const char *origin_of(const struct step_change *left, const char *earlier_origin)
{
    return earlier_origin ?: left->before ? left->path : NULL;
}

static void move_change(struct step_changes *changes, const struct journal_record *record,
                        const char *from, const char *to, const struct step_version *moved)
{
    const struct step_change *earlier = step_changes_find(changes, record->step, from);
    const char *origin = earlier ? earlier->from : NULL;
    struct step_change *left = note(changes, record, from, moved, NULL);
    struct step_change *arrived = note(changes, record, to, NULL, moved);
    if (!arrived)
        return;
    arrived->from = origin_of(left, origin);
    arrived->mixed |= left->mixed;
}

/* What the step has changed in a folder goes with it. */
static void move_contents(struct step_changes *changes, const struct journal_record *record)
{
    const struct journal_step *step =
        hash_table_get(&changes->steps, &record->step, sizeof record->step);
    const struct step_change *end = step->last;
    size_t length = strlen(record->other);
    for (const struct step_change *change = step->first; change;
         change = change == end ? NULL : change->next)
        if (change->after && path_within(change->path, record->other) && change->path[length]) {
            AUTO_FREE char *to = string_format("%s%s", record->path, change->path + length);
            move_change(changes, record, change->path, to, change->after);
        }
}

static void take_rename(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *moved = see(changes, record);
    struct path_move move = { arena_text(&changes->memory, record->other),
                              arena_text(&changes->memory, record->path), false };
    buffer_add(&changes->moves, &move, sizeof move);
    moved->path = move.to;
    moved->next_move = move_count(changes);
    move_change(changes, record, record->other, record->path, moved);
    if (is_folder(moved) && is_by_step(record))
        move_contents(changes, record);
}

/* The record before an exchange has seen what is at its path. */
static void take_exchange(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *moved = see(changes, record);
    struct step_version *other =
        hash_table_remove(&changes->creating, &record->id, sizeof record->id);
    struct path_move move = { arena_text(&changes->memory, record->other),
                              arena_text(&changes->memory, record->path), true };
    buffer_add(&changes->moves, &move, sizeof move);
    moved->path = move.to;
    moved->next_move = move_count(changes);
    if (!other)
        return;
    other->path = move.from;
    other->next_move = move_count(changes);
    const struct step_change *earlier[] = { step_changes_find(changes, record->step, record->other),
                                            step_changes_find(changes, record->step,
                                                              record->path) };
    const char *origins[] = { earlier[0] ? earlier[0]->from : NULL,
                              earlier[1] ? earlier[1]->from : NULL };
    struct step_change *there = note(changes, record, record->path, other, moved);
    struct step_change *here = note(changes, record, record->other, moved, other);
    if (there) {
        there->from = origin_of(here, origins[0]);
        here->from = origin_of(there, origins[1]);
    }
}

static void take_seen(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *made =
        hash_table_remove(&changes->creating, &record->id, sizeof record->id);
    if (!made) {
        hash_table_put(&changes->creating, &record->id, sizeof record->id, see(changes, record));
        return;
    }
    made->info = record->info;
    hash_table_put(&changes->versions, &made->info.identity, sizeof made->info.identity, made);
}

static void take_create(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *made = new_version(changes, record);
    if (!is_folder(made))
        hash_table_put(&changes->creating, &record->id, sizeof record->id, made);
    const struct step_change *change = note(changes, record, record->path, NULL, made);
    if (change && is_folder(made) && is_folder(change->before))
        hash_table_put(&changes->remade, record->path, strlen(record->path), made);
}

/* A new folder's record has no inode and no mode. The next record about that folder supplies them.
 * They matter only where it replaces another folder, whose mode may differ. */
static void identify_remade_folder(struct step_changes *changes,
                                   const struct journal_record *record)
{
    if (!changes->remade.count || !S_ISDIR(record->info.mode) || !record->info.identity.inode)
        return;
    bool moves = record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE;
    const char *path = moves ? record->other : record->path;
    struct step_version *made = hash_table_remove(&changes->remade, path, strlen(path));
    if (!made || known_version(changes, record))
        return;
    made->info = record->info;
    hash_table_put(&changes->versions, &made->info.identity, sizeof made->info.identity, made);
}

static void take_end_state(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *version = see(changes, record);
    version->closed = true;
    version->digest = record->value;
    version->saved = strtoull(record->other, NULL, 16) ?: version->saved;
    version->path = arena_text(&changes->memory, record->path);
    version->next_move = move_count(changes);
}

/* The copy may be gone, so the versions that had it get their content from the present one. */
static void take_unchanged(struct step_changes *changes, const struct journal_record *record)
{
    struct step_version *present = known_version(changes, record);
    for (struct step_version *version = present; version; version = version->previous) {
        if (version->saved == record->value)
            version->saved = 0;
        else if (version != present && !file_stat_unwritten(&version->info, &record->info))
            break;
        version->same = version == present ? NULL : present;
    }
}

static void take_record(struct step_changes *changes, const struct journal_record *record)
{
    identify_remade_folder(changes, record);
    struct step_version *known = known_version(changes, record);
    if (record->type == RECORD_DONE && !record->id && (record->step || record->value)) {
        struct undo_mark mark = { changes->records, record->step, record->value - 1 };
        buffer_add(&changes->undos, &mark, sizeof mark);
    }
    if (!known && !is_by_step(record) && record->type != RECORD_RENAME &&
        record->type != RECORD_EXCHANGE)
        return;
    switch (record->type) {
    case RECORD_CREATE:
        return take_create(changes, record);
    case RECORD_SEEN:
        return take_seen(changes, record);
    case RECORD_MODIFY:
    case RECORD_ATTRIBUTES:
        return take_modify(changes, record);
    case RECORD_DELETE:
        note(changes, record, record->path, see(changes, record), NULL);
        if (record->info.links <= 1 || S_ISDIR(record->info.mode))
            hash_table_remove(&changes->versions, &record->info.identity, sizeof(struct file_id));
        return;
    case RECORD_RENAME:
        return take_rename(changes, record);
    case RECORD_EXCHANGE:
        return take_exchange(changes, record);
    case RECORD_LINK:
        known = see(changes, record);
        known->linked_in = is_by_step(record) ? record->step : known->linked_in;
        known->path = arena_text(&changes->memory, record->path);
        known->next_move = move_count(changes);
        return (void)note(changes, record, record->path, NULL, known);
    case RECORD_END_STATE:
        return take_end_state(changes, record);
    case RECORD_OUTSIDE:
        if (known && !known->closed)
            known->edited = true;
        return;
    case RECORD_UNCHANGED:
        return take_unchanged(changes, record);
    default:
        return;
    }
}

/* Returns false, and takes nothing, if they cancel a change that came before them. */
static bool add_records(struct step_changes *changes, const struct journal_records *records)
{
    struct hash_table cancelled = { 0 }, missing = { 0 };
    for (size_t i = records->count; i-- > 0;) {
        struct journal_record *record = &records->items[i];
        if (record->type == RECORD_CANCEL) {
            hash_table_put(&cancelled, &record->id, sizeof record->id, record);
            hash_table_put(&missing, &record->id, sizeof record->id, record);
        } else {
            hash_table_remove(&missing, &record->id, sizeof record->id);
        }
    }
    bool whole = !missing.count || !changes->records;
    for (size_t i = 0; i < records->count && whole; i++, changes->records++)
        if (!hash_table_get(&cancelled, &records->items[i].id, sizeof(uint64_t)))
            take_record(changes, &records->items[i]);
    hash_table_release(&cancelled, NULL);
    hash_table_release(&missing, NULL);
    return whole;
}

void step_changes_add(struct step_changes *changes, const struct journal_records *records)
{
    add_records(changes, records);
}

int step_changes_follow(struct step_changes *changes, const struct journal_dir *journal,
                        struct error *error)
{
    for (;; step_changes_release(changes)) {
        AUTO_RECORDS struct journal_records records = { 0 };
        int result = journal_dir_read(journal, changes->offset, &records, error);
        if (result < 0)
            return result;
        if (!add_records(changes, &records))
            continue;
        /* Parsing has put a NUL at the end of each line that is whole. */
        const char *text = buffer_text(&records.text);
        const char *end = memrchr(text, 0, records.text.length);
        changes->offset += end ? end + 1 - text : 0;
        return 0;
    }
}

void step_changes_release(struct step_changes *changes)
{
    hash_table_release(&changes->steps, NULL);
    hash_table_release(&changes->changes, NULL);
    hash_table_release(&changes->versions, NULL);
    hash_table_release(&changes->creating, NULL);
    hash_table_release(&changes->remade, NULL);
    buffer_release(&changes->moves);
    buffer_release(&changes->undos);
    arena_release(&changes->memory);
    *changes = (struct step_changes){ 0 };
}

const struct step_change *step_changes_of(const struct step_changes *changes, uint64_t step)
{
    const struct journal_step *found = hash_table_get(&changes->steps, &step, sizeof step);
    return found ? found->first : NULL;
}

const struct step_change *step_changes_origin(const struct step_changes *changes,
                                              const struct step_change *change)
{
    if (change->before || !change->after || !change->from)
        return NULL;
    const struct step_change *origin = step_changes_find(changes, change->step, change->from);
    bool same_type = !((origin->before->info.mode ^ change->after->info.mode) & S_IFMT);
    return !origin->after && same_type ? origin : NULL;
}

bool step_changes_undone(const struct step_changes *changes, uint64_t step)
{
    const struct journal_step *found = hash_table_get(&changes->steps, &step, sizeof step);
    const struct undo_mark *marks = (const struct undo_mark *)changes->undos.data;
    size_t end = SIZE_MAX;
    for (size_t i = changes->undos.length / sizeof *marks; found && i-- > 0;) {
        if (marks[i].record >= end || marks[i].record < found->first_record)
            continue;
        if (marks[i].step ? marks[i].step == step : marks[i].point <= found->first_record)
            return true;
        end = marks[i].step ? end : marks[i].point;
    }
    return false;
}

char *step_changes_locate(const struct step_changes *changes, const char *start, size_t next_move)
{
    const struct path_move *moves = (const struct path_move *)changes->moves.data;
    char *path = string_copy(start);
    for (size_t i = next_move; i < move_count(changes); i++) {
        bool comes_back = moves[i].exchanges && path_within(path, moves[i].to);
        const char *from = comes_back ? moves[i].to : moves[i].from;
        AUTO_FREE char *old = path_within(path, from) ? path : NULL;
        if (old)
            path =
                string_format("%s%s", comes_back ? moves[i].from : moves[i].to, old + strlen(from));
    }
    return path;
}
