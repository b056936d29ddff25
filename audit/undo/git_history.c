#include "audit/undo/git_history.h"

#include "audit/undo/git_files.h"
#include "audit/undo/git_refs.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

struct history_reading {
    struct git_history *history;
    const struct journal_dir *journal;
    struct hash_table cancelled; /* by id */
    struct hash_table described; /* by id */
    struct hash_table saving;    /* id -> its record that has a saved content */
    struct hash_table repacked;  /* by the path of a packed-refs that changed */
    struct hash_table packed;    /* the refs in the saved content below */
    uint64_t packed_number;
};

static void add_move(struct git_history *history, const struct journal_record *record,
                     const char *path, const char *before, const char *after)
{
    if (text_equal(before, after))
        return;
    struct git_moves *moves = hash_table_get(&history->moves, path, strlen(path));
    if (!moves)
        hash_table_put(&history->moves, path, strlen(path), moves = memory_new(sizeof *moves));
    /* Moves that came back to where they began leave nothing to undo. */
    if (!moves->broken && text_equal(moves->first, moves->last)) {
        free(moves->first);
        moves->first = string_copy(before);
    } else if (!text_equal(moves->last, before)) {
        moves->broken = true;
        free(moves->resumed);
        moves->resumed = string_copy(before);
    }
    free(moves->last);
    moves->last = string_copy(after);
    moves->by = record;
}

static void note_undescribed(struct git_history *history, const char *path)
{
    hash_table_put(&history->undescribed, path, strlen(path), history);
}

static void note_packed_undescribed(struct git_history *history, const char *folder, size_t length)
{
    AUTO_FREE char *packed = string_format("%.*s/packed-refs", (int)length, folder);
    note_undescribed(history, packed);
}

/* Returns whether the content is there. */
static bool load_packed(const struct journal_dir *journal, uint64_t number, struct hash_table *refs)
{
    AUTO_BUFFER struct buffer text = { 0 };
    if (number)
        git_read_and_close(journal_dir_open_content(journal, number), &text);
    git_refs_parse_packed(refs, buffer_text(&text));
    return !number || text.length;
}

static const struct hash_table *packed_before(struct history_reading *reading,
                                              const struct journal_record *record, size_t length)
{
    if (record->value != reading->packed_number &&
        !load_packed(reading->journal, record->value, &reading->packed))
        note_packed_undescribed(reading->history, record->path, length);
    reading->packed_number = record->value;
    return &reading->packed;
}

static void read_loose(struct history_reading *reading, const struct journal_record *record,
                       size_t length)
{
    const char *name = record->path + length + 1, *packed = NULL;
    AUTO_FREE char *before = git_refs_parse_loose(record->other);
    AUTO_FREE char *after = git_refs_parse_loose(record->xattrs);
    if (!before || !after)
        packed = hash_table_get(packed_before(reading, record, length), name, strlen(name));
    add_move(reading->history, record, record->path, before ?: packed, after ?: packed);
}

static void read_packed(struct history_reading *reading, const struct journal_record *record,
                        size_t length)
{
    const struct hash_table *before = packed_before(reading, record, length);
    AUTO_GIT_REFS struct git_refs after = { 0 };
    if (!load_packed(reading->journal, strtoull(record->xattrs, NULL, 16), &after.packed))
        note_packed_undescribed(reading->history, record->path, length);
    AUTO_FREE char *names = string_copy(record->other);
    for (char *rest = names; rest;)
        git_refs_set(&after.loose, strsep(&rest, "\n"), string_copy(""));
    const struct hash_table *sides[] = { before, &after.packed };
    for (size_t side = 0; side < COUNT_OF(sides); side++)
        for (struct hash_cursor at = { 0 }; hash_table_next(sides[side], &at);) {
            const char *old = hash_table_get(before, at.key, at.key_size);
            if (hash_table_get(&after.loose, at.key, at.key_size) || (side && old))
                continue;
            AUTO_FREE char *path = string_format("%.*s/%s", (int)length, record->path, at.key);
            add_move(reading->history, record, path, old,
                     hash_table_get(&after.packed, at.key, at.key_size));
        }
    hash_table_put(&reading->repacked, record->path, strlen(record->path), reading);
}

static void read_described(struct history_reading *reading, const struct journal_record *record,
                           bool after_point)
{
    struct git_path place = git_path_of(record->path);
    if (place.part == GIT_PART_INDEX) {
        struct journal_record *saved =
            hash_table_get(&reading->saving, &record->id, sizeof record->id);
        if (saved && text_equal(saved->path, record->path))
            hash_table_put(&reading->history->indexes, record->other, strlen(record->other), saved);
        if (after_point)
            add_move(reading->history, record, record->path, *record->other ? record->other : NULL,
                     *record->xattrs ? record->xattrs : NULL);
    } else if (place.part == GIT_PART_PACKED_REFS && after_point) {
        read_packed(reading, record, place.folder_length);
    } else if (place.part == GIT_PART_REFS && after_point) {
        read_loose(reading, record, place.folder_length);
    }
}

static void read_undescribed(struct history_reading *reading, const struct journal_record *record,
                             const char *path)
{
    struct git_path place = git_path_of(path);
    bool holds_refs = place.part == GIT_PART_REFS || place.part == GIT_PART_PACKED_REFS;
    bool moves = record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE;
    if (S_ISDIR(record->info.mode) && !moves)
        return;
    if (holds_refs && (S_ISDIR(record->info.mode) || place.part == GIT_PART_PACKED_REFS))
        note_packed_undescribed(reading->history, path, place.folder_length);
    else if (holds_refs || place.part == GIT_PART_INDEX)
        note_undescribed(reading->history, path);
}

static void read_change(struct history_reading *reading, const struct journal_record *record)
{
    bool two_names = record->type == RECORD_RENAME || record->type == RECORD_EXCHANGE;
    /* An undo makes an empty file, which is no ref, and then describes what it writes there. */
    bool creates = record->type == RECORD_CREATE && !(record->flags & RECORD_BY_UNDO);
    if (hash_table_get(&reading->described, &record->id, sizeof record->id))
        return;
    if (two_names || creates || record->type == RECORD_MODIFY || record->type == RECORD_DELETE ||
        record->type == RECORD_LINK)
        read_undescribed(reading, record, record->path);
    if (two_names)
        read_undescribed(reading, record, record->other);
}

/* A ref that was written in place and then packed has left no trace of its move. */
static void spread_to_packed(struct history_reading *reading)
{
    for (struct hash_cursor packed = { 0 }; hash_table_next(&reading->repacked, &packed);) {
        AUTO_FREE char *folder = path_parent(packed.key);
        AUTO_FREE char *refs = path_join(folder, "refs");
        bool any = false;
        for (struct hash_cursor at = { 0 }; hash_table_next(&reading->history->undescribed, &at);)
            any |= path_within(at.key, refs);
        if (any)
            note_undescribed(reading->history, packed.key);
    }
}

void git_history_read(struct git_history *history, const struct journal_dir *journal,
                      const struct journal_records *records, struct journal_span span)
{
    struct history_reading reading = { history, .journal = journal };
    for (size_t i = 0; i < records->count; i++) {
        struct journal_record *record = &records->items[i];
        bool saves = (record->type == RECORD_DELETE || record->type == RECORD_MODIFY) &&
                     record->value && text_ends(record->path, "/index");
        struct hash_table *table = record->type == RECORD_CANCEL ? &reading.cancelled
                                   : record->type == RECORD_GIT  ? &reading.described
                                   : saves                       ? &reading.saving
                                                                 : NULL;
        if (table)
            hash_table_put(table, &record->id, sizeof record->id, record);
    }
    for (size_t i = 0; i < records->count; i++) {
        const struct journal_record *record = &records->items[i];
        if (hash_table_get(&reading.cancelled, &record->id, sizeof record->id))
            continue;
        if (record->type == RECORD_GIT)
            read_described(&reading, record, records_in_span(records, i, span));
        else if (records_in_span(records, i, span))
            read_change(&reading, record);
    }
    spread_to_packed(&reading);
    hash_table_release(&reading.cancelled, NULL);
    hash_table_release(&reading.described, NULL);
    hash_table_release(&reading.saving, NULL);
    hash_table_release(&reading.repacked, NULL);
    hash_table_release(&reading.packed, free);
}

static void free_moves(void *value)
{
    struct git_moves *moves = value;
    free(moves->first);
    free(moves->last);
    free(moves->resumed);
    free(moves);
}

void git_history_release(struct git_history *history)
{
    hash_table_release(&history->moves, free_moves);
    hash_table_release(&history->indexes, NULL);
    hash_table_release(&history->undescribed, NULL);
}

bool git_history_is_undescribed(const struct git_history *history, const char *path)
{
    return hash_table_get(&history->undescribed, path, strlen(path));
}
