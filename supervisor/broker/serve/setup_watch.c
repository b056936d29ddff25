#include "supervisor/broker/serve/setup_watch.h"

#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/core/loop_post.h"

enum { SETUP_CHECK_MS = 250 };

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

static bool follow_changes(const struct broker_deps *deps)
{
    struct error error;
    int result = setup_rescan(deps->setup, deps->launcher, &error);
    if (result < 0)
        notices_stop_run(deps->notices, error.message);
    if (result <= 0)
        return result == 0;
    struct guards_reload reload = { .deps = deps };
    sem_init(&reload.done, 0, 0);
    loop_post(deps->loop, start_reload, &reload);
    TEMP_FAILURE_RETRY(sem_wait(&reload.done));
    sem_destroy(&reload.done);
    return reload.result == 0;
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
