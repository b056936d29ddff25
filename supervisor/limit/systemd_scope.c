#include "supervisor/limit/systemd_scope.h"

#include "audit/undo/run_tool.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/limit/cgroup.h"

#include <inttypes.h>

enum { TIMEOUT_MS = 5000, LOOK_AGAIN_US = 1000 };

/* A service's or a container's cgroup is never left, since its limits would be left behind too. */
static bool needs_scope(const int64_t *limits)
{
    if (!limits[LIMIT_MEMORY] && !limits[LIMIT_PROCESSES] && !limits[LIMIT_CPU])
        return false;
    AUTO_FREE char *own = cgroup_own_folder();
    AUTO(cgroup_release) struct cgroup cgroup;
    cgroup_plan(&cgroup, own, limits);
    return own && !cgroup.parent_path && text_starts(path_name(own), "session-");
}

static bool is_in(const char *scope)
{
    AUTO_FREE char *own = cgroup_own_folder();
    return own && text_equal(path_name(own), scope);
}

void systemd_scope_enter(const int64_t *limits, const char *workspace)
{
    if (!needs_scope(limits))
        return;
    AUTO_FREE char *pid = string_format("%d", getpid());
    AUTO_FREE char *scope = string_format("gatehouse-%s-%" PRId64 ".scope", pid, clock_wall_ms());
    /* clang-format off */
    const char *const argv[] = {
        "busctl", "--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
        "org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail",
        "4",
        "PIDs", "au", "1", pid,
        "Delegate", "b", "true",
        "CollectMode", "s", "inactive-or-failed",
        "Description", "s", "gatehouse run",
        "0", NULL,
    };
    /* clang-format on */
    AUTO_BUFFER struct buffer output = { 0 };
    const struct tool_options options = { .timeout_ms = TIMEOUT_MS };
    if (run_tool_with(workspace, argv, &options, &output, &(struct error){ "" }) != 0)
        return;
    /* The call returns once systemd has queued the job. */
    for (int64_t end_ms = clock_steady_ms() + TIMEOUT_MS;
         !is_in(scope) && clock_steady_ms() < end_ms;)
        usleep(LOOK_AGAIN_US);
}
