/* browser.h - opens a page in the user's browser, outside the sandbox. */
#pragma once

#include "supervisor/outside/outside_command.h"
#include "supervisor/sandbox/plan/plan.h"

/* Gives the run an xdg-open and a $BROWSER that ask for this. */
void browser_plan(struct plan *plan);

/* Starts the supervisor's $BROWSER, or else xdg-open, but neither if the run could have written it.
 * The browser is the user's, and outlives the run. `opened` is called once, perhaps from within
 * this call: with 0, -ENOENT if there is no such program, or -EIO if it fails at once. Loop thread.
 */
void browser_open(const struct outside *outside, const char *url,
                  void (*opened)(int result, void *data), void *data);
