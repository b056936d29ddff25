/* setup_watch.h - keeps the guards from the user's set-up (supervisor/rules/setup.h) current.
 *
 * The scanned files are looked at before a write is decided: at once after a write that a guard or
 * a person passed, and otherwise a few times a second. inotify would delay the supervisor's exit by
 * several milliseconds, and a user has only 128 instances. Broker threads. */
#pragma once

#include "supervisor/broker/serve/call.h"
#include "supervisor/rules/setup.h"

struct setup_watch *setup_watch_new(void);

/* Returns once any new guards are in force; false if they cannot be found, which ends the run. */
bool setup_watch_check(struct call *call);

/* As setup_try_proposal, and returns once the guards are in force. False if it cannot tell. Any
 * thread but the loop's. */
bool setup_watch_propose(struct broker *broker, const struct setup_proposal *proposal, bool guard,
                         struct string_list *exposed);
