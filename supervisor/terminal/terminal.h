/* terminal.h - the supervisor's end of a run's pty: it keeps the screen, and passes bytes to and
 * from the viewers that are attached. Loop thread only. */
#pragma once

#include "share/base/json.h"
#include "supervisor/decide/parts.h"

/* Sets parts->terminal. viewer is a connected socket to the terminal that started the run, or -1
 * for a detached run. The run ends if that viewer goes without having detached. */
int terminal_start(struct parts *parts, int viewer, struct error *error);

/* Takes over a control connection whose `attach` has been answered. */
void terminal_attach(struct terminal *terminal, int viewer);

/* The command has stopped by itself, as on Ctrl-Z. */
void terminal_command_stopped(struct terminal *terminal);

/* The run is over: passes on the last output, the status and a last message (or NULL). */
void terminal_finish(struct terminal *terminal, int status, const char *message);

/* Grows whenever the screen changes. */
uint64_t terminal_version(struct terminal *terminal);

/* The screen as the `screen` reply of the control protocol has it. */
void terminal_describe(struct terminal *terminal, struct json_object *reply);
