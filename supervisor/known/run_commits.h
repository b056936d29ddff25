/* run_commits.h - records which commits runs made or fetched. Any thread but the loop's. Failures
 * are -errno, and folder is the project's known folder.
 *
 * While a run that has changed a file is live, the file `tips` holds the baseline: tips of which
 * every ancestor is either trusted or listed in the file `commits`. Whatever else the repository's
 * refs reach is taken for a run's work. An update lists that in `commits` and moves the baseline
 * on, and the last run's update removes it. After a crash it is still there for the next run. */
#pragma once

#include "supervisor/known/repository.h"

/* Each appends the tips from which the trusted history can be searched. They are safe for good. */
int run_commits_update(const struct known_deps *deps, int folder, struct buffer *tips);

/* Before the run changes a file. Returns the descriptor of a lock, which it holds from then on. */
int run_commits_join(const struct known_deps *deps, int folder, struct buffer *tips);

/* After its last change. Closes the lock. What a failure leaves undone, the next run does. */
void run_commits_leave(const struct known_deps *deps, int folder, int lock);

/* Fills a zeroed struct, for tips that an earlier call gave. */
int run_commits_load_trust(int folder, const struct buffer *tips, struct commit_trust *trust);

#define AUTO_TRUST AUTO(commit_trust_release)
void commit_trust_release(struct commit_trust *trust);
