/* host_view.h - in a system, the agent finds the host's files where commands find the system's.
 * Any thread.
 *
 * A command can write all of a system, so whatever the agent loaded from there would be that
 * command's code or settings, with the agent's keys. No list could name all such files. So every
 * path in the system leads the agent to the host, but for a few folders of plain data and the files
 * that the model asks for (calls/tool_files.h).
 *
 * stat and access are not trapped, and still show the system. They give no content and no other
 * path, so they can at most make the agent miss a file. */
#pragma once

#include "supervisor/broker/resolve/resolve.h"

/* Whether the caller's lookup of that path is to be made so. A command that runs one of the host's
 * programs, such as sudo, gets only its libraries from the host. */
bool host_view_applies(const struct sandbox_fs *fs, const struct caller *caller, const char *path);

/* Whether such a lookup finds the host's file at that resolved path. */
bool host_view_serves(const struct sandbox_fs *fs, const char *path);

/* Whether the agent might take code, settings or certificates from that path. */
bool host_view_may_load(const struct plan *plan, const char *path);

/* Whether the path is in /etc, and is not one that the agent or its runtime is known to read. */
bool host_view_is_unrelated_etc_file(const struct plan *plan, const char *path);

/* One step of such a lookup, from the folder that `at` has reached. Returns an O_PATH descriptor,
 * of a symlink itself if flags has O_NOFOLLOW, or -errno. */
int host_view_step(const struct sandbox_fs *fs, struct resolved *at, const char *name,
                   uint64_t flags);

/* At the end of every lookup. Gives a file that host_programs.h has mounted the name that it has on
 * the host, so that the same rules apply to it. */
int host_view_finish(const struct lookup *lookup, struct resolved *at);
