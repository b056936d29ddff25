/* step_json.h - a step as the dashboard lists it. Any thread. */
#pragma once

#include "audit/report/effects.h"
#include "share/base/json.h"

/* What earlier steps of the run have done. A zeroed one is empty. */
struct earlier_steps {
    struct hash_table hosts; /* host -> the index of the first entry to reach it, plus 1 */
    size_t first_secret;     /* the same for a secret that was read, or 0 */
};

/* Call it for entries in order; an entry may come again. The caller releases the result. */
struct json_object *step_json(const struct audit_run *run, const struct step_effects *effects,
                              size_t index, struct earlier_steps *context);

/* An effects_print_visit that adds `kind` and `text` to an array. */
void step_json_add_part(enum effect_kind kind, const char *text, void *array);

/* Sets a field to the start of a text, which may be NULL. */
void step_json_set_brief(struct json_object *object, const char *key, const char *text);

void earlier_steps_release(struct earlier_steps *context);
