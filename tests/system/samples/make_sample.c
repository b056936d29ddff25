/* Migrates the history in $XDG_STATE_HOME and adds two runs with all that is new in this format.
 * The clock and the user are fixed, so the entries and their hashes are the same every time. */
#include "audit/store/db.h"
#include "audit/write/writer.h"
#include "share/base/memory.h"

#include <stdatomic.h>
#include <sys/file.h>

static atomic_llong now_ms = 1800000000000;
static struct error error;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int64_t __wrap_clock_wall_ms(void)
{
    return now_ms;
}

uid_t __wrap_getuid(void)
{
    return 1000;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void must(int result)
{
    if (result >= 0)
        return;
    error_print(&error);
    exit(1);
}

static struct audit_writer *start_run(const char *name)
{
    struct audit *audit;
    struct audit_writer *writer;
    struct audit_run run = { .name = name,
                             .command = "agent",
                             .workspace = "/home/me/web",
                             .project = "/home/me/web",
                             .home = "/home/me" };
    must(audit_open(&audit, &error));
    must(audit_writer_start(audit, &run, NULL, NULL, &writer, &error));
    audit_write_prompt(writer, &(struct audit_prompt){ 1, .text = "Who calls parse()?" });
    return writer;
}

static void finish_run(struct audit_writer *writer, int status)
{
    audit_write_turn_end(writer, 1, "Nothing does.");
    must(audit_writer_finish(writer, "exited", status, &error));
    audit_writer_free(writer);
}

/* A minute later, ripgrep reads some files. */
static void write_search(struct audit_writer *writer, uint64_t serial, int files)
{
    static const struct rule rule = { .text = "allow read $WORKSPACE", .origin = "base" };
    now_ms += 60000;
    AUTO_STRINGS struct string_list argv = { 0 };
    string_list_add(&argv, "rg");
    struct audit_step step = { (int64_t)serial,
                               1,
                               "Bash",
                               "rg",
                               "Find the callers",
                               .from_hook = true,
                               .result = STEP_OK,
                               .has_status = true };
    struct audit_command command = {
        serial, 0, 100 + (int)serial, &argv, "/usr/bin/rg", "/home/me/web", .step = step.number
    };
    audit_write_step(writer, &step);
    audit_write_command(writer, &command);
    for (int i = 0; i < files; i++) {
        AUTO_FREE char *path = string_format("/home/me/web/node_modules/file%d.c", i);
        struct request request = { .kind = KIND_READ, .op = OP_READ, .target = path };
        audit_write_event(writer, &(struct audit_event){ .request = &request,
                                                         .command = serial,
                                                         .program = command.program,
                                                         .pid = command.pid,
                                                         .step = step.number,
                                                         .verdict = VERDICT_ALLOW,
                                                         .rule = &rule });
    }
    audit_write_step_end(writer, &step);
    must(audit_writer_sync(writer));
}

static void write_withdrawal(struct audit_writer *writer)
{
    struct request request = { .kind = KIND_READ, .op = OP_READ, .target = "/home/me/.ssh/key" };
    audit_write_event(writer, &(struct audit_event){ .request = &request,
                                                     .command = 1,
                                                     .pid = 101,
                                                     .by = BY_WITHDRAWN,
                                                     .sensitive = true,
                                                     .secret = true,
                                                     .result = -ECANCELED,
                                                     .request_id = audit_request_id(writer),
                                                     .waited_ms = 2000 });
}

int main(void)
{
    struct audit_writer *writer = start_run("search");
    write_search(writer, 1, 100);
    write_withdrawal(writer);
    write_search(writer, 2, 100);
    write_search(writer, 3, 1);
    finish_run(writer, 0);

    /* This one ends while the history is locked, and so leaves a backlog. */
    AUTO_AUDIT struct audit *audit = NULL;
    must(audit_open(&audit, &error));
    writer = start_run("late");
    flock(audit->lock, LOCK_EX);
    write_search(writer, 1, 2);
    write_search(writer, 2, 1);
    finish_run(writer, 7);
    db_script(audit, "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)");
    must(db_end(audit, &error));
    return 0;
}
