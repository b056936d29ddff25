/* notify.h - runs the `notify` line, outside the sandbox, when something starts to wait. Loop
 * thread only. */
#pragma once

#include "supervisor/decide/parts.h"

void notify_start(struct parts *parts);
