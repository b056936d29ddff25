/* terminal.h - the supervisor's end of a run's pty. The screen helper reads and writes it; the
 * supervisor never looks at the run's output. Loop thread only. */
#pragma once

#include "audit/store/audit_run.h"
#include "share/base/json.h"
#include "supervisor/core/launcher.h"
#include "supervisor/sandbox/sandbox.h"

struct terminal;

/* Takes over viewer, a connected socket to the terminal that started the run, or -1 for a detached
 * run. The run ends if that viewer goes without having detached. Once it is detached, its output is
 * kept. */
int terminal_start(struct sandbox *sandbox, struct launcher *launcher,
                   const struct notices *notices, const struct audit_run *run, int viewer,
                   struct terminal **started, struct error *error);

/* The pty of a command that has joined the run. The descriptors stay the caller's. */
struct joined_terminal {
    pid_t command; /* as sandbox_join gave it */
    int master;
    int viewer;
    void (*hang_up)(void *data); /* the viewer has gone; never called after terminal_finish */
    void *data;
};

/* Call terminal_finish even if this fails. */
int terminal_start_joined(struct sandbox *sandbox, struct launcher *launcher,
                          const struct notices *notices, const struct joined_terminal *joined,
                          struct terminal **started, struct error *error);

/* Calls back with typed or pasted text that names a path in /tmp, before the run gets it. */
void terminal_watch_paths(struct terminal *terminal, void (*named)(const char *text, void *data),
                          void *data);

/* Takes over a control connection whose `attach` has been answered. With owner, it counts as the
 * viewer that started the run; that viewer reattaches this way after the helper has failed. */
void terminal_attach(struct terminal *terminal, int viewer, bool owner);

/* The command has stopped by itself, as on Ctrl-Z. */
void terminal_command_stopped(struct terminal *terminal);

/* The run is over: passes on the last output, the status and a last message (or NULL). */
void terminal_finish(struct terminal *terminal, int status, const char *message);

/* Calls back once, perhaps from within this call, with the fields of the control protocol's
 * `screen` reply; only the version if that is known_version. screen is NULL if the helper has
 * failed. */
void terminal_describe(struct terminal *terminal, uint64_t known_version,
                       void (*described)(struct json_object *screen, void *data), void *data);

/* Adds a line of gatehouse's own text, unless a program has made the terminal raw to draw there. */
void terminal_print(struct terminal *terminal, const char *text);
