/* effects_print.h - a step's effects in words, and as JSON. All text is escaped, is one line, and
 * is safe on a terminal. The caller frees it. Any thread. */
#pragma once

#include "audit/report/step_effects.h"

/* The command or file that the step names, with the workspace's path left out. For step 0, that no
 * step accounts for it. */
char *effects_print_title(const struct audit_run *run, const struct step_effects *effects);

/* "ok", "failed (2)", "running", "unfinished" or "undone"; empty for step 0. */
char *effects_print_status(const struct step_effects *effects);

/* All of its effects in brief, what matters first, such as "read secret .env; example.com:443 sent
 * 3.1K; package.json +1; 212 in packages". Empty if there is nothing to tell. */
char *effects_print_line(const struct audit_run *run, const struct step_effects *effects);

/* The same in parts, to be wrapped or coloured. kind is EFFECT_KINDS for the counts. */
typedef void effects_print_visit(enum effect_kind kind, const char *text, void *data);
void effects_print_parts(const struct audit_run *run, const struct step_effects *effects,
                         effects_print_visit *visit, void *data);

/* In full: a line for each effect, up to `most` of each kind, and one for the counts. */
void effects_print_details(const struct audit_run *run, const struct step_effects *effects,
                           size_t most, effects_print_visit *visit, void *data);

/* One effect, as in those lines: "modified src/cart.tsx +8 -2". */
char *effects_print_effect(const struct audit_run *run, enum effect_kind kind,
                           const struct effect *effect);

/* "4 files +120 -8", or empty if it changed none. */
char *effects_print_changes(const struct step_effects *effects);

/* "7 within .git, 212 in packages". Only with `all` does it count the routine too. */
char *effects_print_counts(const struct step_effects *effects, bool all);

/* The object that `timeline --json` prints; in effects_json.c. The caller releases it. */
struct json_object *effects_json(const struct audit_run *run, const struct step_effects *effects);
