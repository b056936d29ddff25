/* risk.h - one sentence on what allowing a request could lead to. It explains, and decides nothing.
 * Text that a run chose comes last, after a colon, so it cannot pass for gatehouse's own words. No
 * I/O. Any thread. The caller frees every char * result. */
#pragma once

#include "policies/content/harmless.h"
#include "policies/policy.h"

/* By the request's kind, op and target alone. Never NULL. */
char *risk_of_request(const struct request *request, const struct decision *decision,
                      const char *workspace);

/* Whether a word of the command says that it publishes or withdraws something. */
bool risk_command_publishes(const struct string_list *argv);

/* By the settings that a change adds or removes. NULL if the file's format is unknown, or its
 * content tells no more than its name does. It parses a run's bytes, so call it in a job. */
char *risk_of_change(const struct content_change *change);

/* A file that a program outside the sandbox runs or obeys. */
struct obeyed_file {
    const char *names; /* globs for the path's end, separated by spaces */
    const char *program;
    const char *effect; /* "PROGRAM will EFFECT." */
};

/* NULL for a path that is not a well-known one. */
const struct obeyed_file *obeyed_file_find(const char *path);
