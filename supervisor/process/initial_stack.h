/* initial_stack.h - edits the environment of a program that has been loaded and has yet to run its
 * first instruction. Only while the process is in the tracer's stop after its exec. */
#pragma once

#include "share/base/string_list.h"

#include <sys/types.h>

/* Takes one NAME=VALUE, and may change its bytes but not its length. False removes it. */
typedef bool variable_editor(char *entry, const void *data);

int initial_stack_edit_environment(pid_t process, variable_editor *edit, const void *data);

/* Adds each NAME=VALUE of `entries` for which the program has no value, or has the one in
 * `inherited`. They are not in /proc/PID/environ, and after this nothing more can be edited. */
int initial_stack_add_environment(pid_t process, const struct string_list *entries,
                                  const struct string_list *inherited);
