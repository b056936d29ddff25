#include "audit/store/append.h"

#include "audit/store/blocks.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/units.h"

#include <string.h>

struct rule_text {
    int64_t id;
    char *line; /* redacted */
    int64_t hits;
    int64_t last_ms;
    struct rule_text *next;
};

void append_begin(struct append *append, struct audit *audit)
{
    *append = (struct append){ .audit = audit };
    db_begin_write(audit);
    append->next_id = db_number(audit, "SELECT max(id) FROM entry", "") + 1;
    append->first_block = append->next_id >> BLOCK_SHIFT;
}

static struct rule_text *load_rule(struct audit *audit, const struct audit_entry *entry)
{
    struct rule_text *rule = memory_new(sizeof *rule);
    rule->line = redact_policy(entry->rule);
    rule->id =
        db_number(audit, "SELECT id FROM rule_text WHERE line = ? AND origin = ? AND saved = ?",
                  "ssi", rule->line, entry->rule_origin, entry->rule_id);
    if (!rule->id) {
        db_run(audit, "INSERT INTO rule_text VALUES(NULL, ?, ?, ?, 0, 0)", "ssi", rule->line,
               entry->rule_origin, entry->rule_id);
        rule->id = sqlite3_last_insert_rowid(audit->db);
    }
    return rule;
}

/* Counts the hit, replaces entry->rule with its redacted form, and returns its id in rule_text. */
static int64_t use_rule(struct append *append, struct audit_entry *entry)
{
    struct buffer *key = &append->key;
    buffer_resize(key, 0);
    buffer_add(key, &entry->rule_id, sizeof entry->rule_id);
    buffer_add(key, entry->rule, strlen(entry->rule) + 1);
    buffer_add_text(key, entry->rule_origin);
    struct rule_text *rule = hash_table_get(&append->rules, key->data, key->length);
    if (!rule) {
        rule = load_rule(append->audit, entry);
        hash_table_put(&append->rules, key->data, key->length, rule);
        rule->next = append->rule_list;
        append->rule_list = rule;
    }
    rule->hits += entry->count;
    rule->last_ms = entry->time_ms;
    entry->rule = rule->line;
    return rule->id;
}

/* OR FAIL, since a failure ends the whole transaction and no statement needs a journal. */
#define INSERT "INSERT OR FAIL INTO entry VALUES"
#define ROW "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
#define TWICE(rows) rows "," rows

static void insert_waiting(struct append *append)
{
    _Static_assert(APPEND_ROWS == 1 << 5, "as many as the statement has");
    bool together = append->waiting_count == APPEND_ROWS;
    const char *sql = together ? INSERT TWICE(TWICE(TWICE(TWICE(TWICE(ROW))))) : INSERT ROW;
    sqlite3_stmt *insert = append->waiting_count ? db_query(append->audit, sql, "") : NULL;
    int column = 1;
    for (size_t row = 0; insert && row < append->waiting_count; row++) {
        const struct audit_entry *entry = &append->waiting[row];
        const int64_t numbers[] = { entry->id,    entry->flags,
                                    entry->run,   entry->time_ms,
                                    entry->seq,   entry->pid,
                                    entry->ref,   append->waiting_rules[row],
                                    entry->count, entry->link };
        const char *texts[] = { entry->result, entry->target, entry->extra };
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            sqlite3_bind_int64(insert, column++, numbers[i]);
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            sqlite3_bind_text(insert, column++, texts[i], -1, SQLITE_STATIC);
        sqlite3_bind_int64(insert, column++, entry->step);
        if (together && row + 1 < APPEND_ROWS)
            continue;
        db_step(append->audit, insert);
        sqlite3_reset(insert);
        column = 1;
    }
    append->waiting_count = 0;
}

void append_entry(struct append *append, struct hash_chain *chain, struct audit_entry *entry)
{
    if (append->audit->code)
        return;
    int64_t rule = entry->rule ? use_rule(append, entry) : 0;
    entry->id = append->next_id++;
    entry->seq = chain->seq + 1;
    entry->link = chain_extend(chain, entry);
    append->waiting[append->waiting_count] = *entry;
    append->waiting_rules[append->waiting_count++] = rule;
    if (append->waiting_count == APPEND_ROWS)
        insert_waiting(append);
}

void append_repeat(struct append *append, struct audit_entry *entry)
{
    if (entry->rule)
        use_rule(append, entry);
    db_run(append->audit,
           "INSERT OR FAIL INTO repeat VALUES(?1, ?2, ?3, ?4) ON CONFLICT(run, seq)"
           " DO UPDATE SET count = count + ?3, last_ms = max(last_ms, ?4)",
           "iiii", entry->run, entry->ref, entry->count, entry->time_ms);
}

int64_t append_ledger(struct append *append, struct audit_entry entry, struct json_object *extra)
{
    struct audit *audit = append->audit;
    struct hash_chain ledger = { 0 };
    sqlite3_stmt *row = db_query(audit, "SELECT seq, head FROM ledger", "");
    if (db_step(audit, row))
        chain_read(row, 0, &ledger);
    else
        db_sqlite_error(audit, SQLITE_CORRUPT);
    sqlite3_reset(row);
    entry.flags |= ENTRY_NOTABLE;
    entry.time_ms = entry.time_ms ? entry.time_ms : clock_wall_ms();
    entry.count = 1;
    entry.extra = extra_text(extra);
    append_entry(append, &ledger, &entry);
    insert_waiting(append);
    db_run(audit, "UPDATE ledger SET seq = ?, head = ?", "ih", ledger.seq, ledger.head);
    return entry.id;
}

static void free_rule(void *rule)
{
    free(((struct rule_text *)rule)->line);
    free(rule);
}

int append_end(struct append *append, struct error *error)
{
    insert_waiting(append);
    /* Rules that differ only in a secret share a row, so the order of the updates matters. */
    for (const struct rule_text *rule = append->rule_list; rule; rule = rule->next) {
        db_run(append->audit, "UPDATE rule_text SET hits = hits + ?, last_ms = ? WHERE id = ?",
               "iii", rule->hits, rule->last_ms, rule->id);
    }
    for (int64_t block = append->first_block; block < append->next_id >> BLOCK_SHIFT; block++)
        blocks_add(append->audit, block);
    hash_table_release(&append->rules, free_rule);
    buffer_release(&append->key);
    return db_end(append->audit, error);
}
