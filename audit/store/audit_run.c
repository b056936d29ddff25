#include "audit/store/audit_run.h"

#include "audit/store/batch.h"
#include "audit/store/redact_env.h"
#include "policies/policy.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <inttypes.h>

enum { SETTLE_WAIT_MS = 500 };

/* A supervisor holds a lock on the byte of the state folder whose offset is its run's id. Unlike
 * a pid, a lock means the same in every namespace and does not survive a reboot. */
static struct flock run_byte(int64_t run, short type)
{
    return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = run, .l_len = 1 };
}

bool audit_run_is_live(struct audit *audit, int64_t run)
{
    struct flock lock = run_byte(run, F_WRLCK);
    return fcntl(audit->lock, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

int64_t audit_run_find_open(struct audit *audit, bool live)
{
    sqlite3_stmt *open = db_query(audit, "SELECT id FROM run WHERE end_id IS NULL", "");
    int64_t found = 0;
    while (!found && db_step(audit, open))
        if (audit_run_is_live(audit, sqlite3_column_int64(open, 0)) == live)
            found = sqlite3_column_int64(open, 0);
    sqlite3_reset(open);
    return found;
}

void audit_warn_of_backlog(struct audit *audit)
{
    struct error ignored;
    sqlite3_stmt *open = db_query(audit, "SELECT id FROM run WHERE end_id IS NULL", "");
    int64_t found = 0;
    while (!found && db_step(audit, open))
        if (backlog_exists(audit, sqlite3_column_int64(open, 0)))
            found = sqlite3_column_int64(open, 0);
    sqlite3_reset(open);
    db_end(audit, &ignored);
    if (found)
        notice_print("the latest events of run %" PRId64 " are not shown: they wait in a backlog "
                     "until the history is unlocked",
                     found);
}

/* Ends one run whose supervisor is gone. Its backlog may say how it ended. */
static int settle_one(struct audit *audit, struct error *error)
{
    AUTO_BUFFER struct buffer backlog = { 0 };
    struct append append;
    append_begin(&append, audit);
    int64_t run = audit_run_find_open(audit, false);
    if (run)
        backlog_store(&append, run, &backlog);
    if (db_number(audit, "SELECT end_id IS NULL FROM run WHERE id = ?", "i", run))
        audit_run_record_end(&append, run, &(struct audit_entry){ .target = "died" });
    int result = append_end(&append, error);
    if (result == 0 && backlog.length && (result = db_sync(audit, error)) == 0)
        backlog_remove(audit, run);
    return result;
}

void audit_settle(struct audit *audit)
{
    struct error ignored;
    for (int result = 0; result == 0;) {
        bool any = audit_run_find_open(audit, false);
        if (db_end(audit, &ignored) < 0 || !any)
            return;
        /* A command may call this many times, and must not wait each time. */
        audit->wait.limit_ms = audit->wait.gave_up ? 1 : SETTLE_WAIT_MS;
        result = settle_one(audit, &ignored);
        audit->wait.limit_ms = 0;
    }
}

static struct json_object *describe_start(struct audit *audit, const struct audit_run *run)
{
    AUTO_FREE char *policy =
        run->in_force ? policy_describe_redacted(run->in_force) : string_copy("");
    struct hash_label digest = hash_label(policy, strlen(policy));
    db_run(audit, "INSERT OR IGNORE INTO policy VALUES(?, ?)", "ss", digest.text, policy);
    AUTO_FREE char *who = string_format("uid %u", getuid());
    const char *fields[][2] = {
        { "op", "start" },
        { "name", run->name },
        { "workspace", run->workspace },
        { "project", run->project },
        { "cwd", run->cwd },
        { "home", run->home },
        { "isolation", run->isolation },
        { "reads", run->reads },
        { "on_ask", run->on_ask },
        { "who", who },
        { "policy", digest.text },
    };
    struct json_object *extra = NULL;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        extra_set_text(&extra, fields[i][0], fields[i][1]);
    return extra;
}

void audit_run_record_start(struct append *append, struct audit_run *run, int *live_fd)
{
    struct audit *audit = append->audit;
    db_run(audit, "INSERT INTO run VALUES(NULL, ?, NULL, 0, zeroblob(32), 0, 0, 0)", "i",
           append->next_id);
    if (audit->code)
        return;
    run->id = sqlite3_last_insert_rowid(audit->db);
    backlog_remove(audit, run->id); /* a history that was deleted may have left one */
    AUTO_JSON struct json_object *extra = describe_start(audit, run);
    AUTO_FREE char *command = redact_env_line(&audit->secrets, run->command ? run->command : "");
    struct audit_entry start = { .flags = ENTRY_RUN,
                                 .run = run->id,
                                 .time_ms = run->started_ms,
                                 .pid = run->pid,
                                 .target = command };
    append_ledger(append, start, extra);

    struct flock lock = run_byte(run->id, F_RDLCK);
    *live_fd = open(audit->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*live_fd < 0 || fcntl(*live_fd, F_OFD_SETLK, &lock) < 0)
        db_error(audit, errno, "cannot lock %s: %s", audit->folder, strerror(errno));
}

struct hash_label audit_run_repeats(struct audit *audit, int64_t run)
{
    struct hash_chain chain = { 0 };
    /* quote keeps apart values that differ only in type. */
    sqlite3_stmt *row = db_query(audit,
                                 "SELECT quote(seq) || ' ' || quote(count) || ' ' || quote(last_ms)"
                                 " FROM repeat WHERE run = ? ORDER BY seq",
                                 "i", run);
    while (db_step(audit, row))
        chain_extend(&chain, &(struct audit_entry){ .target = db_text(row, 0) });
    return chain.seq ? chain_label(&chain) : (struct hash_label){ "" };
}

void audit_run_record_end(struct append *append, int64_t run, const struct audit_entry *end)
{
    const char *state = end->target;
    int status = (int)end->ref;
    struct audit *audit = append->audit;
    struct hash_chain chain = { 0 };
    sqlite3_stmt *row = db_query(audit, "SELECT seq, head FROM run WHERE id = ?", "i", run);
    if (db_step(audit, row))
        chain_read(row, 0, &chain);
    sqlite3_reset(row);

    bool died = text_equal(state, "died");
    AUTO_JSON struct json_object *extra =
        end->extra ? json_parse_line(end->extra, strlen(end->extra)) : NULL;
    extra_set_text(&extra, "op", "end");
    extra_set_text(&extra, "state", state);
    if (!died)
        json_set_int(extra, "status", status);
    extra_set_int(&extra, "entries", chain.seq);
    extra_set_text(&extra, "head", chain_label(&chain).text);
    struct hash_label repeats = audit_run_repeats(audit, run);
    extra_set_text(&extra, "repeats", *repeats.text ? repeats.text : NULL);
    AUTO_FREE char *text =
        died ? string_copy("its supervisor died") : string_format("%s, status %d", state, status);
    struct audit_entry entry = {
        .flags = ENTRY_RUN, .run = run, .time_ms = end->time_ms, .target = text
    };
    int64_t id = append_ledger(append, entry, extra);
    db_run(audit, "UPDATE run SET end_id = ? WHERE id = ?", "ii", id, run);
}

#define END_FIELD(name)                                                                            \
    "(SELECT json_extract(e.extra, '$." name "') FROM run r JOIN entry e ON e.id = r.end_id"       \
    " WHERE r.id = runs.id)"
#define SELECT_RUN                                                                                 \
    "SELECT id, pid, started_ms, ended_ms, status, command, policy, state, name, workspace,"       \
    " project, cwd, home, isolation, reads, on_ask," END_FIELD("refusals") "," END_FIELD(          \
        "waited_ms") " FROM runs "

struct owned_run {
    struct audit_run run;
    struct string_list texts;
};

static const char *keep(struct owned_run *owned, const char *text, bool escaped)
{
    struct buffer copy = { 0 };
    if (text && escaped)
        text_add_unescaped(&copy, text, strlen(text));
    else if (text)
        buffer_add_text(&copy, text);
    string_list_give(&owned->texts, buffer_take(&copy));
    return owned->texts.items[owned->texts.count - 1];
}

/* For a run whose supervisor is gone, and whose end is not in the history yet. */
static void read_unsettled_end(struct audit *audit, struct owned_run *owned)
{
    AUTO_BUFFER struct buffer backlog = { 0 };
    struct audit_entry end;
    owned->run.state = "died";
    if (!backlog_find_end(audit, owned->run.id, &backlog, &end))
        return;
    owned->run.state = keep(owned, end.target, false);
    owned->run.status = (int)end.ref;
    owned->run.ended_ms = end.time_ms;
}

/* Ends the statement. *found is NULL if it has no row. */
static int read_run(struct audit *audit, sqlite3_stmt *row, struct audit_run **found,
                    struct error *error)
{
    *found = NULL;
    if (!db_step(audit, row))
        return db_end(audit, error);
    struct owned_run *owned = memory_new(sizeof *owned);
    struct audit_run *run = &owned->run;
    run->id = sqlite3_column_int64(row, 0);
    run->pid = sqlite3_column_int(row, 1);
    run->started_ms = sqlite3_column_int64(row, 2);
    run->ended_ms = sqlite3_column_int64(row, 3);
    run->status = sqlite3_column_int(row, 4);
    run->command = keep(owned, db_text(row, 5), false);
    run->policy = keep(owned, db_text(row, 6), false);
    const char **from_json[] = { &run->state,     &run->name,  &run->workspace,
                                 &run->project,   &run->cwd,   &run->home,
                                 &run->isolation, &run->reads, &run->on_ask };
    for (size_t i = 0; i < COUNT_OF(from_json); i++)
        *from_json[i] = keep(owned, db_text(row, 7 + (int)i), true);
    run->refusals = sqlite3_column_int64(row, 16);
    run->waited_ms = sqlite3_column_int64(row, 17);
    /* audit_settle may have been unable to write. end_id is read again because the run
     * may have ended normally since the row was read. */
    sqlite3_reset(row);
    if (!run->ended_ms && !audit_run_is_live(audit, run->id) &&
        !db_number(audit, "SELECT end_id FROM run WHERE id = ?", "i", run->id))
        read_unsettled_end(audit, owned);
    int result = db_end(audit, error);
    if (result < 0)
        audit_run_free(run);
    else
        *found = run;
    return result;
}

int audit_run_find(struct audit *audit, const char *text, struct audit_run **run,
                   struct error *error)
{
    audit_settle(audit);
    int64_t id;
    int result = 0;
    *run = NULL;
    bool last = text_equal(text, "last");
    if (last)
        result =
            read_run(audit, db_query(audit, SELECT_RUN "ORDER BY id DESC LIMIT 1", ""), run, error);
    else if (number_parse(text, 1, INT64_MAX, &id))
        result = read_run(audit, db_query(audit, SELECT_RUN "WHERE id = ?", "i", id), run, error);
    if (result == 0 && !*run) {
        AUTO_BUFFER struct buffer name = { 0 };
        text_add_escaped(&name, text, strlen(text));
        sqlite3_stmt *named = db_query(audit, SELECT_RUN "WHERE name = ? ORDER BY id DESC LIMIT 1",
                                       "s", buffer_text(&name));
        result = read_run(audit, named, run, error);
    }
    if (result < 0 || *run)
        return result;
    if (last)
        return error_message(error, ENOENT, "no run has been recorded yet");
    return error_message(error, ENOENT, "there is no run %s; 'gatehouse ps --all' lists them",
                         text);
}

void audit_run_free(struct audit_run *run)
{
    if (run)
        string_list_release(&((struct owned_run *)run)->texts);
    free(run);
}

int audit_run_each(struct audit *audit, int (*visit)(const struct audit_run *run, void *data),
                   void *data, struct error *error)
{
    audit_settle(audit);
    for (int64_t after = 0;;) {
        struct audit_run *run;
        sqlite3_stmt *next =
            db_query(audit, SELECT_RUN "WHERE id > ? ORDER BY id LIMIT 1", "i", after);
        int result = read_run(audit, next, &run, error);
        if (!run)
            return result;
        after = run->id;
        result = visit(run, data);
        audit_run_free(run);
        if (result)
            return result;
    }
}
