/* run_keys.h - keys that act on the run under the cursor, in the Queue and Runs views. */
#pragma once

#include "tui/dashboard/model/state.h"

void run_keys_pause(struct dashboard *dashboard);
void run_keys_stop(struct dashboard *dashboard);
void run_keys_checkpoint(struct dashboard *dashboard);
void run_keys_diff(struct dashboard *dashboard);
void run_keys_publish(struct dashboard *dashboard);

/* Opens a dialog with what a run, live or not, has changed. */
void run_keys_show_diff(struct dashboard *dashboard, struct hub_link *link, int64_t run,
                        const char *label);

/* The arguments are their hints. */
#define RUN_ACTIONS(pause, stop, diff, checkpoint, publish)                                        \
    { { 'z' }, "z", pause, "pause or resume the run", run_keys_pause, NULL },                      \
        { { 'X' }, "X", stop, "stop the run, or a command in its tree", run_keys_stop, NULL },     \
        { { 'v' }, "v", diff, "view what the run has changed", run_keys_diff, NULL },              \
        { { 'c' }, "c", checkpoint, "take a checkpoint for undo", run_keys_checkpoint, NULL },     \
    {                                                                                              \
        { 'p' }, "p", publish, "publish a port on the host's loopback", run_keys_publish, NULL     \
    }
