/* staged_file.h - the inside of staging, for staging.c and staged_judge.c alone. */
#pragma once

#include "supervisor/broker/stage/review.h"
#include "supervisor/broker/stage/staging.h"

enum staged_state {
    STAGED_OPEN,     /* the run can write to it */
    STAGED_JUDGING,  /* it cannot any more */
    STAGED_DEFERRED, /* it needs a question, which waits for the other files of its new folder */
    STAGED_DONE,     /* it has left the list */
};

/* One open of a guarded file for writing. */
struct staged_file {
    struct staging *staging;
    struct process *writer;
    int errors; /* the writer's standard error, which may have to outlive it; or -1 */
    struct request *request;
    int folder;
    struct staged_copy copy;
    struct stat identity; /* of the copy */
    bool replaces;
    struct stat replaced;
    struct content_review review;
    sem_t answer;

    /* Under the lock. */
    TAILQ_ENTRY(staged_file) link;
    unsigned references;
    unsigned calls; /* that are at work on the copy, and keep it open */
    enum staged_state state;
    bool has_closer; /* a close waits for the result, so no other call need wait */
    bool discarded;
    bool removed; /* discarded, and the writer knows it */
    int result;

    /* Of a deferred file: the first of its folder, whose thread asks about them all. */
    struct staged_file *leader;
    size_t folder_length;
    int64_t ask_at_ms; /* a leader's */
};

struct staging_waiter {
    TAILQ_ENTRY(staging_waiter) link;
    sem_t changed;
};

struct staging {
    struct broker *broker;
    atomic_uint count; /* of files */
    atomic_bool first_process_refused;
    atomic_bool refused_untold;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, staged_file) files;
    TAILQ_HEAD(, staging_waiter) waiters;
    struct hash_table landed; /* each copy's path, by its device and inode */

    /* Placeholders, which are -1 until they are needed; see staging_close. */
    int closing;
    int closed;

    bool ending; /* the run's processes have been killed */
    void (*finished)(void *data);
    void *finished_data;
};

/* These need the lock. */
void staging_tell_change(struct staging *staging);
void staged_file_check_closed(struct staged_file *file);
void staged_file_end(struct staged_file *file, int result);
void staged_file_unref(struct staged_file *file);

/* A thread for each file: waits until it is closed, judges it, and lands or drops it. */
void *staged_judge_main(void *data);
