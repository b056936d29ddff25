/* path_class.h - sorts the paths that a run touches into those that people want listed and those
 * that they want counted. It goes by name, and a run chooses names: a class decides how a change is
 * shown, and never whether it is allowed or recorded. Any thread. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "audit/undo/journal_record.h"

enum path_class {
    PATH_PROJECT, /* in the workspace, and none of the below */
    PATH_OTHER,   /* the same outside it */

    /* These are folded into counts. */
    PATH_GIT, /* objects, refs, reflogs and the index; not hooks or configuration */
    PATH_PACKAGES,
    PATH_BUILD, /* a folder such as dist/, if the workspace's .gitignore names it */
    PATH_CACHE,
    PATH_SYSTEM, /* in the run's own system */
    PATH_TEMPORARY,
    PATH_AGENT_STATE,
    PATH_CLASSES,
};

struct path_classifier {
    const struct audit_run *run; /* borrowed */
    unsigned ignored;            /* a bit for each build folder that .gitignore names */
};

/* Reads the workspace's .gitignore as it is now. */
struct path_classifier path_classifier_of(const struct audit_run *run);

/* By the absolute path alone, which never gives PATH_SYSTEM or a later class. */
enum path_class path_class_of(const struct path_classifier *classifier, const char *path);

/* With what the journal or the history knows. by, the last change at path, may be NULL. */
enum path_class path_class_of_change(const struct path_classifier *classifier, const char *path,
                                     const struct journal_record *by);
enum path_class path_class_of_row(const struct path_classifier *classifier,
                                  const struct audit_row *row);

static inline bool path_class_is_folded(enum path_class class)
{
    return class > PATH_OTHER;
}

/* For JSON: project, other, git, packages, build, cache, system, temporary or agent_state. */
const char *path_class_name(enum path_class class);

/* To follow a count: "within .git", "in packages"... */
const char *path_class_label(enum path_class class);
