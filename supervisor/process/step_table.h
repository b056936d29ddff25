/* step_table.h - numbers and records a run's prompts and steps, and finds the step that a process
 * or a request belongs to. Any thread.
 *
 * A process that is started for a step stays in it, as do its descendants, however long they run.
 * What the agent does itself belongs to the open step that names the file or host. */
#pragma once

#include "audit/write/writer.h"
#include "supervisor/process/role.h"
#include "supervisor/process/step.h"

struct steps;

/* Longer text is cut. */
enum { MAX_PROMPT_BYTES = 8192, MAX_SUMMARY_BYTES = 2048, MAX_INTENT_BYTES = 512 };

struct steps_deps {
    struct audit_writer *writer;
    const char *workspace;
    const char *agent;    /* its profile's name, or NULL */
    bool agent_was_named; /* by the run's command, which is no script that starts it */
    bool has_hooks;       /* the agent has been told to call them */
    bool known_agent;     /* the shell code around its tools' commands can be recognised */
    bool no_prompts;      /* `prompts off` */
};

/* It lasts until the supervisor exits. */
struct steps *steps_new(const struct steps_deps *deps);

/* changed is called on any thread, under the table's lock, when steps_status has changed. */
void steps_watch(struct steps *steps, void (*changed)(void *data), void *data);

/* A program that a process of no step is about to start. */
struct step_start {
    const struct string_list *argv;
    const char *call_id; /* from its environment, or NULL */
    bool top_level;      /* it is not the run's first program itself, going on under another name */
    enum role role;      /* of the process */
};

/* A new reference to the step that announced the program, or to a new one; NULL for housekeeping.
 * Pass it to steps_note_process_end in due course. */
struct run_step *steps_for_program(struct steps *steps, const struct step_start *start);
void steps_note_process_end(struct steps *steps, struct run_step *step, int status);

/* A new reference to a step that no hook has announced, which ends in the same way. */
struct run_step *steps_begin(struct steps *steps, const char *tool, const char *summary);

/* The steps so far were those of `setup` and `service` lines, and the run's command starts now. */
void steps_end_startup(struct steps *steps);

/* For a request by a process of no step: a new reference, or NULL. The time is 0 for the agent. A
 * command that ran before a call to a server began may be that server. */
struct run_step *steps_for_request(struct steps *steps, const struct request *request,
                                   int64_t command_started_ms);

/* Adds the paths that the open calls of file tools name. */
void steps_add_open_paths(struct steps *steps, struct string_list *paths);

/* Whether the agent has been told to announce its tool calls. */
bool steps_have_hooks(const struct steps *steps);

/* Whether a call of a file tool has named that path in this run. */
bool steps_have_named(struct steps *steps, const char *path);

bool steps_have_begun(const struct steps *steps);

/* For the model, which is told at the end of that step, or of the next if it has ended. */
void steps_note_refusal(struct steps *steps, struct run_step *step, const char *line);
void steps_note_created(struct steps *steps, struct run_step *step, const char *path);
void steps_note_destroyed(struct steps *steps, struct run_step *step, const char *path,
                          struct timespec modified, bool overwritten);

/* What hooks report. The text is not yet redacted. steps_begin_call takes over the call's. */
void steps_begin_turn(struct steps *steps, const char *prompt);
void steps_end_turn(struct steps *steps, const char *answer);
void steps_begin_call(struct steps *steps, struct tool_call *call);
void steps_end_call(struct steps *steps, const struct tool_call *call, bool failed,
                    struct step_damage *damage);
void steps_note_idle(struct steps *steps);

/* Records what is still open as unfinished. */
void steps_finish(struct steps *steps);

struct steps_status {
    const char *agent;
    bool idle;             /* the agent waits for its user */
    struct run_step *step; /* the newest that is open, else the newest; or NULL */
    char *prompt;          /* these may be NULL too */
    char *answer;
};

#define AUTO_STEPS_STATUS AUTO(steps_status_release)
struct steps_status steps_status(struct steps *steps);
void steps_status_release(struct steps_status *status);
