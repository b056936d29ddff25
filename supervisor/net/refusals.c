#include "supervisor/net/refusals.h"

#include "share/base/memory.h"
#include "share/base/table.h"
#include "share/base/units.h"

#include <pthread.h>
#include <string.h>

enum { MOST_KEPT = 32, KEEP_MS = 1000 };

struct refusal {
    uint64_t key;
    int64_t until_ms;
    int family; /* 0 once the other family has been tried */
    enum decider by;
};

struct refusals {
    struct gate *gate;
    pthread_mutex_t lock;
    struct refusal kept[MOST_KEPT];
};

struct refusals *refusals_new(struct gate *gate)
{
    struct refusals *refusals = memory_new(sizeof(*refusals));
    refusals->gate = gate;
    pthread_mutex_init(&refusals->lock, NULL);
    return refusals;
}

static uint64_t key_of(struct process *process, const struct request *request)
{
    AUTO_FREE char *text = string_format("%d %s %s", process_pid(process), request->target,
                                         request->address ? request->address : "");
    return hash_bytes(text, strlen(text));
}

void refusals_note(struct refusals *refusals, struct process *process,
                   const struct request *request, int family, enum decider by)
{
    uint64_t key = key_of(process, request);
    pthread_mutex_lock(&refusals->lock);
    refusals->kept[key % MOST_KEPT] =
        (struct refusal){ key, clock_steady_ms() + KEEP_MS, family, by };
    pthread_mutex_unlock(&refusals->lock);
}

bool refusals_repeat(struct refusals *refusals, struct process *process,
                     const struct request *request, int family)
{
    uint64_t key = key_of(process, request);
    pthread_mutex_lock(&refusals->lock);
    struct refusal *kept = &refusals->kept[key % MOST_KEPT];
    bool recent = kept->key == key && clock_steady_ms() < kept->until_ms;
    bool same_attempt = recent && kept->family != 0 && kept->family != family;
    enum decider by = kept->by;
    if (same_attempt)
        kept->family = 0;
    pthread_mutex_unlock(&refusals->lock);
    if (!recent)
        return false;

    AUTO_RULING struct ruling ruling = { 0 };
    gate_judge(refusals->gate, process, request, &ruling);
    if (same_attempt || ruling.decision.verdict != VERDICT_ASK)
        return same_attempt && ruling.decision.verdict != VERDICT_ALLOW;
    ruling.decision.verdict = VERDICT_DENY;
    ruling.by = by;
    gate_refuse(refusals->gate, process, request, &ruling);
    return true;
}
