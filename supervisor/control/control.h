/* control.h - a run's control socket; share/doc/protocol.md has the messages. Loop thread only. */
#pragma once
#include "supervisor/broker/broker.h"
#include "supervisor/decide/queue.h"
#include "supervisor/net/net.h"
#include "supervisor/outside/outside_command.h"
#include "supervisor/process/pause.h"
#include "supervisor/process/step_table.h"
#include "supervisor/rules/rulebook.h"
#include "supervisor/terminal/terminal.h"
#include "supervisor/undo/journal.h"
#include "supervisor/undo/lost_work.h"

struct control;

/* What the operations look at and act on. */
struct control_deps {
    uv_loop_t *loop;
    const struct notices *notices;
    const struct audit_run *run;
    const struct settings *settings; /* as at the start */
    struct rulebook *rulebook;
    struct audit_writer *writer;
    struct sandbox *sandbox;
    struct steps *steps;
    struct processes *processes;
    struct decider *decider;
    struct queue *queue;
    struct pause *pause;
    struct net *net;
    const struct outside *outside;
    struct launcher *launcher;
    struct limits *limits; /* NULL where none is set */
    struct broker *broker;
    struct lost_work *lost_work;
    struct journal *journal;   /* NULL with `undo off` or --ephemeral */
    struct terminal *terminal; /* NULL where the streams pass straight through */

    /* Takes over a policy and puts it in force. expires_ms is as rulebook_policy gives it. */
    void (*use_policy)(struct policy *policy, int64_t expires_ms, void *data);
    void *data;
};

/* Starts listening, and runs the `notify` line when something starts to wait. */
int control_start(const struct control_deps *deps, struct control **started, struct error *error);

/* Sends a `notice` event to those that watch. */
void control_notice(struct control *control, const char *op, const char *text);

typedef void control_reloaded(int result, void *data);

/* Reads the saved rules again, off the loop, and hands the result to use_policy. Then it calls
 * reloaded, unless that is NULL. */
void control_reload(struct control *control, control_reloaded *reloaded, void *data);

/* Tells those that watch that the run has ended, and removes the sockets. */
void control_stop(struct control *control, int status);

/* Runs the `notify` line for the run's end. Call it last, when the history is complete. */
void control_notify_end(struct control *control, const char *state, int status);
