/* system_pending.h - a new layer that the system's state does not list yet, such as a live run's.
 * Its file in pending/ names the layers beneath it, which keeps them from being deleted. The
 * process that created the layer holds a lock on that file, so an unlocked file was left by a
 * killed process.
 *
 * `folder` is the descriptor from system_state_lock. Any thread. */
#pragma once

#include "supervisor/system/system_state.h"

struct pending_layer {
    struct layer_id id;
    struct layer_stack beneath;
    int64_t run; /* 0 until the run has an id */
    int64_t started_ms;
    bool keep;     /* whether to keep the layer if its process is killed */
    bool is_live;  /* another descriptor has the lock */
    bool rebooted; /* the machine has been restarted since it was made */
    int fd;
};

#define AUTO_PENDING AUTO(system_pending_release)

/* Makes layers/ID/tree and layers/ID/work, and locks the file. */
int system_pending_create(int folder, const struct layer_stack *beneath, bool keep,
                          struct pending_layer *pending, struct error *error);

/* Needs no lock on the system, and no space on the disk. */
int system_pending_set_run(struct pending_layer *pending, int64_t run, int64_t started_ms);

int system_pending_list(int folder, struct string_list *ids, struct error *error);

/* Locks the file unless it is live. -EBADMSG if it was never written in full. */
int system_pending_open(int folder, const char *id, struct pending_layer *pending);

/* Adds the trees that its run sees beneath it, topmost first. The first may be work/top, which
 * has the host's packages merged in for that run alone. */
void system_pending_add_lowers(const struct pending_layer *pending, const char *system_folder,
                               struct string_list *trees);

/* "run 4", "runs 4, 7", or NULL if nothing is live. The caller frees it. */
char *system_pending_live_runs(int folder);

/* Removes the file. The layer is then garbage, unless the state lists it. */
int system_pending_remove(int folder, const struct pending_layer *pending);

/* Gives up the lock. A zeroed struct holds nothing. */
void system_pending_release(struct pending_layer *pending);
