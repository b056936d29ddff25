#include "supervisor/decide/queue.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/decide/once_grants.h"
#include "supervisor/decide/queue_internal.h"
#include "supervisor/process/process_table.h"

/* Time for a signal handler to run and the call to come back. */
enum { RESTART_MS = 500 };

struct ticket {
    TAILQ_ENTRY(ticket) link;
    struct queue_entry *entry;
    struct process *process;
    uint64_t command; /* the serial of what the process ran when it asked */
    int64_t step;
    int64_t asked_ms;
    struct request *request;
    void (*answered)(const struct ruling *ruling, void *data); /* NULL while it restarts */
    void *data;
    uint64_t restart_by_ms;
};

struct queue_watcher {
    struct queue_watcher *next;
    void (*changed)(enum queue_change change, const struct question *question, void *data);
    void *data;
};

static void tell_watchers(struct queue_entry *entry, enum queue_change change)
{
    for (struct queue_watcher *watcher = entry->queue->watchers; watcher; watcher = watcher->next)
        watcher->changed(change, &entry->question, watcher->data);
}

static void ticket_free(struct ticket *ticket)
{
    TAILQ_REMOVE(&ticket->entry->tickets, ticket, link);
    process_unref(ticket->process);
    request_free(ticket->request);
    free(ticket);
}

/* The last asker to go takes the question with it, so its event has the question's id and is listed
 * as missed. The others' events have what they themselves asked for. */
static void record_withdrawal(const struct ticket *ticket, bool last)
{
    const struct queue_entry *entry = ticket->entry;
    const struct question *question = &entry->question;
    if (!entry->waiting)
        return;
    audit_write_event(entry->queue->writer,
                      &(struct audit_event){ .request = last ? question->request : ticket->request,
                                             .command = ticket->command,
                                             .step = ticket->step,
                                             .pid = ticket->process->pid,
                                             .verdict = VERDICT_DENY,
                                             .by = BY_WITHDRAWN,
                                             .rule = entry->ruling.decision.rule,
                                             .sensitive = question->sensitive,
                                             .secret = entry->ruling.decision.secret,
                                             .result = -ECANCELED,
                                             .request_id = last ? question->id : 0,
                                             .waited_ms = clock_wall_ms() - ticket->asked_ms });
}

static void ticket_abandon(struct ticket *ticket)
{
    bool alone = ticket == TAILQ_FIRST(&ticket->entry->tickets) && !TAILQ_NEXT(ticket, link);
    record_withdrawal(ticket, alone);
    ticket_free(ticket);
}

static void ticket_finish(struct ticket *ticket, const struct ruling *ruling)
{
    struct ticket allowed = *ticket;
    ticket_free(ticket);
    if (allowed.answered)
        allowed.answered(ruling, allowed.data);
}

static void stop_waiting(struct queue_entry *entry)
{
    struct queue *queue = entry->queue;
    entry->waiting = false;
    queue->shown -= entry->shown;
    TAILQ_REMOVE(&queue->waiting, entry, link);
    hash_table_remove(&queue->by_id, &entry->question.id, sizeof entry->question.id);
    if (TAILQ_EMPTY(&queue->waiting))
        queue->waited_ms += clock_steady_ms() - queue->waiting_since_ms;
    tell_watchers(entry, QUEUE_REMOVED);
}

void queue_entry_release(struct queue_entry *entry)
{
    struct hash_table *by_key = &entry->queue->by_key;
    const struct request *question = entry->question.request;
    if (hash_table_get(by_key, entry->key.data, entry->key.length) == entry)
        hash_table_remove(by_key, entry->key.data, entry->key.length);
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&entry->tickets));) {
        bool own_target = text_equal(ticket->request->target, question->target);
        /* A command's answer is used up by the call that gets it. */
        if (entry->once && !entry->ruling.despite_rules &&
            (question->kind != KIND_EXEC || !ticket->answered ||
             (question->op == OP_EXEC && entry->ruling.decision.verdict == VERDICT_DENY)))
            once_grant_add(ticket->process, question,
                           question->directory && (!own_target || question->op == OP_DELETE),
                           &entry->ruling);
        struct ruling ruling = entry->ruling;
        if (own_target && ticket->answered)
            entry->ruling.event = entry->ruling.started = 0;
        else
            ruling.event = ruling.started = 0;
        if (entry->once && !own_target && !question->directory)
            once_grant_add(ticket->process, ticket->request, false, &ruling);
        if (ruling.by == BY_PERSON && !ruling.despite_rules)
            decide_note_answer(entry->queue->decider, ticket->process, ticket->request, question,
                               &ruling);
        ticket_finish(ticket, &ruling);
    }
    if (entry->ruling.event) {
        int result = entry->ruling.decision.verdict == VERDICT_ALLOW ? 0 : -EACCES;
        audit_write_outcome(entry->queue->writer, entry->ruling.event,
                            &(struct audit_outcome){ .result = result });
    }
    request_free((struct request *)question);
    command_unref(entry->question.command);
    step_unref(entry->question.step);
    ruling_release(&entry->ruling);
    buffer_release(&entry->key);
    free(entry);
}

static void drop_if_unwanted(struct queue_entry *entry)
{
    if (entry->waiting && TAILQ_EMPTY(&entry->tickets)) {
        stop_waiting(entry);
        queue_entry_release(entry);
    }
}

static int64_t prompt_of(const struct question *question)
{
    return question->step ? question->step->record.prompt : 0;
}

void queue_entry_decide(struct queue_entry *entry, enum verdict verdict, enum decided_by by,
                        const struct answer *answer)
{
    struct queue *queue = entry->queue;
    const struct question *question = &entry->question;
    struct ruling *ruling = &entry->ruling;
    ruling->decision.verdict = verdict;
    ruling->decision.masked = answer->masked;
    ruling->decision.secret &= !answer->masked;
    ruling->by = by;
    queue->unattended = by == BY_TIMEOUT;
    queue->unattended_prompt = prompt_of(question) ?: queue->unattended_prompt;
    if (answer->reason)
        snprintf(ruling->reason, sizeof ruling->reason, "%s", answer->reason);
    if (question->request->op == OP_EXEC && verdict == VERDICT_ALLOW)
        ruling->started = processes_next_serial(queue->processes);
    ruling->event = audit_write_event(
        queue->writer, &(struct audit_event){ .request = question->request,
                                              .command = question->command->serial,
                                              .started = ruling->started,
                                              .step = step_number(question->step),
                                              .pid = question->pid,
                                              .verdict = verdict,
                                              .by = by,
                                              .rule = ruling->decision.rule,
                                              .sensitive = question->sensitive,
                                              .secret = ruling->decision.secret,
                                              .result = RESULT_PENDING,
                                              .request_id = question->id,
                                              .who = answer->who,
                                              .reason = answer->reason,
                                              .lifetime = answer->lifetime,
                                              .waited_ms = clock_wall_ms() - question->asked_ms });
    stop_waiting(entry);
}

static void on_timer(uv_timer_t *timer);

static void wake_by(struct queue *queue, uint64_t when_ms)
{
    uint64_t now_ms = uv_now(queue->loop);
    uint64_t wait_ms = when_ms > now_ms ? when_ms - now_ms : 1;
    if (when_ms && (!uv_is_active((uv_handle_t *)&queue->timer) ||
                    wait_ms < uv_timer_get_due_in(&queue->timer)))
        uv_timer_start(&queue->timer, on_timer, wait_ms, 0);
}

/* An asker's callback may withdraw any other ticket, so a walk holds ids and not pointers. */
static void each_entry(struct queue *queue, void (*visit)(struct queue_entry *entry))
{
    size_t count = 0;
    AUTO_FREE int64_t *ids = memory_resize(NULL, queue->by_id.count, sizeof *ids);
    for (struct queue_entry *entry = TAILQ_FIRST(&queue->waiting); entry;
         entry = TAILQ_NEXT(entry, link))
        ids[count++] = entry->question.id;
    for (size_t i = 0; i < count; i++) {
        struct queue_entry *entry = hash_table_get(&queue->by_id, &ids[i], sizeof *ids);
        if (entry)
            visit(entry);
    }
}

static void expire(struct queue_entry *entry)
{
    struct queue *queue = entry->queue;
    uint64_t now_ms = uv_now(queue->loop);
    if (entry->deadline_ms && entry->deadline_ms <= now_ms) {
        decide_note_timeout(queue->decider, entry->question.request);
        queue_entry_decide(entry, VERDICT_DENY, BY_TIMEOUT, &(struct answer){ 0 });
        queue_entry_release(entry);
        return;
    }
    wake_by(queue, entry->deadline_ms);
    for (struct ticket *ticket = TAILQ_FIRST(&entry->tickets), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, link);
        if (!ticket->answered && ticket->restart_by_ms <= now_ms)
            ticket_abandon(ticket);
        else if (!ticket->answered)
            wake_by(queue, ticket->restart_by_ms);
    }
    drop_if_unwanted(entry);
}

static void on_timer(uv_timer_t *timer)
{
    each_entry(timer->data, expire);
}

struct queue *queue_new(uv_loop_t *loop, struct decider *decider, struct processes *processes,
                        struct audit_writer *writer, struct ask_timeouts timeouts)
{
    struct queue *queue = memory_new(sizeof *queue);
    *queue = (struct queue){ loop, decider, processes, writer, .timeouts = timeouts };
    TAILQ_INIT(&queue->waiting);
    uv_timer_init(loop, &queue->timer);
    queue->timer.data = queue;
    return queue;
}

static void release_later(void *entry)
{
    queue_entry_release(entry);
}

static void admit(struct queue_entry *entry)
{
    struct queue *queue = entry->queue;
    struct question *question = &entry->question;
    bool full = queue->by_id.count >= MAX_QUESTIONS;
    question->id = full ? 0 : audit_request_id(queue->writer);
    if (question->id <= 0) {
        entry->ruling.decision.verdict = VERDICT_DENY;
        entry->ruling.by = BY_DEFAULT;
        snprintf(entry->ruling.reason, sizeof entry->ruling.reason, "%s",
                 full ? "too many requests wait already" : "the request cannot be recorded");
        loop_post(queue->loop, release_later, entry);
        return;
    }
    entry->ruling.request_id = question->id;
    entry->waiting = true;
    bool unattended = queue->unattended && prompt_of(question) <= queue->unattended_prompt;
    int64_t timeout_ms = unattended ? queue->timeouts.unattended_ms : queue->timeouts.first_ms;
    if (timeout_ms) {
        question->deadline_ms = question->asked_ms + timeout_ms;
        entry->deadline_ms = uv_now(queue->loop) + (uint64_t)timeout_ms;
        wake_by(queue, entry->deadline_ms);
    }
    if (TAILQ_EMPTY(&queue->waiting))
        queue->waiting_since_ms = clock_steady_ms();
    TAILQ_INSERT_TAIL(&queue->waiting, entry, link);
    hash_table_put(&queue->by_id, &question->id, sizeof question->id, entry);
    hash_table_put(&queue->by_key, entry->key.data, entry->key.length, entry);
    if (queue->examine)
        queue->examine(question, queue->examine_data);
    else
        queue_show(queue, question->id, &(struct findings){ .host_used_ms = -1 });
}

void queue_examine_with(struct queue *queue,
                        void (*examine)(const struct question *question, void *data), void *data)
{
    queue->examine = examine;
    queue->examine_data = data;
}

void queue_show(struct queue *queue, int64_t id, const struct findings *findings)
{
    struct queue_entry *entry = hash_table_get(&queue->by_id, &id, sizeof id);
    if (!entry)
        return;
    struct request *request = (struct request *)entry->question.request;
    request->risk = request->risk ?: string_copy(findings->risk);
    request->preview = request->preview ?: string_copy(findings->preview);
    entry->question.host_used_ms = findings->host_used_ms;
    entry->shown = true;
    queue->shown++;
    tell_watchers(entry, QUEUE_ADDED);
}

static struct queue_entry *entry_new(struct queue *queue, struct process *process,
                                     const struct request *question, const struct ruling *ruling)
{
    struct queue_entry *entry = memory_new(sizeof *entry);
    const struct rule *rule = ruling->decision.rule;
    entry->queue = queue;
    TAILQ_INIT(&entry->tickets);
    ruling_copy(&entry->ruling, ruling);
    entry->question = (struct question){
        .request = question,
        .pid = process->pid,
        .command = process_command(process),
        .count = 1,
        .sensitive = ruling->decision.sensitive,
        .decision = &entry->ruling.decision,
        .despite_rules = ruling->despite_rules,
        .shared_repository = ruling->shared_repository,
        .rule = ruling->shared_repository ? "other worktrees share this"
                : rule                    ? rule->text
                : ruling->despite_rules   ? entry->ruling.reason
                                          : NULL,
        .rule_origin = rule                        ? rule->origin
                       : ruling->shared_repository ? "--worktree"
                       : ruling->despite_rules     ? "undo"
                                                   : NULL,
        .asked_ms = clock_wall_ms(),
    };
    return entry;
}

static struct ticket *find_restarting(struct queue_entry *entry, const struct process *process)
{
    struct ticket *ticket = entry ? TAILQ_FIRST(&entry->tickets) : NULL;
    while (ticket && (ticket->answered || ticket->process != process))
        ticket = TAILQ_NEXT(ticket, link);
    return ticket;
}

/* An answer reaches all who wait on the question. So the agent and a command never share one, and
 * neither do two commands that a rule may tell apart. */
static void add_actor_key(struct buffer *key, const struct actor *actor,
                          const struct ruling *ruling)
{
    const struct rule *ask = ruling->decision.rule;
    AUTO_FREE char *words = ask && ask->by ? shell_join(&actor->argv)
                            : ruling->decision.guards_reading
                                ? policy_by_opener(ruling->policy, actor)
                                : NULL;
    buffer_add_format(key, "%d %s", actor->kind, words ?: "");
    buffer_add_byte(key, 0);
}

struct ticket *queue_ask(struct queue *queue, struct process *process,
                         const struct request *request, const struct ruling *ruling,
                         void (*answered)(const struct ruling *ruling, void *data), void *data)
{
    struct request *question = decide_question(queue->decider, process, request, ruling);
    AUTO_BUFFER struct buffer key = { 0 };
    buffer_add_byte(&key, (char)(ruling->decision.sensitive + 2 * ruling->despite_rules +
                                 4 * request->maskable));
    add_actor_key(&key, &question->actor, ruling);
    request_add_key(&key, question);
    struct queue_entry *entry = hash_table_get(&queue->by_key, key.data, key.length);
    struct ticket *restarted = find_restarting(entry, process);
    bool fresh = !entry || (!entry->waiting && !restarted);
    if (fresh) {
        entry = entry_new(queue, process, question, ruling);
        entry->question.step = process_step(process, request);
        buffer_add(&entry->key, key.data, key.length);
    } else {
        request_free(question);
    }
    struct ticket *ticket = memory_new(sizeof *ticket);
    *ticket = (struct ticket){ .entry = entry,
                               .process = process_ref(process),
                               .command = process_command_serial(process),
                               .step = process_step_number(process, request),
                               .asked_ms = restarted ? restarted->asked_ms : clock_wall_ms(),
                               .request = request_copy(request),
                               .answered = answered,
                               .data = data };
    TAILQ_INSERT_TAIL(&entry->tickets, ticket, link);
    if (restarted) {
        ticket_free(restarted);
    } else if (fresh) {
        admit(entry);
    } else {
        entry->question.count++;
        tell_watchers(entry, QUEUE_COUNTED);
    }
    return ticket;
}

void queue_withdraw(struct ticket *ticket, bool restarting)
{
    struct queue_entry *entry = ticket->entry;
    if (restarting) {
        ticket->answered = NULL;
        ticket->restart_by_ms = uv_now(entry->queue->loop) + RESTART_MS;
        wake_by(entry->queue, ticket->restart_by_ms);
        return;
    }
    ticket_abandon(ticket);
    drop_if_unwanted(entry);
}

static void record_askers(struct queue_entry *entry)
{
    for (struct ticket *ticket = TAILQ_FIRST(&entry->tickets); ticket;
         ticket = TAILQ_NEXT(ticket, link))
        record_withdrawal(ticket, !TAILQ_NEXT(ticket, link));
}

void queue_finish(struct queue *queue)
{
    each_entry(queue, record_askers);
}

static void decide_again(struct queue_entry *entry)
{
    struct queue *queue = entry->queue;
    int64_t id = entry->question.id;
    struct ticket *ticket = entry->ruling.despite_rules ? NULL : TAILQ_FIRST(&entry->tickets);
    while (ticket) {
        AUTO_RULING struct ruling ruling = { 0 };
        decide(queue->decider, ticket->process, ticket->request, &ruling);
        if (ruling.decision.verdict == VERDICT_ASK &&
            ruling.decision.sensitive == entry->question.sensitive) {
            ticket = TAILQ_NEXT(ticket, link);
            continue;
        }
        if (ruling.decision.verdict == VERDICT_ASK) {
            /* It has become sensitive, or ceased to be: an answer to the old question must not
             * count. */
            ruling.decision.verdict = VERDICT_DENY;
            snprintf(ruling.reason, sizeof ruling.reason, "the rules changed; try again");
        }
        ruling.request_id = id;
        ticket_finish(ticket, &ruling);
        if (!hash_table_get(&queue->by_id, &id, sizeof id))
            return;
        ticket = TAILQ_FIRST(&entry->tickets);
    }
    drop_if_unwanted(entry);
}

void queue_decide_again(struct queue *queue)
{
    each_entry(queue, decide_again);
}

void queue_watch(struct queue *queue,
                 void (*changed)(enum queue_change change, const struct question *question,
                                 void *data),
                 void *data)
{
    struct queue_watcher watcher = { queue->watchers, changed, data };
    queue->watchers = memory_copy(&watcher, sizeof watcher);
}

const struct question *queue_find(struct queue *queue, int64_t id)
{
    return hash_table_get(&queue->by_id, &id, sizeof id);
}

const struct question *queue_next(struct queue *queue, const struct question *after)
{
    const struct queue_entry *entry = (const struct queue_entry *)after;
    entry = entry ? TAILQ_NEXT(entry, link) : TAILQ_FIRST(&queue->waiting);
    return entry && entry->shown ? &entry->question : NULL;
}

size_t queue_length(const struct queue *queue)
{
    return queue->shown;
}

int64_t queue_waited_ms(const struct queue *queue)
{
    bool waits = !TAILQ_EMPTY(&queue->waiting);
    return queue->waited_ms + (waits ? clock_steady_ms() - queue->waiting_since_ms : 0);
}
