#include "audit/store/run_lifecycle.h"

#include "audit/store/redact_env.h"
#include "policies/policy.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>

/* A supervisor locks the byte of the state folder that has its run's number. Unlike a pid, that
 * means the same in every namespace and after a reboot. */
static struct flock run_byte(int64_t run, short type)
{
    return (struct flock){ .l_type = type, .l_whence = SEEK_SET, .l_start = run, .l_len = 1 };
}

bool life_is_live(struct audit *audit, int64_t run)
{
    struct flock lock = run_byte(run, F_WRLCK);
    return fcntl(audit->lock, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* The first such run, or 0. */
static int64_t find_dead(struct audit *audit)
{
    sqlite3_stmt *open = db_query(audit, "SELECT id FROM run WHERE end_id IS NULL", "");
    int64_t dead = 0;
    while (!dead && db_step(audit, open))
        if (!life_is_live(audit, sqlite3_column_int64(open, 0)))
            dead = sqlite3_column_int64(open, 0);
    sqlite3_reset(open);
    return dead;
}

static void end_dead(struct append *append)
{
    for (int64_t run; (run = find_dead(append->audit));)
        life_end(append, run, "died", 0);
}

void audit_settle(struct audit *audit)
{
    struct error ignored;
    bool any = find_dead(audit);
    if (db_end(audit, &ignored) < 0 || !any)
        return;
    struct append append;
    append_begin(&append, audit);
    end_dead(&append);
    append_end(&append, &ignored);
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

void life_start(struct append *append, struct audit_run *run, int *sign)
{
    struct audit *audit = append->audit;
    end_dead(append);
    db_run(audit, "INSERT INTO run VALUES(NULL, ?, NULL, 0, zeroblob(32), 0, 0)", "i",
           append->next_id);
    run->id = sqlite3_last_insert_rowid(audit->db);
    AUTO_JSON struct json_object *extra = describe_start(audit, run);
    AUTO_FREE char *command = scrub_line(&audit->secrets, run->command ? run->command : "");
    struct entry start = { .facts = FACT_RUN,
                           .run = run->id,
                           .time_ms = run->started_ms,
                           .pid = run->pid,
                           .target = command };
    append_ledger(append, start, extra);

    struct flock lock = run_byte(run->id, F_RDLCK);
    *sign = open(audit->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*sign < 0 || fcntl(*sign, F_OFD_SETLK, &lock) < 0)
        db_refuse(audit, errno, "cannot lock %s: %s", audit->folder, strerror(errno));
}

void life_end(struct append *append, int64_t run, const char *state, int status)
{
    struct audit *audit = append->audit;
    struct chain chain = { 0 };
    sqlite3_stmt *row = db_query(audit, "SELECT seq, head FROM run WHERE id = ?", "i", run);
    if (db_step(audit, row))
        chain_read(row, 0, &chain);
    sqlite3_reset(row);

    bool died = text_equal(state, "died");
    AUTO_JSON struct json_object *extra = NULL;
    extra_set_text(&extra, "op", "end");
    extra_set_text(&extra, "state", state);
    if (!died)
        json_set_int(extra, "status", status);
    extra_set_int(&extra, "entries", chain.seq);
    extra_set_text(&extra, "head", chain_label(&chain).text);
    AUTO_FREE char *text =
        died ? string_copy("its supervisor died") : string_format("%s, status %d", state, status);
    int64_t id = append_ledger(
        append, (struct entry){ .facts = FACT_RUN, .run = run, .target = text }, extra);
    db_run(audit, "UPDATE run SET end_id = ? WHERE id = ?", "ii", id, run);
}
