/* notify.h - runs the `notify` line, outside the sandbox, when something starts to wait. Loop
 * thread only. */
#pragma once
#include "supervisor/control/control.h"

void notify_start(const struct control_deps *deps);
