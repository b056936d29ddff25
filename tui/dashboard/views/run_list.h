/* run_list.h - a line for each run, and for each machine that cannot be reached. */
#pragma once

#include "tui/dashboard/model/state.h"

/* Widths; 0 leaves a column out. */
struct run_columns {
    int label, agent, branch, changes, task;
};

/* For the live runs, or with `ended` for all. */
struct run_columns run_list_columns(const struct dashboard *dashboard, bool ended);
void run_list_draw_row(struct pen *pen, struct known_run *run, struct run_columns columns);

/* Asks for the branch and the changes of runs that are in sight, one run at a time. */
void run_list_refresh(struct dashboard *dashboard);

/* Draws the links that are down from that row on, and returns the row after them. */
int run_list_draw_links(const struct dashboard *dashboard, struct area inside, int row);
size_t run_list_links_down(const struct dashboard *dashboard);

/* The pane of the Queue view: live runs, those that wait first if not all fit. */
size_t run_list_live_rows(const struct dashboard *dashboard);
void run_list_draw_live(struct dashboard *dashboard, struct area inside);
