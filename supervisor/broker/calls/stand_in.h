/* stand_in.h - descriptors of another file than the one that has the name, such as a masked copy.
 *
 * cp and install refuse a file whose fstat disagrees with the stat of its name, and stat is not
 * trapped. So a stand-in gets one of the watched descriptor numbers, whose fstat is, and that
 * reports the named file's identity. The size stays the stand-in's. A process with threads gets
 * an ordinary descriptor, since those tools have none. Broker threads. */
#pragma once

#include "supervisor/broker/serve/call.h"

#include <sys/stat.h>

struct stand_ins *stand_ins_new(void);

/* As install_fd, for a read-only regular file. `named` is what stat gives for its name. */
int stand_in_install(struct call *call, int fd, int flags, const struct stat *named);

/* fstat and newfstatat, and statx. */
int serve_fstat(struct call *call);
int serve_statx(struct call *call);
