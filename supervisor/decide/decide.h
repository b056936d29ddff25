/* decide.h - decides every request from the rules in force and earlier answers, and logs the
 * result. Any thread. */
#pragma once

#include "audit/write/writer.h"
#include "policies/settings.h"
#include "supervisor/decide/secret_reads.h"
#include "supervisor/process/process.h"

struct decider;

enum on_ask { ON_ASK_WAIT, ON_ASK_DENY, ON_ASK_ALLOW };

enum { MAX_REASON = 200 };

/* The policy's decision, as earlier answers or a person have left it, with what the log needs. */
struct ruling {
    struct decision decision;
    enum decided_by by;
    struct policy *policy;       /* keeps decision.rule alive */
    int64_t request_id;          /* if it was queued */
    uint64_t event;              /* if the queue has recorded it already, with its result pending */
    uint64_t started;            /* the serial of the command that an exec starts, or 0 */
    bool despite_rules;          /* asked although the rules allow it, for `reason` */
    bool shared_repository;      /* and that reason is the worktree guard's, not undo's */
    char reason[MAX_REASON + 1]; /* a person's, or gatehouse's own; may be empty */
};

#define AUTO_RULING AUTO(ruling_release)
void ruling_release(struct ruling *ruling);
void ruling_copy(struct ruling *to, const struct ruling *from);

struct decider *decider_new(struct policy *policy, enum on_ask on_ask, struct audit_writer *writer,
                            const char *home);

/* Before the first request. From then on the folders of the run's program are one question. */
void decider_name_program(struct decider *decider, const struct audit_run *run);

void decider_use_policy(struct decider *decider, struct policy *policy);

/* Never waits. On VERDICT_ASK the caller takes the request to the queue. The request's actor
 * is what the process runs now, unless it names a command or the agent already. */
void decide(struct decider *decider, struct process *process, const struct request *request,
            struct ruling *ruling);

/* The same, ignoring earlier answers. Where the rules allow a request, the two agree. */
void decide_by_rules(struct decider *decider, struct process *process,
                     const struct request *request, struct ruling *ruling);

/* A copy with its actor filled, for a request that will be decided again later. The caller frees it
 * with request_free. */
struct request *decide_copy_request(struct process *process, const struct request *request);

/* Turns an allowed request into a sensitive question, unless --on-ask or an earlier timeout denies
 * it. */
void decide_force_ask(struct decider *decider, struct process *process,
                      const struct request *request, const char *why, struct ruling *ruling);

/* What to ask about in place of this request: the folder that its command is recursing into, or the
 * file that a temporary one is to become. The caller frees it with request_free. */
struct request *decide_question(struct decider *decider, struct process *process,
                                const struct request *request, const struct ruling *ruling);

/* Whether the process would give such a name to a temporary file. */
bool decide_is_temporary(struct process *process, const struct request *request);

/* Whether the process runs `rm -r`, and was given that folder, which one answer may cover. */
bool decide_removes_tree(struct decider *decider, struct process *process, const char *folder);

/* The question that stood for the process's request has been answered. */
void decide_note_answer(struct decider *decider, struct process *process,
                        const struct request *request, const struct request *question,
                        const struct ruling *answer);

/* That question timed out, so it is refused at once from now on. Returns whether that is new. */
bool decide_note_timeout(struct decider *decider, const struct request *question);

/* Records an allowed request with its result, and returns the event's number. After RESULT_PENDING
 * the caller writes an outcome for that event. */
uint64_t decide_record_allowed(struct decider *decider, struct process *process,
                               const struct request *request, const struct ruling *ruling,
                               int result);

/* Records a refusal and tells the process of it on its standard error. A module that refuses
 * something without the rules passes a zeroed ruling with BY_DEFAULT and a reason. */
void decide_record_refused(struct decider *decider, struct process *process,
                           const struct request *request, const struct ruling *ruling);

/* The same for a process that may have ended: errors is a copy of its standard error, or negative.
 */
void decide_record_refused_to(struct decider *decider, struct process *process,
                              const struct request *request, const struct ruling *ruling,
                              int errors);

/* Tells the process, as of a refusal, what to do about something that cannot work in a run. */
void decide_advise(struct decider *decider, struct process *process, const char *advice);

/* As refusal_messages_list. */
char *decider_list_refusals(struct decider *decider, int64_t run, const char *why);

/* A new reference to the policy in force. */
struct policy *decider_policy(struct decider *decider);

/* A read counts if every process may make it, and a write if any may. */
bool decider_rules_allow(enum kind kind, const char *path, void *decider);

struct decider_counts {
    uint64_t refusals;
    bool read_secret;
    uint64_t guarded_writes; /* allowed by an answer or by their content */
};

struct decider_counts decider_counts(struct decider *decider);
struct secret_reads *decider_secret_reads(struct decider *decider);
struct saves *decider_saves(struct decider *decider);
