/* gate.h - every decision passes here: the rules in force, earlier answers, and the record.
 * Any thread. */
#pragma once

#include "audit/writer.h"
#include "policies/settings.h"
#include "supervisor/process/process.h"

struct gate;

enum on_ask { ON_ASK_WAIT, ON_ASK_DENY, ON_ASK_ALLOW };

enum { MOST_REASON = 200 };

struct ruling {
    struct decision decision;
    enum decider by;
    struct policy *policy; /* keeps decision.rule alive */
    int64_t request_id;    /* if it was queued */
    uint64_t event;        /* if the queue has recorded it already, with its result pending */
    char reason[MOST_REASON + 1]; /* a person's, or gatehouse's own; may be empty */
};

#define AUTO_RULING AUTO(ruling_release)
void ruling_release(struct ruling *ruling);
void ruling_copy(struct ruling *to, const struct ruling *from);

/* Never waits. On VERDICT_ASK the caller takes the request to the queue. */
void gate_judge(struct gate *gate, struct process *process, const struct request *request,
                struct ruling *ruling);

/* Records an allowed request with its result, and returns the event's number. After RESULT_PENDING
 * the caller writes an outcome for that event. */
uint64_t gate_record(struct gate *gate, struct process *process, const struct request *request,
                     const struct ruling *ruling, int result);

/* Records a refusal and tells the process of it on its standard error. A part that refuses
 * something by itself passes a zeroed ruling with BY_DEFAULT and a reason. */
void gate_refuse(struct gate *gate, struct process *process, const struct request *request,
                 const struct ruling *ruling);

/* A new reference to the policy in force. */
struct policy *gate_policy(struct gate *gate);

struct gate_counts {
    uint64_t refusals;
    bool read_secret;
};

struct gate_counts gate_counts(struct gate *gate);
