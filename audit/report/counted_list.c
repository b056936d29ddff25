#include "audit/report/counted_list.h"

#include "audit/store/hash_chain.h"
#include "share/base/memory.h"

#include <stdarg.h>
#include <string.h>

enum { MAX_OPEN = 256 };

/* An item that is in memory. */
struct cached_item {
    int64_t id;
    bool stored;
    struct json_object *item;
};

struct spill {
    struct audit store;
    int64_t list_count;
    struct hash_table open; /* by the SHA-256 of their list and key */
};

struct spill *spill_open(void)
{
    struct spill *spill = memory_new(sizeof *spill);
    struct audit *store = &spill->store;
    store->path = string_copy("");
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int code = sqlite3_open_v2(store->path, &store->db, flags, NULL);
    if (code != SQLITE_OK)
        db_sqlite_error(store, code);
    db_script(store, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -512; BEGIN;"
                     "CREATE TABLE item(id INTEGER PRIMARY KEY, json);"
                     "CREATE TABLE name(hash PRIMARY KEY, id) WITHOUT ROWID");
    return spill;
}

int spill_check(struct spill *spill, struct error *error)
{
    int code = spill->store.code;
    if (!code)
        return 0;
    return error_errno(
        error, code,
        "cannot keep the report in a temporary file; set TMPDIR to a folder with room");
}

static void free_open(void *open)
{
    json_release(&((struct cached_item *)open)->item);
    free(open);
}

void spill_close(struct spill *spill)
{
    hash_table_release(&spill->open, free_open);
    db_close(&spill->store);
    free(spill->store.path);
    free(spill);
}

static void store_item(struct spill *spill, int64_t id, struct json_object *item)
{
    db_run(&spill->store, "REPLACE INTO item VALUES(?, ?)", "is", id, extra_text(item));
}

static struct json_object *load_item(struct spill *spill, int64_t id)
{
    sqlite3_stmt *row = db_query(&spill->store, "SELECT json FROM item WHERE id = ?", "i", id);
    struct audit_entry entry = { .extra = db_step(&spill->store, row) ? db_text(row, 0) : NULL };
    struct json_object *item = entry_extra(&entry);
    sqlite3_reset(row);
    if (!item)
        db_sqlite_error(&spill->store, SQLITE_IOERR);
    return item;
}

static void store_open(struct spill *spill)
{
    for (struct hash_cursor at = { 0 }; hash_table_next(&spill->open, &at);) {
        const struct cached_item *open = at.value;
        store_item(spill, open->id, open->item);
        if (!open->stored)
            db_run(&spill->store, "INSERT INTO name VALUES(?, ?)", "hi", at.key, open->id);
    }
    hash_table_release(&spill->open, free_open);
}

struct tally counted_list_new(struct spill *spill)
{
    return (struct tally){ .spill = spill, .id = ++spill->list_count * MAX_TALLIED };
}

static struct json_object *open_item(struct tally *list, const struct buffer *key, bool makes)
{
    struct spill *spill = list->spill;
    unsigned char hash[HASH_SIZE];
    hash_digest(key->data, key->length, hash);
    const struct cached_item *known = hash_table_get(&spill->open, hash, sizeof hash);
    if (known)
        return known->item;
    struct cached_item open = {
        .id = db_number(&spill->store, "SELECT id FROM name WHERE hash = ?", "h", hash),
    };
    open.stored = open.id;
    if (open.stored)
        open.item = load_item(spill, open.id);
    else if (makes && list->count == MAX_TALLIED)
        list->omitted++;
    else if (makes)
        open = (struct cached_item){ .id = list->id + (int64_t)list->count++,
                                     .item = json_object_new_object() };
    if (!open.item)
        return NULL;
    if (spill->open.count == MAX_OPEN)
        store_open(spill);
    hash_table_put(&spill->open, hash, sizeof hash, memory_copy(&open, sizeof open));
    return open.item;
}

struct json_object *counted_list_item(struct tally *list, ...)
{
    AUTO_BUFFER struct buffer key = { 0 };
    buffer_add(&key, &list->id, sizeof list->id);
    va_list texts;
    va_start(texts, list);
    for (const char *text; (text = va_arg(texts, const char *));)
        buffer_add(&key, text, strlen(text) + 1);
    va_end(texts);
    return open_item(list, &key, true);
}

struct json_object *counted_list_find(struct tally *list, const char *text)
{
    AUTO_BUFFER struct buffer key = { 0 };
    buffer_add(&key, &list->id, sizeof list->id);
    buffer_add(&key, text, strlen(text) + 1);
    return open_item(list, &key, false);
}

void counted_list_append(struct tally *list, struct json_object *item)
{
    if (list->count == MAX_TALLIED)
        list->omitted++;
    else
        store_item(list->spill, list->id + (int64_t)list->count++, item);
}

struct json_object *tally_get(const struct tally *list, size_t index)
{
    store_open(list->spill);
    return index < list->count ? load_item(list->spill, list->id + (int64_t)index) : NULL;
}

bool counted_list_next(const struct tally *list, size_t *index, struct json_object **item)
{
    json_release(item);
    *item = tally_get(list, (*index)++);
    return *item;
}
