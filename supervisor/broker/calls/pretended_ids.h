/* pretended_ids.h - the user and group ids that a process in a system is told it has. Broker
 * threads.
 *
 * The kernel's ids never change, and no rule looks at these, so they give no authority. They only
 * satisfy programs that want to be root, or to give root up. In a system the calls that read and
 * set ids are trapped, and answered here by the kernel's rules. */
#pragma once

#include "supervisor/broker/serve/call.h"

#include <sys/resource.h>

/* Every fork and exec inherits this limit, which Linux does not enforce. Its soft value says which
 * ids a process has, so the run's own attempts to set it are ignored. */
#define IDS_RESOURCE RLIMIT_RSS

struct pretended_ids *pretended_ids_new(void);

/* Whether the run has a system, in which the caller's effective user id is 0. */
bool pretended_ids_is_root(struct call *call);

/* Whether chown is to succeed with no effect. Root may name any ids. A server that has given up
 * root may name its own, as Exim does for each message. */
bool pretended_ids_may_chown(struct call *call, uid_t user, gid_t group);

/* What sudo asks for. -EINVAL in a run with no system. */
int pretended_ids_become_root(struct call *call);

/* Whether sudo's library is to show the caller the files of this mount as root's. */
bool pretended_ids_root_owns(struct call *call, uint64_t mount);

/* For PR_SET_KEEPCAPS, after which a program such as setpriv sets its user before its groups. */
int pretended_ids_keep_rights(struct call *call);

/* All files that a run makes belong to the real user, and servers such as PostgreSQL refuse a
 * folder that is not their own. So any user but root becomes the real one again at an exec. */
void pretended_ids_before_exec(struct call *call);

/* The shape's fixed flags for the calls below. */
enum { IDS_OF_USER = 0, IDS_OF_GROUP = 1, IDS_EFFECTIVE = 2 };

int serve_get_id(struct call *call);
int serve_get_ids(struct call *call);
int serve_getgroups(struct call *call);
int serve_set_id(struct call *call);
int serve_set_two_ids(struct call *call);
int serve_set_three_ids(struct call *call);
int serve_setgroups(struct call *call);
