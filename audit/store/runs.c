#include "audit/store/runs.h"

#include "audit/store/run_lifecycle.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#define SELECT_RUN                                                                                 \
    "SELECT id, pid, started_ms, ended_ms, status, command, policy, state, name, workspace,"       \
    " project, cwd, home, isolation, reads, on_ask FROM runs "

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
    /* For when audit_settle could not write. The second look tells a run that has just ended. */
    sqlite3_reset(row);
    if (!run->ended_ms && !life_is_live(audit, run->id) &&
        !db_number(audit, "SELECT end_id FROM run WHERE id = ?", "i", run->id))
        run->state = "died";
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
