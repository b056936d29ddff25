/* host_view_calls.h - the calls that need more than a lookup to keep to resolve/host_view.h.
 *
 * A program that resolves a path by readlink, or by an O_PATH descriptor, would be led by a symlink
 * in the system to any file. So those are trapped too, in a system that has the host's agent.
 * They are trapped in any other run with an agent for the sake of agent_links.h. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

int serve_readlink(struct call *call);

/* For an open with O_PATH, once the path is read. Returns CALL_CONTINUE, -errno, or 0 if a
 * descriptor for reading must stand in. */
int host_view_check_path_only(struct call *call, struct call_file *file, int flags);

/* For an open to read, given the result of file_resolve. Returns the new result. */
int host_view_finish_read(struct call *call, struct call_file *file, int resolved);
