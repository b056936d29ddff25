#include "supervisor/broker/broker.h"

#include "share/base/memory.h"
#include "supervisor/broker/calls.h"
#include "supervisor/broker/exec.h"
#include "supervisor/broker/parking.h"
#include "supervisor/broker/shield.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>

enum {
    STACK_SIZE = 512 << 10,
    MOST_THREADS = MOST_PARKED + 64,
    /* The kernel wakes every receiver for each call, so the other idle threads rest. */
    MOST_RECEIVERS = 2,
    REST_S = 5,
    /* A run that keeps changing a name under its own call does not keep a thread for ever. */
    MOST_TRIES = 1000,
    SYNC_WAKE_UP = 1,
};

#define NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)

int broker_spawn(void *(*main)(void *data), void *data)
{
    pthread_attr_t attributes;
    sigset_t all;
    pthread_t thread;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    int result = pthread_create(&thread, &attributes, main, data);
    pthread_attr_destroy(&attributes);
    return -result;
}

static void reply(const struct call *call, int result)
{
    struct seccomp_notif_resp response = { .id = call->id };
    if (result == CALL_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (result < 0)
        response.error = result;
    else
        response.val = result;
    if (result != CALL_GONE)
        TEMP_FAILURE_RETRY(ioctl(call->broker->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

static int serve(struct call *call)
{
    if (!call->process || !call->shape)
        return call->shape ? -EAGAIN : -ENOSYS;
    int result = CALL_AGAIN;
    for (int tries = 0; result == CALL_AGAIN && tries < MOST_TRIES; tries++) {
        result = call->process->needs_check ? exec_check(call) : 0;
        if (result == 0)
            result = call->shape->serve(call);
    }
    return result == CALL_AGAIN ? -EBUSY : result;
}

static void handle(struct broker *broker, const struct seccomp_notif *notice)
{
    struct call call = { .broker = broker,
                         .parts = broker->parts,
                         .process = processes_find(broker->parts->processes, (pid_t)notice->pid),
                         .tid = (pid_t)notice->pid,
                         .id = notice->id,
                         .shape = call_shape_of(notice->data.nr) };
    for (size_t i = 0; i < COUNT_OF(call.args); i++)
        call.args[i] = notice->data.args[i];
    reply(&call, serve(&call));
    call_drop_passes(&call);
    process_unref(call.process);
}

static bool take_one(atomic_int *count)
{
    int seen = *count;
    while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen - 1))
        continue;
    return seen > 0;
}

static void *work(void *data);

/* The new receiver is counted at once, so that two threads do not both find one. */
static int find_receiver(struct broker *broker)
{
    broker->receivers++;
    if (take_one(&broker->resting))
        return sem_post(&broker->wanted);
    int result = ++broker->threads <= MOST_THREADS ? broker_spawn(work, broker) : -EAGAIN;
    if (result < 0) {
        broker->threads--;
        broker->receivers--;
    }
    return result;
}

/* Returns whether this thread is to receive again. */
static bool rest(struct broker *broker)
{
    if (++broker->receivers <= MOST_RECEIVERS)
        return true;
    broker->resting++;
    if (--broker->receivers == 0)
        find_receiver(broker);
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += REST_S;
    while (sem_clockwait(&broker->wanted, CLOCK_MONOTONIC, &until) < 0)
        if (errno == ETIMEDOUT && take_one(&broker->resting))
            return false;
    return true;
}

static bool receive(struct broker *broker, struct seccomp_notif *notice)
{
    for (;;) {
        *notice = (struct seccomp_notif){ 0 };
        if (ioctl(broker->listener, SECCOMP_IOCTL_NOTIF_RECV, notice) == 0)
            return true;
        struct pollfd listener = { broker->listener, POLLIN, 0 };
        if (errno != EINTR && poll(&listener, 1, 0) > 0 && (listener.revents & POLLHUP))
            return false;
    }
}

static void *work(void *data)
{
    struct broker *broker = data;
    /* Each thread takes on its caller's umask and directory. */
    if (unshare(CLONE_FS) < 0) {
        run_stop(broker->parts, "a broker thread cannot have a umask of its own");
        return NULL;
    }
    parking_accept_interruptions();
    struct seccomp_notif notice;
    while (receive(broker, &notice)) {
        if (--broker->receivers == 0)
            find_receiver(broker);
        handle(broker, &notice);
        if (!rest(broker))
            break;
    }
    broker->threads--;
    return NULL;
}

/* A stop in the middle of handover_reply would leave the call answered, with no descriptor. */
void broker_suspend(struct broker *broker)
{
    pthread_rwlock_wrlock(&broker->handing_over);
    raise(SIGSTOP);
    pthread_rwlock_unlock(&broker->handing_over);
}

int broker_start(struct parts *parts, struct broker **started, struct error *error)
{
    struct broker *broker = *started = memory_new(sizeof *broker);
    broker->parts = parts;
    broker->listener = parts->sandbox->listener;
    broker->names = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    broker->handing_over = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    broker->parking = parking_new();
    broker->shield = shield_new();
    sem_init(&broker->wanted, 0, 0);
    /* From Linux 6.6: caller and broker take turns on one core, and wake no other. */
    ioctl(broker->listener, NOTIF_SET_FLAGS, SYNC_WAKE_UP);
    int result = view_open(&broker->view, parts->sandbox, error);
    if (result == 0 && (result = find_receiver(broker)) < 0)
        error_set(error, result, "cannot start the broker");
    return result;
}
