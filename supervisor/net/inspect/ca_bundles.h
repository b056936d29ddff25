/* ca_bundles.h - makes a run's programs trust its certificate authority, besides what they trusted.
 */
#pragma once

#include "supervisor/sandbox/plan/plan.h"

/* Adds files and variables. authority is the run's certificate and trusted this machine's, as PEM.
 * Unless `required`, a variable that would override a tool's own settings is not introduced. */
void ca_bundles_plan(struct plan *plan, const char *authority, const char *trusted, bool required);
