/* hook_message.h - what an agent gives to a hook, whichever agent it is. */
#pragma once

#include "share/base/json.h"

enum hook_action {

    HOOK_PROMPT,
    HOOK_CALL,
    HOOK_CALL_DONE,
    HOOK_CALL_FAILED,
    HOOK_TURN_END,
    HOOK_IDLE,
};

enum hook_agent { HOOK_CLAUDE = 1, HOOK_CODEX = 2, HOOK_GEMINI = 4 };

struct hook_event {
    const char *name;
    enum hook_action action;
    unsigned agents;      /* that are asked to report it */
    const char *text_key; /* of the prompt or the answer */
};

/* Ends with a NULL name. */
extern const struct hook_event hook_events[];

/* NULL if there is none. */
const struct hook_event *hook_event_find(const char *name);

/* A message is flattened to these parts (see job.h), and then one for each absolute path that its
 * call names. An empty part does not apply. */
enum hook_part {
    HOOK_PART_EVENT,
    HOOK_PART_TEXT,
    HOOK_PART_ID,
    HOOK_PART_TOOL,
    HOOK_PART_SUMMARY,
    HOOK_PART_INTENT,
    HOOK_PART_SUBAGENT,
    HOOK_PART_COMMAND,
    HOOK_PART_PATTERN,
    HOOK_PART_HOST,
    HOOK_PART_ERROR, /* not empty if the call has failed */
    HOOK_PART_COUNT,
};

enum {
    MAX_HOOK_TEXT = 128 << 10, /* the kernel's bound on an argument, and so on a command */
    MAX_HOOK_PATHS = 200,
};

/* Any thread; but the message is a run's, so call it in a confined process. */
void hook_message_flatten(struct json_object *message, struct buffer *parts);
