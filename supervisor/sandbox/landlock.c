#include "supervisor/sandbox/landlock.h"

#include "share/base/path.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/mounts.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* Newer than the oldest supported headers. */
enum {
    ACCESS_REFER = 1 << 13,
    ACCESS_TRUNCATE = 1 << 14,
    ACCESS_RESOLVE_UNIX = 1 << 16,
    NET_BIND_AND_CONNECT = 3,
    SCOPE_ABSTRACT = 1,
    SCOPE_SIGNAL = 2,
};

enum {
    ACCESS_CHANGES = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                     LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                     LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM,
};

struct ruleset_attributes {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
};

/* A grant that fails leaves the run with less, so it is no error. */
static void grant(int ruleset, const char *path, uint64_t access)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { access, fd };
    if (fd >= 0)
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* mq_open and TIOCGPTPEER open files without a path that the broker could see. Both filesystems are
 * the run's own. */
static void grant_own_filesystems(const struct plan *plan, int ruleset, uint64_t access)
{
    AUTO_FREE char *queues = path_join(plan->folder, MOUNTS_QUEUES);
    grant(ruleset, "/dev/pts", access);
    grant(ruleset, queues, access);
}

int landlock_prepare(const struct plan *plan, int version, bool joins, struct error *error)
{
    uint64_t scopes = SCOPE_ABSTRACT | (joins ? 0 : SCOPE_SIGNAL);
    uint64_t reading = plan->walled ? LANDLOCK_ACCESS_FS_READ_FILE : 0;
    struct ruleset_attributes handled = {
        .files = ACCESS_CHANGES | reading | (version >= LANDLOCK_WITH_REFER ? ACCESS_REFER : 0) |
                 (version >= LANDLOCK_WITH_TRUNCATE ? ACCESS_TRUNCATE : 0) |
                 (version >= LANDLOCK_WITH_UNIX ? ACCESS_RESOLVE_UNIX : 0),
        .network = version >= LANDLOCK_WITH_TCP ? NET_BIND_AND_CONNECT : 0,
        .scopes = version >= LANDLOCK_WITH_SCOPES ? scopes : 0,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0)
        return error_errno(error, errno, "cannot make a Landlock ruleset");
    if (plan->isolation == ISOLATION_NAMESPACES)
        grant_own_filesystems(plan, ruleset, LANDLOCK_ACCESS_FS_WRITE_FILE | reading);
    if (plan->walled && plan->own_program)
        grant(ruleset, plan->own_program, reading);
    for (size_t i = 0; i < plan->readable.count; i++)
        grant(ruleset, plan->readable.items[i], reading);
    /* At each open Landlock climbs the path until it has found the right to truncate as well, which
     * adds a fifteenth to a search if that takes it to the root. Every way to truncate is trapped.
     */
    for (size_t i = 0; version >= LANDLOCK_WITH_TRUNCATE && i < plan->writable.count; i++)
        grant(ruleset, plan->writable.items[i], ACCESS_TRUNCATE);
    return ruleset;
}

int landlock_scope_signals(int version, struct error *error)
{
    if (version < LANDLOCK_WITH_SCOPES)
        return 0;
    struct ruleset_attributes handled = { .scopes = SCOPE_SIGNAL };
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(error, errno, "cannot make a Landlock ruleset");
    return landlock_enter(ruleset, error);
}

int landlock_enter(int ruleset, struct error *error)
{
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return error_errno(error, errno, "cannot enter the Landlock ruleset");
    return 0;
}
