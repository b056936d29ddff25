/* writer.h - appends a run's entries to the history. The writer has its own thread, which
 * commits them in batches, or keeps them in a backlog while the history is locked. Any thread may
 * call, and arguments are copied. Calls block when the writer falls behind; nothing is dropped. */
#pragma once

#include "audit/store/audit_run.h"
#include "audit/store/audit_step.h"
#include "policies/policy.h"

struct audit_writer;

/* One program started by the run. The caller numbers them from 1 within the run. */
struct audit_command {
    uint64_t serial;
    uint64_t parent; /* 0 for the first */
    int pid;
    const struct string_list *argv;
    const char *program;
    const char *cwd;
    bool agent;
    int64_t step;
};

/* A result that is not known yet, and may follow in an outcome. */
enum { RESULT_PENDING = 1 };

struct audit_event {
    const struct request *request;
    uint64_t command;    /* the serial of the command that asked, */
    const char *program; /* and its program: a routine read is recorded once for each */
    uint64_t started;    /* for an exec, the serial of the command that it starts */
    int64_t step;
    int pid;
    enum verdict verdict; /* allow or deny */
    enum decided_by by;
    const struct rule *rule; /* that decided or held it; may be NULL */
    bool sensitive;
    bool secret;
    int result;         /* 0, -errno or RESULT_PENDING */
    int64_t request_id; /* if it was queued, else 0 */
    unsigned count;     /* 0 means 1 */

    /* A person's answer. */
    const char *who;
    const char *reason; /* also says why gatehouse itself refused something */
    const char *lifetime;
    int64_t waited_ms;
};

/* What became of an event whose result was pending. At most one for each. */
struct audit_outcome {
    int result;
    int64_t duration_ms;
    bool has_status;
    int status; /* a command's, 128+N for a signal */
    const char *address;
    uint64_t bytes_out;
    uint64_t bytes_in;
};

/* Records the run's start, fills run->id, and unless it fails takes over the connection. Once
 * history cannot be written, failed is called, once and on the writer's thread; the run must then
 * end. */
int audit_writer_start(struct audit *audit, struct audit_run *run,
                       void (*failed)(const struct error *error, void *data), void *data,
                       struct audit_writer **writer, struct error *error);

/* Call from the event loop's thread, whose entries from then on never wait for room. If the history
 * stays locked, delayed is called on the writer's thread with a message for the user. */
void audit_writer_join_loop(struct audit_writer *writer,
                            void (*delayed)(const char *message, void *data));

/* The run's refusals and waited_ms, for audit_writer_finish on the same thread to record. */
void audit_write_totals(struct audit_writer *writer, const struct audit_run *run);

/* Writes what is left and how the run ended. Returns 1, with a message in `error`, if that stays in
 * the backlog. Later calls from other threads are harmless. */
int audit_writer_finish(struct audit_writer *writer, const char *state, int status,
                        struct error *error);

/* After audit_writer_finish, once no thread can call any more. */
void audit_writer_free(struct audit_writer *writer);

void audit_write_command(struct audit_writer *writer, const struct audit_command *command);

/* Returns the event's number within the run, for audit_write_outcome and the undo journal; 0 once
 * the writer has failed. */
uint64_t audit_write_event(struct audit_writer *writer, const struct audit_event *event);
void audit_write_outcome(struct audit_writer *writer, uint64_t event,
                         const struct audit_outcome *outcome);

/* The run has been given these credentials. From now on they are redacted wherever they appear. */
void audit_writer_hide(struct audit_writer *writer, const struct string_list *values);

/* Makes another connection redact all that the writer does, such as in a rule that it saves. Call
 * from the thread that is using that connection. */
void audit_writer_share_secrets(const struct audit_writer *writer, struct audit *audit);

/* The text as it may be stored and shown: without secrets, and cut to about max_size bytes. The
 * caller frees it. NULL for NULL. */
char *audit_redact(const struct audit_writer *writer, const char *text, size_t max_size);

/* All the text given to these must come from audit_redact. answer may be NULL. */
void audit_write_prompt(struct audit_writer *writer, const struct audit_prompt *prompt);
void audit_write_turn_end(struct audit_writer *writer, int64_t prompt, const char *answer);
void audit_write_step(struct audit_writer *writer, const struct audit_step *step);
void audit_write_step_end(struct audit_writer *writer, const struct audit_step *step);

/* Records something other than a decision. op is, for example, "limit", "checkpoint" or "pause". */
void audit_write_note(struct audit_writer *writer, const char *op, const char *text);

/* Waits until everything written so far is on the disk. */
int audit_writer_sync(struct audit_writer *writer);

/* A request id that no run has had, or -errno. Quick: it waits for no transaction. */
int64_t audit_request_id(struct audit_writer *writer);

/* Adds a note without a writer, from a process other than the run's supervisor. The run may have
 * ended. The note is on the disk when this returns. */
int audit_note(struct audit *audit, int64_t run, const char *op, const char *text,
               struct error *error);
