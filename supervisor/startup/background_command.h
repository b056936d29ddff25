/* background_command.h - a command that the supervisor itself starts in the sandbox (join.h). It
 * has no input and no terminal, and only the end of its output is kept. Loop thread only. */
#pragma once

#include "supervisor/broker/broker.h"

struct background_command;

struct background_request {
    const struct audit_writer *writer; /* knows what to redact in the output */
    const char *const *argv;
    const char *tool; /* of the step that it becomes */
    const char *summary;

    /* Called once, and never from within background_command_start. The status is 128+N for a
     * signal. */
    void (*ended)(struct background_command *command, int status, void *data);
    void *data;
};

/* Starts it in the workspace. It lasts until the supervisor exits, since what it leaves in the
 * background may go on writing. */
int background_command_start(struct broker *broker, const struct background_request *request,
                             struct background_command **started, struct error *error);

/* On the host; 0 until it runs. */
pid_t background_command_pid(const struct background_command *command);

/* Calls `ended` now if the command is known to have ended. */
void background_command_poll(struct background_command *command);

/* It is about to end with the run: `ended` is not called. With `done`, its step ends well. */
void background_command_dismiss(struct background_command *command, bool done);

/* Appends its last lines, each after a newline, indented and safe on a terminal. Returns whether
 * there are any. */
bool background_command_add_output(struct background_command *command, struct buffer *text);
