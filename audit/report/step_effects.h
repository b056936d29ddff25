/* step_effects.h - what a step did, as the kernel saw it, with the noise folded into counts.
 * effects.h fills these in, and effects_print.h puts them into words. Their text is the run's, and
 * not escaped. One thread at a time. */
#pragma once

#include "audit/store/audit_step.h"
#include "audit/undo/line_merge.h"
#include "audit/undo/path_class.h"
#include "share/base/arena.h"
#include "share/base/hash_table.h"

/* In order of how much they matter. Each says what an effect's target and verb are. */
enum effect_kind {
    EFFECT_SECRET,   /* a path; "read", or "masked" if its credentials were replaced */
    EFFECT_REFUSAL,  /* the request's target and op */
    EFFECT_APPROVAL, /* the same, of a question that was answered with yes */
    EFFECT_HOST,     /* HOST:PORT or a socket */
    EFFECT_CHANGE,   /* a path; "added", "modified", "deleted" or "renamed" */
    EFFECT_BRANCH,   /* the name of one that was made or moved */
    EFFECT_PACKAGE,  /* the name of one in the run's system; "installed", "updated" or "removed" */
    EFFECT_PROGRAM,  /* the name of one that was started */
    EFFECT_READ,     /* a file in the project */
    EFFECT_KINDS,
};

struct effect {
    const char *target;
    const char *verb;
    const char *command; /* that did it first, with an agent's wrapper folded; or NULL */
    const char
        *reason;  /* of a secret, a refusal or an approval: the rule, or who answered and why */
    int64_t step; /* that did it first, */
    int64_t id;   /* and that event's id and time */
    int64_t time_ms;
    int64_t count;

    /* A change. */
    const char *from; /* the old path of what was renamed */
    bool directory;
    bool guarded; /* an `ask` rule covers it */
    struct line_counts lines;

    /* A host. Open connections have no bytes yet. */
    int64_t bytes_out;
    int64_t bytes_in;

    struct effect *next;
};

/* In order of time. */
struct effect_list {
    struct effect *first;
    size_t count;
    size_t omitted; /* events that there was no room for */
};

struct step_effects {
    /* The agent's claim, if from_hook. Number 0 stands for what no step accounts for: started_ms
     * and prompt then say where that falls, and nothing else is filled. */
    struct audit_step step;
    const char *prompt; /* its text, or NULL */
    bool undone;        /* `undo` has taken it back */

    struct effect_list lists[EFFECT_KINDS];
    int64_t folded[PATH_CLASSES]; /* how many paths of each folded class it changed */
    int64_t other_reads;          /* of folders, and of files that are not the project's */
    int64_t declined;             /* refusals that a `decline` rule calls routine */
};

#define EFFECTS_EACH(name, effects, kind)                                                          \
    for (const struct effect *(name) = (effects)->lists[kind].first; (name); (name) = (name)->next)

/* Whether it has nothing in any list. */
bool step_effects_is_quiet(const struct step_effects *effects);

/* The lines that its changes added and removed, as far as they are known. */
struct line_counts step_effects_lines(const struct step_effects *effects);

/* The rest is for adding effects up. A zeroed tally is empty. */

struct effect_tally {
    struct hash_table index; /* kind, verb and target -> struct effect */
    struct effect *first[EFFECT_KINDS];
    struct effect *last[EFFECT_KINDS];
    size_t counts[EFFECT_KINDS];
    struct effect *copies; /* what effect_tally_list last gave */
};

/* The effect of that kind with the same target, and unless it is a change the same verb. If there
 * is none, it adds a copy of `like` with a count of 0, or returns NULL if the list is full. */
struct effect *effect_tally_add(struct effect_tally *tally, struct arena *memory,
                                enum effect_kind kind, const struct effect *like);
struct effect *effect_tally_find(const struct effect_tally *tally, enum effect_kind kind,
                                 const char *verb, const char *target);

/* Takes one more change to a path, so that the list has the net change: a file that was added and
 * then deleted is none. Returns NULL if the list is full. */
struct effect *effect_tally_change(struct effect_tally *tally, struct arena *memory,
                                   const struct effect *change);

/* Sets the lists of `effects` to copies of what is in the tally, without what `keeps` refuses or
 * what came to nothing. keeps may be NULL, and may amend the copy. Returns how many paths came and
 * went. */
size_t effect_tally_list(struct effect_tally *tally, struct step_effects *effects,
                         bool (*keeps)(enum effect_kind kind, struct effect *effect, void *data),
                         void *data);
void effect_tally_release(struct effect_tally *tally);

/* The effects of several steps together. A zeroed one is empty. */
struct effects_sum {
    struct step_effects total; /* its lists are filled by effects_sum_finish */
    int64_t steps;
    int64_t failed;
    struct effect_tally tally;
    struct arena memory;
};

#define AUTO_EFFECTS_SUM AUTO(effects_sum_release)

void effects_sum_add(struct effects_sum *sum, const struct step_effects *effects);
const struct step_effects *effects_sum_finish(struct effects_sum *sum);
void effects_sum_release(struct effects_sum *sum);
