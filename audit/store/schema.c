#include "audit/store/schema.h"

#include "audit/store/blocks.h"
#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "share/base/version.h"

#include <inttypes.h>

enum { APPLICATION_ID = 0x47617465 }; /* "Gate" */

/* The numbers compared with the column `facts` are the flags of entry.h. */
static const char version_1[] =
    "CREATE TABLE migration(version INTEGER PRIMARY KEY, time_ms, release);"

    /* All of the history, append-only. hash_chain.h explains `link`. */
    "CREATE TABLE entry(id INTEGER PRIMARY KEY, facts, run, time_ms, seq, pid, ref, rule, count,"
    " link, result, target, extra);"
    "CREATE INDEX entry_notable ON entry(id, facts) WHERE facts & 2097152;"
    "CREATE INDEX entry_detail ON entry(run, ref, facts) WHERE facts = 4096 OR facts = 8192;"
    "CREATE TABLE block(id INTEGER PRIMARY KEY, first_ms, last_ms, facts, runs, grams);"
    "CREATE TABLE rule_text(id INTEGER PRIMARY KEY, line, origin, saved, hits, last_ms,"
    " UNIQUE(line, origin, saved));"
    "CREATE TABLE policy(digest TEXT PRIMARY KEY, text);"

    /* The length and head of each chain. A run's details are in its start and end entries.
     * late_id is the last note that was added from outside its supervisor. */
    "CREATE TABLE run(id INTEGER PRIMARY KEY AUTOINCREMENT, start_id, end_id, seq, head, pruned,"
    " late_id);"
    "CREATE INDEX run_open ON run(id) WHERE end_id IS NULL;"
    "CREATE TABLE ledger(seq, head, base_seq, base_head, last_request, salt);"
    "INSERT INTO ledger VALUES(0, zeroblob(32), 0, zeroblob(32), 0, randomblob(8));"

    "CREATE TABLE saved(id INTEGER PRIMARY KEY AUTOINCREMENT, line, lifetime, project, run,"
    " expires_ms, origin, reason, who, created_ms, removed_ms);"
    "CREATE TABLE trust(project TEXT PRIMARY KEY, digest) WITHOUT ROWID;";

/* What most reads have, and what most other file access, commands and outcomes add to that. */
#define COMMON_FLAGS                                                                               \
    (ENTRY_KIND(KIND_READ) | ENTRY_OP(OP_READ) | ENTRY_ALLOW | ENTRY_BY(BY_RULE) |                 \
     ENTRY_DIRECTORY | ENTRY_SCRATCH | ENTRY_ARRIVING | ENTRY_WRITABLE | ENTRY_TAINTED |           \
     ENTRY_REDACTED)
#define FREQUENT_FLAGS                                                                             \
    (ENTRY_KIND(KIND_WRITE) | (ENTRY_OP(OP_EXEC) - ENTRY_OP(0)) | ENTRY_BY(BY_DEFAULT) |           \
     ENTRY_NOTABLE | ENTRY_COMMAND | ENTRY_OUTCOME)

_Static_assert(SCHEMA_UNCOMMON_FLAGS == ~COMMON_FLAGS &&
                   SCHEMA_RARE_FLAGS == ~(COMMON_FLAGS | FREQUENT_FLAGS),
               "the conditions in schema.h are a stored format");

/* Format 2 added only indexes that format 3 drops, so there is no need to make them. */
static const char version_2[] = "";

static const char version_3[] =
    "DROP INDEX entry_notable; DROP TABLE block; DROP TABLE IF EXISTS shelf;"
    "DROP INDEX IF EXISTS entry_held; DROP INDEX IF EXISTS entry_outward;"
    "DROP INDEX IF EXISTS entry_long; DROP INDEX IF EXISTS entry_command;"
    "DROP INDEX IF EXISTS entry_outcome;"

    "CREATE INDEX entry_uncommon ON entry(id, facts) WHERE " SCHEMA_UNCOMMON ";"
    "CREATE INDEX entry_rare ON entry(id, facts) WHERE " SCHEMA_RARE ";"

    /* blocks.h explains these three. */
    "CREATE TABLE block(id, run, first_ms, last_ms, first_seq, last_seq, PRIMARY KEY(id, run))"
    " WITHOUT ROWID;"
    "CREATE VIRTUAL TABLE block_text USING fts5(text, content = '', " SCHEMA_TEXT_OPTIONS ");"
    "CREATE VIRTUAL TABLE block_trigram USING fts5vocab(block_text, instance);"

    /* How often a routine read, named by its seq, happened again, and when it last did. */
    "CREATE TABLE repeat(run, seq, count, last_ms, PRIMARY KEY(run, seq)) WITHOUT ROWID;"

    /* The number of the run's last batch; see batch.h. */
    "ALTER TABLE run ADD COLUMN batches DEFAULT 0;"

    "ALTER TABLE entry ADD COLUMN step DEFAULT 0;"
    "CREATE INDEX entry_in_step ON entry(run, step) WHERE step;"
    "CREATE INDEX entry_prompt_or_step ON entry(run, facts, ref) WHERE " SCHEMA_PROMPT_OR_STEP ";";

/* Append only: a released step never changes what it leaves behind. */
static const struct {
    const char *script;
    void (*fill)(struct audit *audit);
} migrations[SCHEMA_VERSION] = { { version_1, NULL },
                                 { version_2, NULL },
                                 { version_3, blocks_add_all } };

#define TIME(ms) "strftime('%Y-%m-%dT%H:%M:%fZ', " ms " / 1e3, 'unixepoch')"
#define FIELD(row, name) "json_extract(" row ".extra, '$." name "')"
#define COLUMN(row, name) FIELD(row, name) " AS " name ","

/* Whether the row is the run's prompt (bit 51), turn's end (52), step (53) or step's end (54). */
#define IS_KIND(row, bit) " " row "." SCHEMA_PROMPT_OR_STEP " AND " row ".facts = 1 << " #bit " "
#define OF_STEP                                                                                    \
    " FROM entry INDEXED BY entry_in_step WHERE step AND run = s.run AND step = s.ref AND "

/* Recreated after every migration. Columns may only be added. A change here needs a new
 * migration above, even an empty one. */
/* clang-format off */
static const char views[] =
    "DROP VIEW IF EXISTS runs; CREATE VIEW runs AS SELECT r.id,"
    COLUMN("s", "name") "s.target AS command,"
    COLUMN("s", "workspace") COLUMN("s", "project") COLUMN("s", "cwd") COLUMN("s", "home")
    COLUMN("s", "isolation") COLUMN("s", "reads") COLUMN("s", "on_ask") COLUMN("s", "who") "s.pid,"
    TIME("s.time_ms") " AS started," TIME("e.time_ms") " AS ended,"
    "s.time_ms AS started_ms, e.time_ms AS ended_ms,"
    "coalesce(" FIELD("e", "state") ", 'running') AS state," COLUMN("e", "status")
    "(SELECT text FROM policy WHERE digest = " FIELD("s", "policy") ") AS policy"
    " FROM run r JOIN entry s ON s.id = r.start_id LEFT JOIN entry e ON e.id = r.end_id"
    " WHERE NOT r.pruned;"

    "DROP VIEW IF EXISTS commands; CREATE VIEW commands AS SELECT c.run, c.ref AS serial,"
    COLUMN("c", "parent") "c.pid," TIME("c.time_ms") " AS time, c.time_ms,"
    COLUMN("c", "program") COLUMN("c", "cwd") "c.target AS command, c.step"
    " FROM entry c WHERE c.facts = 4096;"

    "DROP VIEW IF EXISTS events; CREATE VIEW events AS SELECT e.id,"
    TIME("e.time_ms") " AS time, e.time_ms, nullif(e.run, 0) AS run, nullif(e.pid, 0) AS pid,"
    "nullif(e.ref, 0) AS serial,"
    "(SELECT target FROM entry WHERE run = e.run AND ref = e.ref AND facts = 4096) AS command,"
    "CASE e.facts & 4095 WHEN 1 THEN 'read' WHEN 2 THEN 'write' WHEN 4 THEN 'exec'"
    " WHEN 8 THEN 'connect' WHEN 16 THEN 'http' WHEN 256 THEN 'note' WHEN 512 THEN 'rule'"
    " WHEN 1024 THEN 'run' WHEN 2048 THEN 'prune' END AS kind,"
    "CASE e.facts >> 30 & 1048575 WHEN 1 THEN 'read' WHEN 2 THEN 'list' WHEN 4 THEN 'create'"
    " WHEN 8 THEN 'modify' WHEN 16 THEN 'delete' WHEN 32 THEN 'rename' WHEN 64 THEN 'link'"
    " WHEN 128 THEN 'symlink' WHEN 256 THEN 'mkdir' WHEN 512 THEN 'chmod' WHEN 1024 THEN 'chown'"
    " WHEN 2048 THEN 'times' WHEN 4096 THEN 'xattr' WHEN 8192 THEN 'exec'"
    " WHEN 16384 THEN 'outside' WHEN 32768 THEN 'connect' WHEN 65536 THEN 'request'"
    " WHEN 131072 THEN 'browse' ELSE " FIELD("e", "op") " END AS op, e.target,"
    "CASE e.facts >> 14 & 3 WHEN 1 THEN 'deny' WHEN 2 THEN 'allow' END AS verdict,"
    "CASE e.facts >> 16 & 31 WHEN 1 THEN 'rule' WHEN 2 THEN 'default' WHEN 4 THEN 'person'"
    " WHEN 8 THEN 'timeout' WHEN 16 THEN 'unattended'"
    " ELSE CASE WHEN e.facts >> 50 & 1 THEN 'withdrawn' END END AS \"by\","
    "t.line AS rule, t.origin AS rule_origin,"
    "coalesce(nullif(t.saved, 0), " FIELD("e", "rule_id") ") AS rule_id,"
    "coalesce(e.result, o.result) AS result, e.count + coalesce(r.count, 0) AS count,"
    "e.facts >> 22 & 1 AS sensitive, e.facts >> 23 & 1 AS secret, e.facts >> 25 & 1 AS scratch,"
    "e.facts >> 26 & 1 AS arriving, e.facts >> 28 & 1 AS tainted,"
    COLUMN("e", "other") COLUMN("e", "argv") COLUMN("e", "program") COLUMN("e", "cwd")
    COLUMN("e", "started") COLUMN("e", "request") COLUMN("e", "who") COLUMN("e", "reason")
    COLUMN("e", "lifetime") COLUMN("e", "waited_ms")
    "coalesce(" FIELD("o", "status") "," FIELD("e", "status") ") AS status,"
    "coalesce(" FIELD("o", "address") "," FIELD("e", "address") ") AS address,"
    COLUMN("o", "bytes_out") COLUMN("o", "bytes_in") FIELD("o", "duration_ms") " AS duration_ms,"
    TIME("r.last_ms") " AS last_time, r.last_ms, e.step"
    " FROM entry e LEFT JOIN rule_text t ON t.id = e.rule"
    " LEFT JOIN repeat r ON r.run = e.run AND r.seq = CASE WHEN e." SCHEMA_ROUTINE " THEN e.seq END"
    " LEFT JOIN entry o ON o.id ="
    " CASE WHEN e.result IS NULL AND e.facts & 255 THEN"
    " (SELECT id FROM entry WHERE run = e.run AND ref = e.seq AND facts = 8192) END"
    " WHERE e.facts & 4095;"

    "DROP VIEW IF EXISTS prompts; CREATE VIEW prompts AS SELECT p.run, p.ref AS number,"
    TIME("p.time_ms") " AS time, p.time_ms, p.target AS prompt, e.target AS answer,"
    TIME("e.time_ms") " AS ended, e.time_ms AS ended_ms"
    " FROM entry p LEFT JOIN entry e ON e.id = (SELECT max(id) FROM entry t"
    " WHERE" IS_KIND("t", 52) "AND t.run = p.run AND t.ref = p.ref)"
    " WHERE" IS_KIND("p", 51) ";"

    "DROP VIEW IF EXISTS steps; CREATE VIEW steps AS SELECT s.run, s.ref AS step,"
    TIME("s.time_ms") " AS time, s.time_ms,"
    "coalesce(" FIELD("s", "prompt_number") ", 0) AS prompt_number,"
    "(SELECT target FROM entry p WHERE" IS_KIND("p", 51) "AND p.run = s.run"
    " AND p.ref = +" FIELD("s", "prompt_number") ") AS prompt,"
    COLUMN("s", "tool") "s.target AS summary,"
    COLUMN("s", "intent") COLUMN("s", "subagent") COLUMN("s", "source")
    "e.result," COLUMN("e", "status") TIME("e.time_ms") " AS ended, e.time_ms AS ended_ms,"
    /* Allowed writes that did not fail, and are neither scratch nor to a device. A name that the
     * step first creates (bit 32) and at last deletes (34) or renames away (35, not 26) is left out. */
    "(SELECT json_group_array(target) FROM (SELECT target" OF_STEP "facts & 33587202 = 32770"
    " AND coalesce(result, 'ok') = 'ok' AND target NOT GLOB '/dev/*' AND target NOT GLOB '/proc/*'"
    " GROUP BY target HAVING min(id) IS NOT min(id) FILTER (WHERE facts >> 32 & 1)"
    " OR max(id) IS NOT max(id) FILTER (WHERE facts >> 34 & 3 AND NOT facts >> 26 & 1)))"
    " AS changed,"
    "(SELECT json_group_array(DISTINCT target)" OF_STEP "facts & 32776 = 32776) AS hosts,"
    "(SELECT json_group_array(DISTINCT target)" OF_STEP "facts & 16384) AS refused,"
    "s.id FROM entry s LEFT JOIN entry e ON" IS_KIND("e", 54) "AND e.run = s.run AND e.ref = s.ref"
    " WHERE" IS_KIND("s", 53) ";"

    "DROP VIEW IF EXISTS rules; CREATE VIEW rules AS SELECT s.id, s.line AS rule, s.lifetime,"
    "s.project, nullif(s.run, 0) AS run, s.origin, s.reason, s.who,"
    TIME("s.created_ms") " AS created," TIME("nullif(s.expires_ms, 0)") " AS expires,"
    TIME("s.removed_ms") " AS removed,"
    "(SELECT coalesce(sum(hits), 0) FROM rule_text WHERE saved = s.id) AS hits,"
    "(SELECT " TIME("max(last_ms)") " FROM rule_text WHERE saved = s.id) AS last_used"
    " FROM saved s;";
/* clang-format on */

int64_t schema_version(struct audit *audit)
{
    int64_t version = db_number(audit, "PRAGMA user_version", "");
    if (version < 0 || version > SCHEMA_VERSION)
        db_error(audit, EPROTO,
                 "the history %s is from a newer gatehouse (format %" PRId64
                 "; this one knows %d); upgrade gatehouse, or set XDG_STATE_HOME",
                 audit->path, version, SCHEMA_VERSION);
    bool empty = version == 0 && !db_number(audit, "SELECT count(*) FROM sqlite_master", "");
    if (!empty && db_number(audit, "PRAGMA application_id", "") != APPLICATION_ID)
        db_error(audit, EBADMSG, "%s is some other program's database; move it away", audit->path);
    return version;
}

void schema_upgrade(struct audit *audit)
{
    int64_t version = schema_version(audit);
    if (version == SCHEMA_VERSION)
        return;
    for (; !audit->code && version < SCHEMA_VERSION; version++) {
        db_script(audit, migrations[version].script);
        if (migrations[version].fill)
            migrations[version].fill(audit);
        db_run(audit, "INSERT INTO migration VALUES(?, ?, ?)", "iis", version + 1, clock_wall_ms(),
               GATEHOUSE_VERSION);
    }
    db_script(audit, views);
    AUTO_FREE char *stamp = string_format("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                          APPLICATION_ID, SCHEMA_VERSION);
    db_script(audit, stamp);
}

static int check_object(void *data, int count, char **values, char **names)
{
    struct audit *audit = data;
    if (!db_number(audit, "SELECT 1 FROM sqlite_master WHERE name = ? AND sql IS ?", "ss",
                   values[0], values[1]))
        db_error(audit, EBADMSG, "the definition of %s in the database was changed", values[0]);
    return 0;
}

void schema_check(struct audit *audit)
{
    struct audit model = { .path = audit->path };
    sqlite3_open(":memory:", &model.db);
    schema_upgrade(&model);
    /* FTS5's own tables are as each release of SQLite makes them. */
    const char *ours = "SELECT name, sql FROM sqlite_master WHERE name NOT GLOB 'block_text_*'";
    if (model.code || sqlite3_exec(model.db, ours, check_object, audit, NULL) != SQLITE_OK)
        db_sqlite_error(audit, SQLITE_INTERNAL);
    db_close(&model);
}
