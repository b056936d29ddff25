/* argv.h - matches a command's arguments against a rule, without looking at any file. */
#pragma once

#include "policies/match/clause.h"

/* Whether the program's job is to run a script or other code that its arguments name. */
bool argv_is_interpreter(const char *name);

/* Whether the word at index may be the value of an option just before it. */
bool argv_may_be_value(const struct string_list *argv, size_t index);

/* Strict match, for `allow`: the arguments from first on start with the clause's words. */
bool argv_begins(const struct string_list *argv, size_t first, const struct clause *clause);

/* Loose match, for guards: the arguments from first on contain the clause's options anywhere,
 * and its other words in order, separated only by options and their possible values. */
bool argv_resembles(const struct string_list *argv, size_t first, const struct clause *clause);

/* The same with any words between them, for a program that takes a list of tasks. */
bool argv_has_tasks(const struct string_list *argv, size_t first, const struct clause *clause);

/* Whether next is a re-exec of a command that was already allowed: its interpreter, or the
 * program behind a shim, with the same arguments. */
bool argv_continues(const struct string_list *allowed, const struct string_list *next);

/* The index of the word that tells an interpreter what to run: a script, a module or inline code.
 * Where a word may be an option's value, a later one is taken. 0 if the code comes from its input.
 */
size_t argv_find_script(const struct string_list *argv);
