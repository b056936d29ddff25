/* timeline_text.h - prints prompts and steps for `timeline` and `blame`. What the agent reported
 * and what the kernel saw never share a line. */
#pragma once

#include "audit/report/effects.h"

struct timeline_style {
    const struct audit_run *run;
    bool in_full; /* a line for each effect, and no text is cut */
};

/* "Run 3 NAME: COMMAND, in WORKSPACE" */
void timeline_text_run(const struct timeline_style *style);
void timeline_text_prompt(const struct timeline_style *style, const struct audit_prompt *prompt);
void timeline_text_answer(const struct timeline_style *style, const struct audit_prompt *prompt);

/* The step's own line; then what it did. */
void timeline_text_step(const struct timeline_style *style, const struct step_effects *effects);
void timeline_text_effects(const struct timeline_style *style, const struct step_effects *effects);

/* One line of what the kernel saw. text is escaped already. */
void timeline_text_saw(const struct timeline_style *style, enum effect_kind kind, const char *text);
