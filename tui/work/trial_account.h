/* trial_account.h - the short account with which a trial ends. */
#pragma once

#include "tui/work/trial_store.h"

/* Call it once the trial's run has ended. Removes a trial that changed nothing. Returns lines for
 * notice_print_lines, which the caller frees. */
char *trial_finish(const char *folder);
