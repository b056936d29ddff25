/* systemd_scope.h - gets a delegated cgroup from systemd, for a login session that has none.
 *
 * systemd stops the user's service manager, and all of its scopes, when their last session is gone.
 * A session lasts while it has a process, even after logout. So a process that is forked before
 * this call and lives as long as the run, as the launcher does, keeps the run alive. */
#pragma once

#include <stdint.h>

/* Moves this process, which must have no other thread, into a scope of its own if these limits need
 * one. Where that fails it stays where it is, and the supervisor enforces the limits. */
void systemd_scope_enter(const int64_t *limits, const char *workspace);
