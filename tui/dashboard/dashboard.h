/* dashboard.h - runs the dashboard on the terminal of standard input and output. Main thread only.
 * It may be called repeatedly. It restores the terminal on every exit, signals included, and leaves
 * no child or handler behind.
 *
 * Its folders, lowest first:
 *   widgets/  ncurses drawing, key input and terminal modes
 *   link/     the connection to each machine's hub (see tui/hub/hub.h)
 *   model/    the runs and requests that the hubs have reported, and the queue's cursor
 *   answers/  sending answers, and preparing rules
 *   views/    the four views, and the overlays on top of them
 * The files here are the main loop, which routes keys and hub events and paints the screen. */
#pragma once

#include "share/base/error.h"
#include "tui/dashboard/model/dashboard_options.h"

/* A signal that ends it is raised again once the terminal and the caller's handlers are back. */
int dashboard_run(const struct dashboard_options *options, struct error *error);
