/* parts.h - the parts of one supervisor, for those that work with several. run.c fills it in before
 * the command is released; it does not change afterwards, and lasts until the process exits. */
#pragma once

#include "supervisor/core/loop_post.h"
#include "supervisor/decide/queue.h"
#include "supervisor/rules/rulebook.h"
#include "supervisor/sandbox/sandbox.h"

struct parts {
    uv_loop_t *loop;
    struct loop_post *post;
    const struct audit_run *run;
    const struct project *project;
    const struct settings *settings; /* as at the start */
    struct rulebook *rulebook;
    struct audit_writer *writer;
    struct sandbox *sandbox;
    struct processes *processes;
    struct gate *gate;
    struct queue *queue;
    struct pause *pause;
    struct limits *limits;
    struct net *net;
    struct http *http;
    struct journal *journal;   /* NULL with `undo off` or --ephemeral */
    struct terminal *terminal; /* NULL where the streams pass straight through */
    struct control *control;
};

/* These three are run.c's. */

/* Takes over a policy, puts it in force and judges all that waits, and every connection, again.
 * Loop thread. */
void run_use_policy(struct parts *parts, struct policy *policy, int64_t expires_ms);

/* Ends the run: SIGTERM, and SIGKILL after a grace period. why is recorded and shown. Any thread.
 */
void run_stop(struct parts *parts, const char *why);

/* Tells the person something that matters: it is recorded as a note with this op, sent to the
 * dashboards, and printed where that spoils no screen. Any thread. */
void run_announce(struct parts *parts, const char *op, const char *text);
