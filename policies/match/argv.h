/* argv.h - what can be told about a command from its words alone. */
#pragma once

#include "policies/match/clause.h"

/* Whether the program's job is to run a script or other code that its arguments name. */
bool argv_is_interpreter(const char *name);

/* Whether the word after the one at index - 1 can be that option's value. */
bool argv_may_be_value(const struct string_list *argv, size_t index);

/* The clause's words are the arguments from first on, or the start of them. */
bool argv_begins(const struct string_list *argv, size_t first, const struct clause *clause);

/* The arguments from first on have the clause's options anywhere, and its other words in order with
 * nothing between but options and what may be their values. */
bool argv_resembles(const struct string_list *argv, size_t first, const struct clause *clause);

/* Whether next only carries on a command that a process was allowed to start: its interpreter, or
 * the program behind a shim, with the same arguments. */
bool argv_continues(const struct string_list *allowed, const struct string_list *next);
