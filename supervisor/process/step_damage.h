/* step_damage.h - what went wrong in a step, kept until its hook can tell the model. The caller
 * locks. */
#pragma once

#include "share/base/string_list.h"

#include <time.h>

enum { MAX_DESTROYED_FILES = 1000 };

struct destroyed_file {
    char *path;
    struct timespec modified;
    bool overwritten; /* only its content is gone */
};

/* A zeroed one is empty. */
struct step_damage {
    struct string_list refusals; /* the first few different ones, safe to show */
    bool more_refusals;
    struct destroyed_file *destroyed; /* of the workspace */
    size_t destroyed_count;
};

void step_damage_add_refusal(struct step_damage *damage, const char *line);
void step_damage_add_destroyed(struct step_damage *damage, const char *path,
                               struct timespec modified, bool overwritten);

/* Leaves `from` empty. */
void step_damage_move(struct step_damage *to, struct step_damage *from);
void step_damage_release(struct step_damage *damage);
