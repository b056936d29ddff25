/* serve_terminal.h - the far end of a terminal that a dashboard has lent to another machine. The
 * command that reaches that machine makes no terminal, so this makes one, and runs `attach` or
 * `exec` on it.
 *
 * The dashboard sends one JSON line (`run`, `shell`, `term`, `rows`, `columns`) and then
 * FRAME_INPUT and FRAME_SIZE frames. It gets SERVE_TERMINAL_GREETING, and then the terminal's
 * bytes. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

#include <stdint.h>

#define SERVE_TERMINAL_GREETING "\ngatehouse terminal 1\n"

/* The command line of the gatehouse that shows the run's terminal, or a shell in its sandbox. */
void serve_terminal_words(int64_t run, bool shell, struct string_list *argv);

/* Uses standard input and output. Returns that command's exit status. */
int serve_terminal(struct error *error);
