#include "audit/store/schema.h"

#include "audit/store/text_index.h"
#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "share/base/version.h"

#include <inttypes.h>
#include <sys/statvfs.h>

enum { APPLICATION_ID = 0x47617465 }; /* "Gate" */
enum { MANY_ENTRIES = 1000000 };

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

#define WHOLE_ENTRY                                                                                \
    "entry(id, facts, run, time_ms, seq, pid, ref, rule, count, link, result, target, extra)"

_Static_assert(ENTRY_HELD == 14438144 && ENTRY_OUTWARD == 131941395333148 &&
                   (ENTRY_HELD | ENTRY_OUTWARD) == 131941409771292,
               "the conditions in schema.h are a stored format");

/* Rare entries are so far apart in the table that each costs a page read, and so does each block
 * summary. These covering indexes keep copies of them close together. An entry too long to copy
 * is only listed, in entry_long. The table `shelf` holds the text index. */
static const char version_2[] =
    "CREATE INDEX entry_held ON " WHOLE_ENTRY " WHERE " SCHEMA_HELD " AND " SCHEMA_SHORT ";"
    "CREATE INDEX entry_outward ON " WHOLE_ENTRY " WHERE " SCHEMA_OUTWARD " AND " SCHEMA_SHORT ";"
    "CREATE INDEX entry_long ON entry(id, facts) WHERE " SCHEMA_LONG ";"
    "CREATE INDEX entry_command ON entry(run, ref, facts, target) WHERE " SCHEMA_SHORT_COMMAND ";"
    "CREATE INDEX entry_outcome ON entry(run, ref, facts, result, extra) WHERE facts = 8192;"
    "CREATE INDEX block_brief ON block(id, first_ms, last_ms, facts, runs);"
    "CREATE TABLE shelf(id INTEGER PRIMARY KEY, slices);";

static void build_text_index(struct audit *audit)
{
    int64_t newest = db_number(audit, "SELECT max(id) FROM entry", "") >> SEGMENT_SHIFT;
    const char *next = "SELECT min(id) FROM entry WHERE id >= ?";
    for (int64_t segment = 0; segment < newest && !audit->code; segment++) {
        segment = db_number(audit, next, "i", segment << SEGMENT_SHIFT) >> SEGMENT_SHIFT;
        if (segment < newest)
            text_index_build(audit, segment);
    }
}

/* Append only: a released step never changes. */
static const struct {
    const char *script;
    void (*fill)(struct audit *audit);
} migrations[] = { { version_1, NULL }, { version_2, build_text_index } };

#define TIME(ms) "strftime('%Y-%m-%dT%H:%M:%fZ', " ms " / 1e3, 'unixepoch')"
#define FIELD(row, name) "json_extract(" row ".extra, '$." name "')"
#define COLUMN(row, name) FIELD(row, name) " AS " name ","

/* Recreated after every migration. Columns may only be added. A change here needs a new
 * migration above, even an empty one, and the old text must be kept for schema_check. */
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
    COLUMN("c", "program") COLUMN("c", "cwd") "c.target AS command"
    " FROM entry c WHERE c.facts = 4096;"

    "DROP VIEW IF EXISTS events; CREATE VIEW events AS SELECT e.id,"
    TIME("e.time_ms") " AS time, e.time_ms, nullif(e.run, 0) AS run, nullif(e.pid, 0) AS pid,"
    "nullif(e.ref, 0) AS serial,"
    "(SELECT target FROM entry WHERE run = e.run AND ref = e.ref AND facts = 4096) AS command,"
    "CASE e.facts & 4095 WHEN 1 THEN 'read' WHEN 2 THEN 'write' WHEN 4 THEN 'exec'"
    " WHEN 8 THEN 'connect' WHEN 16 THEN 'http' WHEN 256 THEN 'note' WHEN 512 THEN 'rule'"
    " WHEN 1024 THEN 'run' WHEN 2048 THEN 'prune' END AS kind,"
    "CASE e.facts >> 30 WHEN 1 THEN 'read' WHEN 2 THEN 'list' WHEN 4 THEN 'create'"
    " WHEN 8 THEN 'modify' WHEN 16 THEN 'delete' WHEN 32 THEN 'rename' WHEN 64 THEN 'link'"
    " WHEN 128 THEN 'symlink' WHEN 256 THEN 'mkdir' WHEN 512 THEN 'chmod' WHEN 1024 THEN 'chown'"
    " WHEN 2048 THEN 'times' WHEN 4096 THEN 'xattr' WHEN 8192 THEN 'exec'"
    " WHEN 16384 THEN 'outside' WHEN 32768 THEN 'connect' WHEN 65536 THEN 'request'"
    " ELSE " FIELD("e", "op") " END AS op, e.target,"
    "CASE e.facts >> 14 & 3 WHEN 1 THEN 'deny' WHEN 2 THEN 'allow' END AS verdict,"
    "CASE e.facts >> 16 & 31 WHEN 1 THEN 'rule' WHEN 2 THEN 'default' WHEN 4 THEN 'person'"
    " WHEN 8 THEN 'timeout' WHEN 16 THEN 'unattended' END AS \"by\","
    "t.line AS rule, t.origin AS rule_origin,"
    "coalesce(nullif(t.saved, 0), " FIELD("e", "rule_id") ") AS rule_id,"
    "coalesce(e.result, o.result) AS result, e.count,"
    "e.facts >> 22 & 1 AS sensitive, e.facts >> 23 & 1 AS secret, e.facts >> 25 & 1 AS scratch,"
    "e.facts >> 26 & 1 AS arriving, e.facts >> 28 & 1 AS tainted,"
    COLUMN("e", "other") COLUMN("e", "argv") COLUMN("e", "program") COLUMN("e", "cwd")
    COLUMN("e", "started") COLUMN("e", "request") COLUMN("e", "who") COLUMN("e", "reason")
    COLUMN("e", "lifetime") COLUMN("e", "waited_ms")
    "coalesce(" FIELD("o", "status") "," FIELD("e", "status") ") AS status,"
    "coalesce(" FIELD("o", "address") "," FIELD("e", "address") ") AS address,"
    COLUMN("o", "bytes_out") COLUMN("o", "bytes_in") FIELD("o", "duration_ms") " AS duration_ms"
    " FROM entry e LEFT JOIN rule_text t ON t.id = e.rule LEFT JOIN entry o ON o.id ="
    " CASE WHEN e.result IS NULL AND e.facts & 255 THEN"
    " (SELECT id FROM entry WHERE run = e.run AND ref = e.seq AND facts = 8192) END"
    " WHERE e.facts & 4095;"

    "DROP VIEW IF EXISTS rules; CREATE VIEW rules AS SELECT s.id, s.line AS rule, s.lifetime,"
    "s.project, nullif(s.run, 0) AS run, s.origin, s.reason, s.who,"
    TIME("s.created_ms") " AS created," TIME("nullif(s.expires_ms, 0)") " AS expires,"
    TIME("s.removed_ms") " AS removed,"
    "(SELECT coalesce(sum(hits), 0) FROM rule_text WHERE saved = s.id) AS hits,"
    "(SELECT " TIME("max(last_ms)") " FROM rule_text WHERE saved = s.id) AS last_used"
    " FROM saved s;";
/* clang-format on */

int64_t schema_refuse_newer(struct audit *audit)
{
    int64_t version = db_number(audit, "PRAGMA user_version", "");
    if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        db_error(audit, EPROTO,
                 "the history %s is from a newer gatehouse (format %" PRId64
                 "; this one knows %zu); upgrade gatehouse, or set XDG_STATE_HOME",
                 audit->path, version, COUNT_OF(migrations));
    audit->version = version;
    return version;
}

/* Whether the file needs migrating. Changes nothing. */
static bool is_behind(struct audit *audit)
{
    db_run(audit, "SAVEPOINT look", "");
    int64_t version = schema_refuse_newer(audit);
    bool empty = version == 0 && !db_number(audit, "SELECT count(*) FROM sqlite_master", "");
    if (!empty && db_number(audit, "PRAGMA application_id", "") != APPLICATION_ID)
        db_error(audit, EBADMSG, "%s is some other program's database; move it away", audit->path);
    db_run(audit, "RELEASE look", "");
    return version < (int64_t)COUNT_OF(migrations);
}

static void migrate(struct audit *audit)
{
    db_begin_write(audit);
    for (int64_t version = schema_refuse_newer(audit);
         !audit->code && version < (int64_t)COUNT_OF(migrations); version++) {
        if (version && db_number(audit, "SELECT sum(seq) FROM run", "") > MANY_ENTRIES)
            notice_print("bringing the history to format %" PRId64 ", which takes a while",
                         version + 1);
        db_script(audit, migrations[version].script);
        audit->version = version + 1;
        if (migrations[version].fill)
            migrations[version].fill(audit);
        db_run(audit, "INSERT INTO migration VALUES(?, ?, ?)", "iis", version + 1, clock_wall_ms(),
               GATEHOUSE_VERSION);
    }
    db_script(audit, views);
    AUTO_FREE char *stamp = string_format("PRAGMA application_id = %d; PRAGMA user_version = %zu",
                                          APPLICATION_ID, COUNT_OF(migrations));
    db_script(audit, stamp);
}

/* What a migration adds takes room in the write-ahead log and in the file at the same time.
 * Without this check, an attempt that must fail would fill the disk at every open. */
static bool has_room(struct audit *audit)
{
    struct statvfs disk;
    int64_t size =
        db_number(audit, "PRAGMA page_count", "") * db_number(audit, "PRAGMA page_size", "");
    return fstatvfs(audit->lock, &disk) < 0 || disk.f_bavail * disk.f_frsize >= (uint64_t)size / 2;
}

/* On a full disk the history must still be read, and pruned. */
static void migrate_if_possible(struct audit *audit)
{
    if (!has_room(audit) || audit->code)
        return;
    /* Empty the log first, so that what a failed migration leaves there can be truncated without
     * needing room. */
    db_checkpoint(audit, 0);
    migrate(audit);
    struct error failure;
    int result = db_end(audit, &failure);
    if (result == -ENOSPC || result == -EACCES || result == -EIO) {
        db_checkpoint(audit, 0);
        schema_refuse_newer(audit);
    } else if (result < 0) {
        db_error(audit, -result, "%s", failure.message);
    }
}

void schema_prepare(struct audit *audit)
{
    bool writable = sqlite3_db_readonly(audit->db, "main") == 0;
    bool behind = is_behind(audit);
    bool empty = audit->version == 0;
    if (behind && writable)
        db_lock(audit);
    db_script(audit, "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1024");
    if (audit->locked && empty)
        db_script(audit, "PRAGMA auto_vacuum = INCREMENTAL");
    /* Also for a copy that was restored without a write-ahead log. */
    if (audit->locked && writable)
        db_script(audit, "PRAGMA journal_mode = WAL");
    if (empty)
        migrate(audit);
    else if (behind && writable)
        migrate_if_possible(audit);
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
    int64_t version = schema_refuse_newer(audit);
    if (audit->code)
        return;
    sqlite3_open(":memory:", &model.db);
    for (int64_t i = 0; i < version; i++)
        db_script(&model, migrations[i].script);
    db_script(&model, views);
    int code =
        sqlite3_exec(model.db, "SELECT name, sql FROM sqlite_master", check_object, audit, NULL);
    if (model.code || code != SQLITE_OK)
        db_sqlite_error(audit, SQLITE_INTERNAL);
    sqlite3_close(model.db);
}
