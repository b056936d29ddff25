/* system_state.h - the one file that says what a system consists of, and its lock. Every change to
 * a system takes effect by one atomic replacement of this file. Any thread.
 *
 * A system's folder holds:
 *
 *     state.json         this state
 *     base/              an image's tree; empty for the host
 *     layers/ID/tree/    an overlay upper tree, which never changes once the state lists it
 *     pending/ID         a layer that is not listed yet (system_pending.h)
 *     changes/RUN-START  what a run changed (layer_changes.h); empty while the run lasts
 */
#pragma once

#include "share/base/error.h"
#include "share/base/json.h"

enum { SYSTEM_FORMAT = 1 };

enum system_base { SYSTEM_BASE_HOST, SYSTEM_BASE_IMAGE };

struct layer_id {
    char text[9]; /* hexadecimal; empty for no layer */
};

/* Layers are kept apart so that each run can be undone. To keep the mount shallow, adjacent layers
 * are squashed: they are mounted as one more tree, which has hard links to their files. */
struct system_layer {
    struct layer_id id;
    int64_t run;              /* that made it, or the last of several */
    int64_t paths;            /* about how many it has, which is the cost of squashing it */
    bool only_caches;         /* it changes nothing but caches, logs and locks */
    struct layer_id squashed; /* the tree that stands for it and its neighbours, if any */
};

struct layer_stack {
    struct system_layer *layers; /* lowest first */
    size_t count;
};

struct system_snapshot {
    char *label;
    int64_t created_ms;
    struct layer_stack stack;
};

struct system_state {
    char *name;
    char *project; /* the root of the project that it belongs to */
    enum system_base base;
    char *description;         /* of the base: "host", or an image's reference. Untrusted text */
    struct string_list policy; /* lines for each run in it */
    int64_t created_ms;
    struct layer_stack stack;
    struct system_snapshot *snapshots; /* oldest first */
    size_t snapshot_count;
};

#define AUTO_STACK AUTO(layer_stack_release)
#define AUTO_SYSTEM_STATE AUTO(system_state_release)

bool layer_id_parse(const char *text, struct layer_id *id);

void layer_stack_add(struct layer_stack *stack, struct system_layer layer);

/* The layers that were squashed with this one are mounted one by one again. */
void layer_stack_unsquash(struct layer_stack *stack, size_t index);

/* Unsquashes it first. */
void layer_stack_remove(struct layer_stack *stack, size_t index);

/* The index of the layer, or -1. */
ssize_t layer_stack_find(const struct layer_stack *stack, const struct layer_id *id);
struct layer_stack layer_stack_copy(const struct layer_stack *stack);

/* The index after the last layer that is mounted as one tree with this one. */
size_t layer_stack_tree_end(const struct layer_stack *stack, size_t index);

/* How many trees a run has to mount. */
size_t layer_stack_depth(const struct layer_stack *stack);

/* The caller frees the path. */
char *layer_tree_path(const char *folder, const struct layer_id *id);

/* Adds the trees to mount, topmost first, as paths below the system's folder. */
void layer_stack_add_trees(const struct layer_stack *stack, const char *folder,
                           struct string_list *trees);
struct json_object *layer_stack_to_json(const struct layer_stack *stack);
bool layer_stack_from_json(struct json_object *layers, struct layer_stack *stack);
void layer_stack_release(struct layer_stack *stack);

/* Waits for the lock of a system's folder. Returns a descriptor of the folder, which holds the lock
 * until it is closed; -ENOENT if the system has been removed. */
int system_state_lock(const char *folder, struct error *error);

/* Both need the lock. system_state_read replaces what the state held. After a failed write the
 * file is as it was. */
int system_state_read(int folder, struct system_state *state, struct error *error);
int system_state_write(int folder, const struct system_state *state, struct error *error);

/* NULL if there is none. */
struct system_snapshot *system_state_find_snapshot(const struct system_state *state,
                                                   const char *label);
void system_state_add_snapshot(struct system_state *state, const char *label,
                               const struct layer_stack *stack);
void system_state_remove_snapshot(struct system_state *state, struct system_snapshot *snapshot);
void system_state_release(struct system_state *state);
