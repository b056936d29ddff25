/* Decides a call's requests, and holds the call while a person decides. */
#include "share/base/memory.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/call.h"
#include "supervisor/broker/serve/setup_watch.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/decide/once_grants.h"
#include "supervisor/decide/queue.h"

#include <string.h>

/* The world may change while a call waits, so after an answer it is served from the start. An
 * approval lets the same request through that second time. */
struct approval {
    struct approval *next;
    struct buffer key;
    struct ruling ruling;
};

/* On the broker thread's stack, which stays until the loop has posted one of the semaphores. */
struct held_call {
    const struct broker_deps *deps;
    struct process *process;
    const struct request *request;
    struct ruling *ruling;
    struct ticket *ticket;
    bool restarting;
    bool answered;
    sem_t *answer;
    sem_t withdrawn;
};

static void on_answer(const struct ruling *ruling, void *data)
{
    struct held_call *hold = data;
    ruling_release(hold->ruling);
    ruling_copy(hold->ruling, ruling);
    hold->answered = true;
    sem_post(hold->answer);
}

static void ask(void *data)
{
    struct held_call *hold = data;
    hold->ticket =
        queue_ask(hold->deps->queue, hold->process, hold->request, hold->ruling, on_answer, hold);
}

static void withdraw(void *data)
{
    struct held_call *hold = data;
    if (!hold->answered)
        queue_withdraw(hold->ticket, hold->restarting);
    sem_post(&hold->withdrawn);
}

static void end_hold(struct held_call *hold)
{
    sem_init(&hold->withdrawn, 0, 0);
    loop_post(hold->deps->loop, withdraw, hold);
    while (sem_wait(&hold->withdrawn) < 0)
        continue;
}

int ask_without_call(const struct broker_deps *deps, struct process *process,
                     const struct request *request, struct ruling *ruling, sem_t *wake)
{
    struct held_call hold = { deps, process, request, ruling, .answer = wake };
    loop_post(deps->loop, ask, &hold);
    while (sem_wait(wake) < 0)
        continue;
    end_hold(&hold);
    return hold.answered ? 0 : -ECANCELED;
}

static int hold_for_answer(struct call *call, const struct request *request, struct ruling *ruling)
{
    sem_t answer;
    sem_init(&answer, 0, 0);
    struct held_call hold = { call->deps, call->process, request, ruling, .answer = &answer };
    loop_post(call->deps->loop, ask, &hold);
    int result = call_wait(call, &answer);
    if (result == 0)
        return 0;
    hold.restarting = result == CALL_RESTART;
    end_hold(&hold);
    if (hold.answered && result != CALL_GONE)
        return 0;
    return result == -EAGAIN ? call_refuse(call, request, "too many calls wait already") : result;
}

int call_refuse(struct call *call, const struct request *request, const char *why)
{
    struct ruling ruling = { .by = BY_DEFAULT };
    snprintf(ruling.reason, sizeof ruling.reason, "%s", why);
    decide_record_refused(call->deps->decider, call->process, request, &ruling);
    return -EACCES;
}

static bool use_approval(struct call *call, const struct request *request, struct ruling *ruling)
{
    if (!call->approvals)
        return false;
    AUTO_BUFFER struct buffer key = { 0 };
    request_add_key(&key, request);
    for (struct approval *approval = call->approvals; approval; approval = approval->next)
        if (approval->key.length == key.length &&
            memcmp(approval->key.data, key.data, key.length) == 0) {
            ruling_copy(ruling, &approval->ruling);
            return true;
        }
    return false;
}

static void add_approval(struct call *call, const struct request *request,
                         const struct ruling *ruling)
{
    struct approval *approval = memory_new(sizeof *approval);
    request_add_key(&approval->key, request);
    ruling_copy(&approval->ruling, ruling);
    approval->next = call->approvals;
    call->approvals = approval;
}

int call_ask_or_refuse(struct call *call, const struct request *request, struct ruling *ruling)
{
    if (ruling->decision.verdict == VERDICT_ALLOW)
        return 0;
    if (!call_is_valid(call))
        return CALL_GONE;
    int result =
        ruling->decision.verdict == VERDICT_ASK ? hold_for_answer(call, request, ruling) : 0;
    if (result < 0)
        return result;
    if (ruling->decision.verdict != VERDICT_ALLOW) {
        decide_record_refused(call->deps->decider, call->process, request, ruling);
        return -EACCES;
    }
    add_approval(call, request, ruling);
    return CALL_AGAIN;
}

void call_decide(struct call *call, const struct request *request, struct ruling *ruling)
{
    if (request->kind == KIND_WRITE && !request->scratch && !setup_watch_check(call))
        *ruling = (struct ruling){ .by = BY_DEFAULT, .reason = "its guards are not known" };
    else if (!use_approval(call, request, ruling))
        decide(call->deps->decider, call->process, request, ruling);
}

int call_authorise(struct call *call, const struct request *request, struct ruling *ruling)
{
    call_decide(call, request, ruling);
    return call_ask_or_refuse(call, request, ruling);
}

void call_drop_approvals(struct call *call)
{
    while (call->approvals) {
        struct approval *approval = call->approvals;
        call->approvals = approval->next;
        buffer_release(&approval->key);
        ruling_release(&approval->ruling);
        free(approval);
    }
}
