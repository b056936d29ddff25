/* shell_unwrap.h - finds the command inside the shell code that an agent wraps it in. Any thread.
 */
#pragma once

#include "share/base/string_list.h"

/* The inner command, which the caller frees; NULL unless the code around it is exactly a known
 * wrapper. Claude Code's wrapper sources a file that the run can write, so never unwrap a
 * command that is to run outside the sandbox. */
char *shell_unwrap(const struct string_list *argv);

/* The same as SHELL -c COMMAND, added to words. False if there is no wrapper. */
bool shell_unwrap_words(const struct string_list *argv, struct string_list *words);

/* Whether this is the `rm -f` with no operand that Claude Code's wrapper runs before a command. */
bool shell_is_wrapper_check(const struct string_list *argv);

/* Adds argv to words, for the record. Codex's wrapper loses its 38 KB of lines that only save and
 * restore variables, and can still be unwrapped. Any other command stays whole. */
void shell_shorten_wrapper(const struct string_list *argv, struct string_list *words);

/* What a shell is given with -c, borrowed from argv; NULL if argv is anything else. */
const char *shell_script(const struct string_list *argv);
