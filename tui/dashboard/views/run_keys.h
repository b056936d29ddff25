/* run_keys.h - keys that act on the run under the cursor, in the Queue and Runs views. */
#pragma once

#include "tui/dashboard/views/review_keys.h"

/* NULL, with a message, if there is none, or with `live` if it has ended. */
struct known_run *run_keys_find_run(struct dashboard *dashboard, bool live);

/* Tells each run whether a user is watching it, and whether its resource usage is on the screen. */
void run_keys_tell_watched(struct dashboard *dashboard, bool looking);

void run_keys_pause(struct dashboard *dashboard);
void run_keys_stop(struct dashboard *dashboard);
void run_keys_checkpoint(struct dashboard *dashboard);
void run_keys_publish(struct dashboard *dashboard);
void run_keys_take_over(struct dashboard *dashboard);
void run_keys_shell(struct dashboard *dashboard);
void run_keys_mark_reviewed(struct dashboard *dashboard);
void run_keys_mark_all_reviewed(struct dashboard *dashboard);

/* The arguments are their hints, and when to show those. */
#define LIVE_RUN_ACTIONS(pause, stop, checkpoint, publish, applies)                                \
    { { 'z' }, "z", pause, "pause or resume the run", run_keys_pause, applies },                   \
        { { 'X' }, "X", stop, "stop the run, or a command in its tree", run_keys_stop, applies },  \
        { { 'c' }, "c", checkpoint, "take a checkpoint for undo", run_keys_checkpoint, applies },  \
    {                                                                                              \
        { 'p' }, "p", publish, "publish a port on the host's loopback", run_keys_publish, applies  \
    }

#define RUN_ACTIONS(pause, stop, diff, checkpoint, publish)                                        \
    { { 'v' }, "v", diff, "view what the run has changed", review_keys_diff, NULL },               \
        LIVE_RUN_ACTIONS(pause, stop, checkpoint, publish, NULL)
