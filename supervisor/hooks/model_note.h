/* model_note.h - the line or two that a hook gives to the model after a step. Any thread but the
 * loop's; asking git may take seconds. */
#pragma once

#include "supervisor/known/known_versions.h"
#include "supervisor/process/step_damage.h"

/* NULL if there is nothing to say. The caller frees it. */
char *model_note_compose(const struct known_deps *deps, const struct step_damage *damage);
