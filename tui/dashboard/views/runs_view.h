/* runs_view.h - the Runs view: the live runs and those to review, above the chosen one's timeline,
 * or its commands and screen. */
#pragma once

#include "tui/dashboard/views/command_tree.h"

enum runs_pane { PANE_RUN_LIST, PANE_TIMELINE, PANE_TREE, PANE_SCREEN, RUNS_PANES };

extern const struct dashboard_view runs_view;

/* The run that a key applies to, on that machine (NULL: any). In order: the one under the queue's
 * cursor, the one chosen here, the one whose terminal this is, the oldest live one. May be NULL. */
struct known_run *runs_view_current_run(const struct dashboard *dashboard,
                                        const struct hub_link *link);

/* The command under the cursor while the tree has the focus; else NULL. */
const struct command_node *runs_view_command(const struct dashboard *dashboard);
