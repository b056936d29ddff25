/* system_copy.h - readies a file of the host's to be changed in a system. Broker threads.
 *
 * Overlayfs copies a file to the upper layer before its first change, and from then on it is the
 * system's own, which a run may read. So a change needs the right to read the file, unless it
 * starts from an empty one. And the kernel refuses to copy a file whose owner is not mapped, as
 * root's are not: the broker renames a copy over it. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For an allowed write with request.system set. Returns CALL_AGAIN if it has replaced the file. */
int system_copy_prepare(struct call *call, struct call_file *file);

/* access(2) with W_OK, which scripts try before they write. The kernel would refuse root's files.
 */
int serve_access(struct call *call);
