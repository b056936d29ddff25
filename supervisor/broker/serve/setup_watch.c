#include "supervisor/broker/serve/setup_watch.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/loop_post.h"

enum { SETUP_CHECK_MS = 250, MAX_PROPOSAL_SCANS = 4 };

struct setup_watch {
    pthread_mutex_t lock; /* held for the whole check, so that other writes wait for it too */
    bool failed;
    atomic_llong checked_ms;
    atomic_ullong checked_writes;
};

struct guards_reload {
    const struct broker_deps *deps;
    sem_t done;
    int result;
};

struct setup_watch *setup_watch_new(void)
{
    struct setup_watch *watch = memory_new(sizeof *watch);
    pthread_mutex_init(&watch->lock, NULL);
    watch->checked_ms = clock_steady_ms();
    return watch;
}

static void on_reloaded(int result, void *data)
{
    struct guards_reload *reload = data;
    reload->result = result;
    sem_post(&reload->done);
}

static void start_reload(void *data)
{
    struct guards_reload *reload = data;
    reload->deps->reload(on_reloaded, reload, reload->deps->data);
}

static bool apply_guards(const struct broker_deps *deps)
{
    struct guards_reload reload = { .deps = deps };
    sem_init(&reload.done, 0, 0);
    loop_post(deps->loop, start_reload, &reload);
    TEMP_FAILURE_RETRY(sem_wait(&reload.done));
    sem_destroy(&reload.done);
    return reload.result == 0;
}

static bool follow_changes(const struct broker_deps *deps)
{
    struct error error;
    int result = setup_rescan(deps->setup, deps->launcher, &error);
    if (result < 0)
        notices_stop_run(deps->notices, error.message);
    return result <= 0 ? result == 0 : apply_guards(deps);
}

static bool is_due(const struct setup_watch *watch, uint64_t writes, int64_t now_ms)
{
    return writes > watch->checked_writes || now_ms - watch->checked_ms >= SETUP_CHECK_MS;
}

bool setup_watch_check(struct call *call)
{
    struct setup_watch *watch = call->broker->setup_watch;
    uint64_t writes = decider_counts(call->deps->decider).guarded_writes;
    int64_t now_ms = clock_steady_ms();
    if (!is_due(watch, writes, now_ms))
        return true;
    pthread_mutex_lock(&watch->lock);
    if (!watch->failed && is_due(watch, writes, now_ms))
        watch->failed = !follow_changes(call->deps);
    bool current = !watch->failed;
    if (current) {
        watch->checked_writes = writes;
        watch->checked_ms = now_ms;
    }
    pthread_mutex_unlock(&watch->lock);
    return current;
}

/* Until a named file is guarded, the run can change what that one names in turn. So the scan is
 * repeated until it adds no guard. */
bool setup_watch_propose(struct broker *broker, const struct setup_proposal *proposal, bool guard,
                         struct string_list *exposed)
{
    struct setup_watch *watch = broker->setup_watch;
    const struct broker_deps *deps = &broker->deps;
    int result = 1;
    pthread_mutex_lock(&watch->lock);
    watch->failed = watch->failed || !follow_changes(deps);
    for (int scans = 0; !watch->failed && result > 0 && scans < MAX_PROPOSAL_SCANS; scans++) {
        AUTO_POLICY struct policy *policy = decider_policy(deps->decider);
        result = setup_try_proposal(deps->setup, deps->launcher, policy, proposal, guard, exposed);
        watch->failed = result > 0 && !apply_guards(deps);
    }
    pthread_mutex_unlock(&watch->lock);
    return result == 0;
}
