/* shell_unwrap.h - finds the command inside the shell code that an agent wraps it in. Any thread.
 */
#pragma once

#include "share/base/string_list.h"

/* The command, which the caller frees; NULL unless all around it is exactly a known wrapper. Claude
 * Code's first reads a file of shell functions that the run can write, so never fold a command that
 * is to run outside the sandbox. */
char *wrapper_fold(const struct string_list *argv);
