/* audit_step.h - prompts and steps, as they are written to the history and read from it.
 *
 * A step is one tool call of the agent, or where no hook reports any, a command that the run's
 * first program starts. A run numbers its prompts from 1, and its steps too, in order of start.
 * Step 0 has no record: it stands for all that no step accounts for, such as the agent's
 * housekeeping. A run chose all of the text here, and may have made it up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The tool of a step that no hook reported. */
#define STEP_TOOL_COMMAND "command"

struct audit_prompt {
    int64_t number;
    const char *text; /* empty with `prompts off` */

    /* Filled when read back. */
    int64_t started_ms;
    int64_t ended_ms;   /* of its turn; 0 while that lasts, or if its end was never reported */
    const char *answer; /* the agent's last words in that turn, or NULL */
};

enum step_result {
    STEP_OPEN, /* it runs, or the supervisor died */
    STEP_OK,
    STEP_FAILED,
    STEP_UNFINISHED, /* its turn or its run ended first */
};

struct audit_step {
    int64_t number;
    int64_t prompt;       /* its number; 0 for none */
    const char *tool;     /* the agent's name for it, or STEP_TOOL_COMMAND */
    const char *summary;  /* the command, the file, or the like */
    const char *intent;   /* the agent's stated reason, or NULL */
    const char *subagent; /* that made the call, or NULL */
    bool from_hook;       /* else the supervisor saw a command that no hook had announced */

    /* Its end. Its background commands may have effects after that. */
    enum step_result result;
    bool has_status;
    int status; /* its command's, 128+N for a signal */

    /* Filled when read back. */
    int64_t id; /* of its start, as an audit_row's; its events have higher ones */
    int64_t started_ms;
    int64_t ended_ms; /* 0 while it is open */
};

/* NULL for STEP_OPEN. */
static inline const char *step_result_name(enum step_result result)
{
    static const char *const names[] = { 0, "ok", "failed", "unfinished" };
    return names[result];
}
