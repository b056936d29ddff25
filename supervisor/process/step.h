/* step.h - a step of a live run (see audit/store/audit_step.h). Processes, commands and questions
 * hold references to it. A step only explains: no verdict may depend on one. Any thread. */
#pragma once

#include "audit/store/audit_step.h"
#include "policies/request.h"
#include "supervisor/process/step_damage.h"

#include <stdatomic.h>

/* A tool call as a hook announces it. It owns its text, any of which may be NULL. */
struct tool_call {
    char *id;
    char *tool;
    char *summary;
    char *intent;
    char *subagent;

    /* By these its effects are recognised. */
    char *command;            /* of a shell tool */
    char *pattern;            /* of a search, which may start a program */
    char *host;               /* of a fetch */
    struct string_list paths; /* absolute and clean */
    bool served;              /* by a server that runs already, as for MCP */
};

struct run_step {
    /* Redacted. These never change, except for the fields about its end. */
    struct audit_step record;
    char *prompt; /* its text, or NULL */

    atomic_bool has_process; /* one has been started for its call's command, */
    atomic_int status;       /* and this is its status, or -1 */
    atomic_uint references;

    /* The step table's, under its lock. */
    struct tool_call call;
    struct step_damage damage;
};

#define AUTO_STEP AUTO(step_release)
#define AUTO_TOOL_CALL AUTO(tool_call_release)

/* All of these take NULL. */
struct run_step *step_ref(struct run_step *step);
void step_unref(struct run_step *step);
void step_release(struct run_step **step);

static inline int64_t step_number(const struct run_step *step)
{
    return step ? step->record.number : 0;
}

/* How well an access by the agent itself fits the call, from 0 for not at all. An edit's path
 * may lead through a symlink, so any write in the workspace fits it a little. So does a read there
 * of a file that a command names. workspace may be NULL. */
int tool_call_fits_request(const struct tool_call *call, const struct request *request,
                           const char *workspace);

/* The same for a program that the agent starts. script is the shell code in it, or NULL. */
int tool_call_fits_program(const struct tool_call *call, const struct string_list *argv,
                           const char *script);

void tool_call_release(struct tool_call *call);
