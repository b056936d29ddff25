/* trusted_history.h - one run's view of the versions in its project's trusted history. Any thread
 * but the loop's, except where noted.
 *
 * From the run's first change on, every new commit counts as a run's. So the history that it trusts
 * is fixed from then on, and what has been found in it is cached. */
#pragma once

#include "supervisor/known/known_versions.h"

struct trusted_history;

/* Does no I/O. Any thread. deps must outlive the result. */
struct trusted_history *trusted_history_new(const struct known_deps *deps);

/* Whether the history has the version under one of these paths, which are relative to the
 * repository's top level. With NULL for version: whether its tips or recent commits have any. */
bool trusted_history_has(struct trusted_history *history, const struct string_list *paths,
                         const struct known_version *version);

/* As known_before_change and known_finish. */
int trusted_history_before_change(struct trusted_history *history, const char *path);
void trusted_history_finish(struct trusted_history *history, void (*done)(void *data), void *data);
