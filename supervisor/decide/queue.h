/* queue.h - requests that wait for a person. Loop thread only.
 * Ids are never reused, so a late answer cannot reach a newer request. */
#pragma once

#include "supervisor/decide/decide.h"
#include <uv.h>

struct queue;
struct ticket; /* one caller's wait for the answer to a question */

/* What a dashboard shows. Identical requests are one question with a count. */
struct question {
    int64_t id;
    const struct request *request;
    pid_t pid;               /* of the first to ask, */
    struct command *command; /* and what that runs */
    struct run_step *step;   /* its step, or NULL */
    unsigned count;
    bool sensitive;
    const struct decision *decision;
    bool shared_repository; /* as in struct ruling */
    bool despite_rules;     /* the rules allow it, so no new rule can answer it */
    const char *rule;       /* the `ask` line that holds it, or NULL */
    const char *rule_origin;
    int64_t asked_ms;    /* wall time */
    int64_t deadline_ms; /* wall time at which it is refused, or 0 */

    /* For a connection: when the project last reached that host, 0 for never, or -1 if not known.
     */
    int64_t host_used_ms;
};

/* Past this many questions, further ones are refused. */
enum { MAX_QUESTIONS = 1000 };

/* How long a question waits; 0 for ever. Once one has gone unanswered nobody is likely to be there,
 * so the next get the second time, until a person answers or gives the agent a new prompt. */
struct ask_timeouts {
    int64_t first_ms;
    int64_t unattended_ms;
};

struct queue *queue_new(uv_loop_t *loop, struct decider *decider, struct processes *processes,
                        struct audit_writer *writer, struct ask_timeouts timeouts);

/* Releases the waiting requests that the rules now in force allow or deny. */
void queue_decide_again(struct queue *queue);

/* Queues a request for which decide gave VERDICT_ASK. answered is called once, never from within
 * this call, with an allow or a deny to pass to decide_record_allowed or decide_record_refused; the
 * ticket is then gone. */
struct ticket *queue_ask(struct queue *queue, struct process *process,
                         const struct request *request, const struct ruling *ruling,
                         void (*answered)(const struct ruling *ruling, void *data), void *data);

/* The asker has gone, which is recorded, and answered will not be called. One that is restarting
 * its call after a signal keeps its question, with the same id, for a moment. */
void queue_withdraw(struct ticket *ticket, bool restarting);

/* Records all that still waits as withdrawn. Call just before audit_writer_finish. */
void queue_finish(struct queue *queue);

struct answer {
    enum verdict verdict;
    bool masked; /* it allows only a masked read */
    const char *who;
    const char *reason;   /* may be NULL */
    const char *lifetime; /* as typed */
    bool once;            /* no rule was saved, so the answer covers the target for the askers */
};

/* Answers exactly once; -ESTALE if the request no longer waits. The askers are released when the
 * answer is on the disk, which queue_when_synced waits for. */
int queue_answer(struct queue *queue, int64_t id, const struct answer *answer);
void queue_when_synced(struct queue *queue, void (*synced)(int result, void *data), void *data);

/* What has been found out about a question since it was asked. Its text may be NULL. */
struct findings {
    const char *risk;
    const char *preview;
    int64_t host_used_ms;
};

/* From now on a new question is first given to examine, and is listed and announced only after
 * queue_show, so that a person never sees it change. Questions must be shown in order of id. */
void queue_examine_with(struct queue *queue,
                        void (*examine)(const struct question *question, void *data), void *data);
void queue_show(struct queue *queue, int64_t id, const struct findings *findings);

/* Valid until control returns to the loop; NULL if there is none. Oldest first. */
const struct question *queue_find(struct queue *queue, int64_t id);
const struct question *queue_next(struct queue *queue, const struct question *after);
size_t queue_length(const struct queue *queue);

/* For how long, so far, at least one question was waiting. */
int64_t queue_waited_ms(const struct queue *queue);

enum queue_change { QUEUE_ADDED, QUEUE_COUNTED, QUEUE_REMOVED };

/* For the rest of the run. A watcher must not change the queue. */
void queue_watch(struct queue *queue,
                 void (*changed)(enum queue_change change, const struct question *question,
                                 void *data),
                 void *data);
