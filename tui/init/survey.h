/* survey.h - reads a home and a project for `gatehouse init`, and finds lines that may be worth
 * proposing. A repository chose some of the files, so this is done in a job that can only read.
 * Nothing here is safe to show or save: proposal.h decides that. */
#pragma once

#include "share/base/json.h"
#include "supervisor/rules/rulebook.h"

/* Who may have written a file, from the most trusted to the least. */
enum file_author {
    AUTHOR_USER,
    AUTHOR_CHECKOUT, /* a clone does not bring it, but a run may write it: .git/config */
    AUTHOR_PROJECT,
};

struct survey_subject {
    const struct project *project;
    const struct rulebook *rulebook;
    const struct policy *policy;
};

/* Gives an array of findings, which the caller releases. Each has a `line` (null for a mere note),
 * a `reason`, a `file` (null for the environment), its `author`, and perhaps a `warning`. */
int survey_run(const struct survey_subject *subject, struct json_object **findings,
               struct error *error);

/* Whether a line that starts a command is one of those that gatehouse itself has written. */
bool propose_is_startup_line(const char *line);
