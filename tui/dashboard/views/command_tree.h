/* command_tree.h - a run's commands, each under the one that started it. Zeroed, it is empty. */
#pragma once

#include "tui/dashboard/model/state.h"

struct command_node {
    int64_t serial, parent, pid;
    int64_t started_ms, ended_ms;
    int64_t status; /* -1 if unknown */
    char *text;
    int depth;
    uint64_t sibling_bits; /* a bit for each depth at which a later sibling follows */
};

struct command_tree {
    struct command_node *nodes; /* in the order shown */
    size_t count;
    struct scroller scroller;
};

/* From a `tree` reply. The cursor stays on its command. */
void command_tree_fill(struct command_tree *tree, const struct hub_link *link,
                       struct json_object *reply);

/* Without the focus it shows the newest commands. run_ended_ms is 0 for a live run. */
void command_tree_draw(struct command_tree *tree, struct area inside, bool focused,
                       int64_t run_ended_ms);
void command_tree_release(struct command_tree *tree);
