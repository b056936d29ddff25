/* call.h - one trapped system call, while a broker thread serves it.
 *
 * A serve function returns the call's result, -errno, or one of the CALL_ results below. All
 * failures are negative, so `if (result < 0) return result;` passes any of them on. */
#pragma once

#include "supervisor/broker/thread_pool.h"
#include "supervisor/decide/parts.h"

#include <semaphore.h>
#include <sys/queue.h>

enum {
    CALL_RESTART = -512,   /* the kernel's ERESTARTSYS: the caller has a signal to handle */
    CALL_AGAIN = -5000,    /* things may have changed: serve the call from the start */
    CALL_CONTINUE = -5001, /* let the kernel do it; only where no pointer can matter */
    CALL_GONE = -5002,     /* the caller has died, or has its reply already */
};

struct call {
    struct broker *broker;
    struct parts *parts;
    struct shift *shift;
    const struct caller *caller;
    struct process *process;
    pid_t tid;
    uint64_t id;
    uint64_t args[6];
    const struct call_shape *shape;
    struct pass *passes; /* answers that this call has had */
    uint64_t namings;    /* for view_is_unsettled */

    /* While it is parked. */
    TAILQ_ENTRY(call) link;
    pthread_t server;
    atomic_int interruption;
    unsigned nudges;
};

/* Copies the caller's memory; -EFAULT as the kernel would. */
int call_read(struct call *call, uint64_t address, void *bytes, size_t size);

int call_write(struct call *call, uint64_t address, const void *bytes, size_t size);

/* How much can be read ahead without crossing into a page that may be unmapped. */
size_t call_page_rest(uint64_t address);

/* Appends a string; -ENAMETOOLONG if no NUL comes within most bytes. */
int call_read_text(struct call *call, uint64_t address, size_t most, struct buffer *text);

/* Whether the caller still waits. Until this says so, what was read by its pid could be another's.
 */
bool call_is_valid(const struct call *call);

/* Judges a request, and holds the call if a person must answer. Returns 0 with an allowing ruling,
 * for gate_record; -EACCES once the refusal is recorded and told; CALL_AGAIN when a person has
 * allowed it, so that the same request will now pass at once; or CALL_RESTART or CALL_GONE. */
int call_judge(struct call *call, const struct request *request, struct ruling *ruling);

/* Its two halves; the first never waits and records nothing. */
void call_rule(struct call *call, const struct request *request, struct ruling *ruling);
int call_settle(struct call *call, const struct request *request, struct ruling *ruling);

/* Refuses what no rule can allow, and returns -EACCES. */
int call_refuse(struct call *call, const struct request *request, const char *why);

void call_drop_passes(struct call *call);

/* Waits for the semaphore without holding up other calls. Returns 0, CALL_RESTART or CALL_GONE, or
 * -EAGAIN where too many calls wait already. */
int call_wait(struct call *call, sem_t *done);

/* Around a system call that may block: it fails with EINTR when the caller dies or has a signal.
 * call_park returns 0 or -EAGAIN; call_unpark returns 0, CALL_RESTART or CALL_GONE. */
int call_park(struct call *call);
int call_unpark(struct call *call);

/* As call_park, for a system call that seldom blocks: no other thread is called to take over. */
int call_park_briefly(struct call *call);
