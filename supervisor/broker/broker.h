/* broker.h - the threads that serve a run's trapped calls. */
#pragma once

#include "supervisor/broker/call.h"
#include "supervisor/broker/resolve/sandbox_fs.h"

struct broker {
    struct parts *parts;
    int listener;
    struct view view;
    struct crew *crew;
    struct parking *parking;
    struct shield *shield;

    /* Whether a rename is harmless depends on what is being moved. So a rename holds this
     * exclusively, and whatever could put a directory or symlink at a name shares it. */
    pthread_rwlock_t names;
    atomic_uint folder_moves; /* counts each twice, and so is odd during one */
    atomic_int waiting_opens; /* of pinned files that can block */

    /* Shared from the moment a caller is given a file until the broker's own copy is closed. */
    pthread_rwlock_t handing_over;

    atomic_bool loss_accepted; /* a person has agreed to changes that cannot be undone */
};

/* Call it on the loop thread, once that has no capabilities. The broker lasts until exit. */
int broker_start(struct parts *parts, struct broker **started, struct error *error);

/* Stops the whole supervisor until it is continued. */
void broker_suspend(struct broker *broker);
