/* confirm.h - asks the person a question on standard input and output. */
#pragma once

#include <stdbool.h>

enum confirmation { CONFIRM_NO, CONFIRM_YES, CONFIRM_PICK };

/* What was typed before the question is no answer to it, and the end of input is a no. The text
 * must be safe on a terminal. */
bool confirm(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a list, from which the person may also choose to pick. */
enum confirmation confirm_list(const char *format, ...) __attribute__((format(printf, 1, 2)));
