#include "audit/write/saved_rules.h"

#include "audit/store/append.h"
#include "audit/store/audit_run.h"
#include "audit/store/redact_env.h"
#include "policies/parse/tokens.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <inttypes.h>

static const char *const lifetimes[] = { [FOR_ONCE] = "once",
                                         [FOR_RUN] = "run",
                                         [FOR_PROJECT] = "project",
                                         [FOR_ALWAYS] = "always",
                                         [FOR_DURATION] = "timed" };

static const char *no_variable(const char *name, const void *data)
{
    return NULL;
}

/* Splits off the next word as it is written. The caller frees it. */
static char *next_written(const char **line)
{
    for (size_t length = 1;; length++) {
        if ((*line)[length] && !strchr(" \t", (*line)[length]))
            continue;
        AUTO_FREE char *word = memory_copy(*line, length);
        AUTO_TOKENS struct tokens tokens = { 0 };
        struct error unfinished;
        if (!(*line)[length] || tokens_split(word, NULL, &tokens, &unfinished) == 0) {
            *line += length;
            return TAKE(word);
        }
    }
}

/* A hash can stand for one text only, so the word must have no wildcard or variable. */
static bool is_literal(const char *written, const char *text)
{
    AUTO_TOKENS struct tokens tokens = { 0 };
    struct error ignored;
    return tokens_split(written, &(struct variables){ no_variable, NULL }, &tokens, &ignored) ==
               0 &&
           tokens.count == 1 && !glob_is_wild(tokens.items[0].glob) &&
           text_equal(tokens.items[0].text, text);
}

/* Writes the line as it may be stored: each secret is replaced by a salted hash, and the rest
 * stays as written. */
static int hash_secrets_in_line(struct audit *audit, const char *line, const unsigned char *salt,
                                struct buffer *out, struct error *error)
{
    AUTO_TOKENS struct tokens tokens = { 0 };
    int result = tokens_split(line, NULL, &tokens, error);
    if (result < 0)
        return result;
    AUTO_STRINGS struct string_list words = { 0 };
    AUTO_STRINGS struct string_list clean = { 0 };
    for (size_t i = 0; i < tokens.count; i++)
        string_list_add(&words, tokens.items[i].text);
    bool secret = redact_env_words(&audit->secrets, &words, &clean);
    int kind =
        words.count > 2 && verdict_parse(words.items[0]) >= 0 ? kind_parse(words.items[1]) : -1;
    /* A path or host is no secret, whatever it looks like. The words after --by may be. */
    size_t exempt = kind == KIND_READ || kind == KIND_WRITE || kind == KIND_CONNECT ? 3 : 0;
    AUTO_FREE char *comment = redact_env_text(&audit->secrets, line + tokens.end);
    AUTO_FREE char *body = memory_copy(line + tokens.start, tokens.end - tokens.start);
    const char *at = body;
    for (size_t i = 0; i < words.count && *at && secret; i++) {
        AUTO_FREE char *written = next_written(&at);
        AUTO_FREE char *sealed = redact_hash_add(words.items[i], clean.items[i], salt);
        if (i < exempt || text_equal(words.items[i], clean.items[i]))
            buffer_add_text(out, written);
        else if (kind >= 0 && is_literal(written, words.items[i]))
            token_quote(out, sealed);
        else
            return error_message(error, EINVAL,
                                 "%s looks like a secret, which is never saved; put the line in a "
                                 "policy file",
                                 clean.items[i]);
        size_t blanks = strspn(at, " \t");
        buffer_add(out, at, blanks);
        at += blanks;
    }
    buffer_add_format(out, "%s%s", at, comment);
    return 0;
}

static int read_salt(struct audit *audit, unsigned char *salt, struct error *error)
{
    sqlite3_stmt *row = db_query(audit, "SELECT salt FROM ledger", "");
    if (db_step(audit, row) && sqlite3_column_bytes(row, 0) == REDACT_SALT_SIZE)
        memcpy(salt, sqlite3_column_blob(row, 0), REDACT_SALT_SIZE);
    else
        db_sqlite_error(audit, SQLITE_CORRUPT);
    return db_end(audit, error);
}

static void record_change(struct append *append, const char *op, const struct saved_rule *rule,
                          const char *reason)
{
    AUTO_JSON struct json_object *extra = NULL;
    extra_set_text(&extra, "op", op);
    extra_set_int(&extra, "rule_id", rule->id);
    extra_set_text(&extra, "project", rule->project);
    extra_set_text(&extra, "lifetime", rule->lifetime ? lifetimes[rule->lifetime] : NULL);
    extra_set_int(&extra, "expires_ms", rule->expires_ms);
    extra_set_text(&extra, "origin", rule->origin);
    extra_set_text(&extra, "who", rule->who);
    extra_set_text(&extra, "reason", reason);
    AUTO_FREE char *line = redact_policy(rule->line);
    /* Queries assume that a run's entries lie between its start and its end. */
    int64_t run = db_number(append->audit, "SELECT id FROM run WHERE id = ? AND end_id IS NULL",
                            "i", rule->run);
    append_ledger(append, (struct audit_entry){ .flags = ENTRY_RULE, .run = run, .target = line },
                  extra);
}

static int end_change(struct append *append, struct error *error)
{
    int result = append_end(append, error);
    return result < 0 ? result : db_sync(append->audit, error);
}

int saved_add(struct audit *audit, struct saved_rule *rule, struct error *error)
{
    unsigned char salt[REDACT_SALT_SIZE] = { 0 };
    AUTO_BUFFER struct buffer line = { 0 };
    int result = read_salt(audit, salt, error);
    if (result < 0 || (result = hash_secrets_in_line(audit, rule->line, salt, &line, error)) < 0)
        return result;
    struct saved_rule stored = *rule;
    stored.line = buffer_text(&line);
    stored.project = rule->lifetime == FOR_ALWAYS ? NULL : rule->project;
    stored.expires_ms = rule->lifetime == FOR_DURATION ? rule->expires_ms : 0;
    const char *lifetime = lifetimes[rule->lifetime];

    struct append append;
    append_begin(&append, audit);
    int64_t same =
        db_number(audit,
                  "SELECT id FROM saved WHERE removed_ms IS NULL AND line = ? AND"
                  " lifetime = ? AND project IS ? AND expires_ms >= ? AND"
                  " (lifetime <> 'run' OR run = ?)",
                  "sssii", stored.line, lifetime, stored.project, stored.expires_ms, rule->run);
    if (!same) {
        AUTO_FREE char *reason =
            rule->reason ? redact_env_text(&audit->secrets, rule->reason) : NULL;
        db_run(audit, "INSERT INTO saved VALUES(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
               "sssiisssi", stored.line, lifetime, stored.project, rule->run, stored.expires_ms,
               rule->origin, reason, rule->who,
               rule->created_ms ? rule->created_ms : clock_wall_ms());
        stored.id = sqlite3_last_insert_rowid(audit->db);
        record_change(&append, "add", &stored, reason);
    }
    result = end_change(&append, error);
    if (result < 0)
        return result;
    rule->id = same ? same : stored.id;
    return same != 0;
}

int saved_remove(struct audit *audit, int64_t id, const char *who, struct error *error)
{
    struct append append;
    append_begin(&append, audit);
    sqlite3_stmt *row = db_query(
        audit, "SELECT line, project FROM saved WHERE id = ? AND removed_ms IS NULL", "i", id);
    if (db_step(audit, row)) {
        AUTO_FREE char *line = string_format("%s", db_text(row, 0) ? db_text(row, 0) : "");
        AUTO_FREE char *project = string_copy(db_text(row, 1));
        struct saved_rule rule = { .id = id, .line = line, .project = project, .who = who };
        db_run(audit, "UPDATE saved SET removed_ms = ? WHERE id = ?", "ii", clock_wall_ms(), id);
        record_change(&append, "remove", &rule, NULL);
    } else {
        db_error(audit, ENOENT,
                 "there is no saved rule %" PRId64 "; 'gatehouse rules list' shows them", id);
    }
    return end_change(&append, error);
}

static const char *keep(struct string_list *texts, const char *text)
{
    if (!text)
        return NULL;
    string_list_add(texts, text);
    return texts->items[texts->count - 1];
}

static struct saved_rule read_rule(sqlite3_stmt *row, struct string_list *texts)
{
    struct saved_rule rule = {
        .id = sqlite3_column_int64(row, 0),
        .line = keep(texts, db_text(row, 1)),
        .project = keep(texts, db_text(row, 3)),
        .run = sqlite3_column_int64(row, 4),
        .expires_ms = sqlite3_column_int64(row, 5),
        .origin = keep(texts, db_text(row, 6)),
        .reason = keep(texts, db_text(row, 7)),
        .who = keep(texts, db_text(row, 8)),
        .created_ms = sqlite3_column_int64(row, 9),
    };
    for (size_t i = 0; i < COUNT_OF(lifetimes); i++)
        if (text_equal(db_text(row, 2), lifetimes[i]))
            rule.lifetime = (enum lifetime)i;
    return rule;
}

int saved_each(struct audit *audit, const char *project, int64_t run,
               int (*visit)(const struct saved_rule *rule, void *data), void *data,
               struct error *error)
{
    AUTO_STRINGS struct string_list texts = { 0 };
    AUTO_BUFFER struct buffer rules = { 0 };
    sqlite3_stmt *row =
        db_query(audit,
                 "SELECT id, line, lifetime, project, run, expires_ms, origin, reason, who,"
                 " created_ms FROM saved WHERE removed_ms IS NULL AND"
                 " (?1 IS NULL OR project IS NULL OR project = ?1) AND"
                 " (lifetime <> 'timed' OR expires_ms > ?2) AND"
                 " (lifetime <> 'run' OR run = ?3 OR ?3 < 0) ORDER BY id",
                 "sii", project, clock_wall_ms(), run);
    while (db_step(audit, row)) {
        struct saved_rule rule = read_rule(row, &texts);
        if (!rule.line || rule.lifetime == FOR_ONCE)
            db_sqlite_error(audit, SQLITE_CORRUPT);
        else if (rule.lifetime != FOR_RUN || run >= 0 || audit_run_is_live(audit, rule.run))
            buffer_add(&rules, &rule, sizeof rule);
    }
    int result = db_end(audit, error);
    for (size_t at = 0; result == 0 && at < rules.length; at += sizeof(struct saved_rule))
        result = visit((const struct saved_rule *)(rules.data + at), data);
    return result;
}

int saved_trust(struct audit *audit, const char *project, const char *content, const char *who,
                struct error *error)
{
    struct append append;
    append_begin(&append, audit);
    AUTO_JSON struct json_object *extra = NULL;
    extra_set_text(&extra, "op", content ? "trust" : "distrust");
    extra_set_text(&extra, "project", project);
    extra_set_text(&extra, "who", who);
    if (content) {
        struct hash_label digest = hash_label(content, strlen(content));
        AUTO_FREE char *lines = redact_policy(content);
        extra_set_text(&extra, "lines", lines);
        db_run(audit, "REPLACE INTO trust VALUES(?, ?)", "ss", project, digest.text);
    } else {
        db_run(audit, "DELETE FROM trust WHERE project = ?", "s", project);
    }
    append_ledger(&append, (struct audit_entry){ .flags = ENTRY_RULE, .target = project }, extra);
    return end_change(&append, error);
}

int saved_is_trusted(struct audit *audit, const char *project, const char *content, bool *trusted,
                     struct error *error)
{
    struct hash_label digest = hash_label(content, strlen(content));
    *trusted = db_number(audit, "SELECT 1 FROM trust WHERE project = ? AND digest = ?", "ss",
                         project, digest.text);
    return db_end(audit, error);
}
