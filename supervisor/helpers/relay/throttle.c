#include "supervisor/helpers/relay/throttle.h"

#include "share/base/memory.h"
#include "share/base/units.h"

/* Small shares keep an interactive connection responsive beside a download. */
enum { TICK_MS = 10, BURST_MS = 100, SHARE_MS = 5 };

struct throttle {
    double bytes_per_ms;
    double credit;
    int64_t credited_ms;
    TAILQ_HEAD(, throttle_turn) waiting;
    struct throttle_turn *resumed;
    uv_timer_t timer;
    void (*reached)(void *data);
    void *data;
};

struct throttle *throttle_new(uv_loop_t *loop, int64_t bytes_per_second,
                              void (*reached)(void *data), void *data)
{
    struct throttle *throttle = memory_new(sizeof(*throttle));
    throttle->bytes_per_ms = bytes_per_second / 1000.0;
    throttle->reached = reached;
    throttle->data = data;
    TAILQ_INIT(&throttle->waiting);
    uv_timer_init(loop, &throttle->timer);
    throttle->timer.data = throttle;
    return throttle;
}

static void add_credit(struct throttle *throttle)
{
    int64_t now_ms = clock_steady_ms();
    double max = 1 + throttle->bytes_per_ms * BURST_MS;
    throttle->credit += throttle->bytes_per_ms * (now_ms - throttle->credited_ms);
    throttle->credited_ms = now_ms;
    if (throttle->credit > max)
        throttle->credit = max;
}

static void tick(uv_timer_t *timer)
{
    struct throttle *throttle = timer->data;
    add_credit(throttle);
    while (throttle->credit >= 1 && (throttle->resumed = TAILQ_FIRST(&throttle->waiting))) {
        throttle_leave(throttle, throttle->resumed);
        throttle->resumed->resume(throttle->resumed->data);
    }
    throttle->resumed = NULL;
}

size_t throttle_allow(struct throttle *throttle, struct throttle_turn *turn, size_t max)
{
    if (throttle->bytes_per_ms == 0)
        return max;
    add_credit(throttle);
    if (throttle->credit >= 1 && (TAILQ_EMPTY(&throttle->waiting) || turn == throttle->resumed)) {
        double share = 1 + throttle->bytes_per_ms * SHARE_MS;
        if (share > throttle->credit)
            share = throttle->credit;
        return share < max ? (size_t)share : max;
    }
    if (TAILQ_EMPTY(&throttle->waiting))
        uv_timer_start(&throttle->timer, tick, TICK_MS, TICK_MS);
    if (!turn->waiting)
        TAILQ_INSERT_TAIL(&throttle->waiting, turn, link);
    turn->waiting = true;
    if (throttle->reached)
        throttle->reached(throttle->data);
    throttle->reached = NULL;
    return 0;
}

void throttle_spend(struct throttle *throttle, size_t bytes)
{
    throttle->credit -= bytes;
}

void throttle_leave(struct throttle *throttle, struct throttle_turn *turn)
{
    if (!turn->waiting)
        return;
    turn->waiting = false;
    TAILQ_REMOVE(&throttle->waiting, turn, link);
    if (TAILQ_EMPTY(&throttle->waiting))
        uv_timer_stop(&throttle->timer);
}
