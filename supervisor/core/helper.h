/* helper.h - a confined process that parses bytes which a run or a server chose, so that the
 * supervisor does not. A helper gets descriptors and messages, and can reach nothing else.
 *
 * To add one, define a struct helper_spec and its messages in a folder of supervisor/helpers/, and
 * call helper_new where it is needed. Check each message that it sends: it may have been
 * compromised. Loop thread only. */
#pragma once

#include "supervisor/core/confine.h"
#include "supervisor/core/launcher.h"

/* The helper's side. Its functions run in the helper's process. */
struct helper_spec {
    const char *process_name;         /* up to 15 bytes */
    const char *title;                /* as in "the TITLE helper has failed" */
    size_t max_message_size;          /* of those that it sends */
    const struct allowed_call *calls; /* beyond those of confine_helper */
    size_t call_count;

    /* Only with helper_start_now: runs before the process is confined. May be NULL. */
    int (*prepare)(void *argument, struct error *error);

    /* Returns the state that receive is given. argument is helper_start_now's, or NULL. */
    void *(*start)(uv_loop_t *loop, struct channel *supervisor, void *argument);
    void (*receive)(struct message *message, void *state);
};

/* The supervisor's side. */
struct helper_handlers {
    /* Returns false if no honest helper could have sent the message; the helper then fails. */
    bool (*received)(const struct message *message, void *data);

    /* The process has died or been killed, and the person has been told. */
    void (*failed)(void *data);
    const char *consequence; /* of a failure, for that notice */
};

struct helper;

/* Starts nothing yet. It lasts until the supervisor exits. */
struct helper *helper_new(const struct helper_spec *spec, struct launcher *launcher,
                          const struct notices *notices, const struct helper_handlers *handlers,
                          void *data);

/* Takes over the message's descriptors. If no process runs, the launcher starts one. -EPIPE if it
 * cannot, or after a few have failed. */
int helper_send(struct helper *helper, struct message message);

/* For a helper that needs the supervisor's memory, or files: forks the supervisor, which must have
 * no other thread, and waits until the child is confined. Such a helper is never started again. */
int helper_start_now(struct helper *helper, void *argument, struct error *error);

bool helper_is_running(const struct helper *helper);

/* Receives messages without the loop. False if the helper does not run, or none came in time. */
bool helper_wait(struct helper *helper, int timeout_ms);

/* Kills a helper that has stopped answering, as if it had died. */
void helper_fail(struct helper *helper);

/* Ends it for good and without a notice. It has up to grace_ms to exit by itself. */
void helper_stop(struct helper *helper, int grace_ms);
