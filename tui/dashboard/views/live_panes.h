/* live_panes.h - the chosen run's commands and its screen, fetched while they are in sight. */
#pragma once

#include "tui/dashboard/views/command_tree.h"

struct pane_refresh {
    bool fetching;
    int64_t due_ms;
};

struct live_panes {
    struct command_tree tree;
    struct json_object *screen;
    struct pane_refresh tree_refresh, screen_refresh;
    int64_t token;
};

/* Call it first, and whenever another run is chosen. */
void live_panes_reset(struct dashboard *dashboard);
void live_panes_release(struct dashboard *dashboard);

void live_panes_draw_tree(struct dashboard *dashboard, struct known_run *run, struct area inside);
void live_panes_draw_screen(struct dashboard *dashboard, struct known_run *run, struct area inside);
