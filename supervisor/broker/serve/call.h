/* call.h - one trapped system call, while a broker thread serves it.
 *
 * A serve function returns the call's result, -errno, or one of the CALL_ results below. All
 * failures are negative, so `if (result < 0) return result;` passes any of them on. */
#pragma once

#include "policies/request.h"
#include "share/base/buffer.h"
#include "supervisor/broker/serve/thread_pool.h"
#include "supervisor/decide/decide.h"
#include "supervisor/process/call_registers.h"
#include "supervisor/process/procfs.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/queue.h>

enum {
    CALL_RESTART = RESTART_IF_ASKED, /* the caller has a signal to handle */
    CALL_AGAIN = -5000,              /* things may have changed: serve the call from the start */
    CALL_CONTINUE = -5001,           /* let the kernel do it; only where no pointer can matter */
    CALL_GONE = -5002,               /* the caller has died, or has its reply already */
    CALL_DONE = -5003,               /* it returns 0, and there is nothing more to do */
};

/* The signals that end a wait which the call would not have had outside, as for an answer. After
 * the handler of any other, it waits on. */
#define ENDING_SIGNALS                                                                             \
    (signal_bit(SIGINT) | signal_bit(SIGQUIT) | signal_bit(SIGTERM) | signal_bit(SIGHUP))

struct call;

/* The function that serves a system call, and where that call keeps its arguments. Positions count
 * from 1; 0 means that the call has no such argument. */
struct call_shape {
    int (*serve)(struct call *call);
    uint8_t dir;
    uint8_t path; /* a call with dir and no path works on that descriptor */
    uint8_t new_dir;
    uint8_t new_path;
    uint8_t flags;
    uint8_t value; /* the first of what is particular to the call, such as a mode */
    int fixed_flags;
};

/* A seccomp listener and its threads. The run's command has one, as has each of `exec`. */
struct call_source {
    struct broker *broker;
    int listener;
    struct thread_pool *pool;
    bool joined;
    pthread_mutex_t receiving; /* only for a joined one */
};

struct call {
    struct broker *broker;
    struct call_source *source;
    const struct broker_deps *deps;
    struct pool_slot *slot;
    const struct caller *caller;
    struct process *process;
    pid_t tid;
    uint64_t id;
    uint64_t args[6];
    const struct call_shape *shape;
    struct approval *approvals; /* answers that this call has had */
    bool locks_repositories;
    uint64_t name_changes; /* for sandbox_fs_names_changed */

    /* While it is blocked. */
    TAILQ_ENTRY(call) link;
    pthread_t server;
    atomic_int interruption;
    uint64_t ended_by; /* the signals whose handlers may turn CALL_RESTART into EINTR */
    bool had_signal;   /* at the last look */
    unsigned nudges;
};

static inline int call_flags(const struct call *call)
{
    const struct call_shape *shape = call->shape;
    return shape->flags ? (int)call->args[shape->flags - 1] : shape->fixed_flags;
}

static inline uint64_t call_value(const struct call *call, unsigned index)
{
    return call->args[call->shape->value - 1 + index];
}

/* Copies the caller's memory; -EFAULT as the kernel would. */
int call_read(struct call *call, uint64_t address, void *bytes, size_t size);

int call_write(struct call *call, uint64_t address, const void *bytes, size_t size);

/* How much can be read ahead without crossing into a page that may be unmapped. */
size_t call_page_rest(uint64_t address);

/* Appends a string; -ENAMETOOLONG if no NUL comes within most bytes. */
int call_read_text(struct call *call, uint64_t address, size_t most, struct buffer *text);

enum { SMALLEST_PAGE = 4096 };

/* A copy of the page of the caller's memory that was read last. Zeroed at first. */
struct caller_page {
    bool is_read;
    uint64_t address;
    char bytes[SMALLEST_PAGE];
};

/* As call_read_text, for many strings that lie close together, such as an environment. */
int call_read_text_by_page(struct call *call, struct caller_page *page, uint64_t address,
                           size_t most, struct buffer *text);

/* Whether the caller still waits. Until this says so, what was read by its pid could be another's.
 */
bool call_is_valid(const struct call *call);

/* Gives the caller a serve function's result. A serve function that does so itself returns
 * CALL_GONE. */
void call_reply(const struct call *call, int result);

/* Decides a request, and holds the call if a person must answer. Returns 0 with an allowing ruling,
 * for decide_record_allowed; -EACCES once the refusal is recorded and told; CALL_AGAIN when a
 * person has allowed it, so that the same request will now pass at once; or CALL_RESTART or
 * CALL_GONE. */
int call_authorise(struct call *call, const struct request *request, struct ruling *ruling);

/* Its two halves; the first never waits and records nothing. */
void call_decide(struct call *call, const struct request *request, struct ruling *ruling);
int call_ask_or_refuse(struct call *call, const struct request *request, struct ruling *ruling);

/* Asks on behalf of a process that has gone on, and puts the answer in ruling. Whoever posts `wake`
 * withdraws the question, and the result is then -ECANCELED. Any thread but the loop's. */
int ask_without_call(const struct broker_deps *deps, struct process *process,
                     const struct request *request, struct ruling *ruling, sem_t *wake);

/* Keeps other calls from making a folder a repository, or writing its config or hooks, until this
 * one has been served or waits. */
void call_lock_repositories(struct call *call);
void call_unlock_repositories(struct call *call);

/* Refuses what no rule can allow, and returns -EACCES. */
int call_refuse(struct call *call, const struct request *request, const char *why);

void call_drop_approvals(struct call *call);

/* Waits for the semaphore without holding up other calls. Returns 0, CALL_RESTART or CALL_GONE, or
 * -EAGAIN where too many calls wait already. */
int call_wait(struct call *call, sem_t *done);

/* Around a system call that may block: it fails with EINTR when the caller dies or has a signal.
 * call_block_begin returns 0 or -EAGAIN; call_block_end returns 0, CALL_RESTART or CALL_GONE. */
int call_block_begin(struct call *call);
int call_block_end(struct call *call);

/* As call_block_begin, for a system call that seldom blocks: no other thread is called to take
 * over. */
int call_block_begin_brief(struct call *call);
