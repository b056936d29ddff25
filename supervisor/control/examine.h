/* examine.h - finds out, off the loop, what a person should know of a new question and the broker
 * had no need to: what a delete would destroy, and whether the project has used a host before. Loop
 * thread only. */
#pragma once

#include "supervisor/control/control.h"

/* For the rest of the run. deps must last as long. */
void examine_start(const struct control_deps *deps);
