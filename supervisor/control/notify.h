/* notify.h - runs the `notify` line, outside the sandbox, when something starts to wait, when the
 * agent goes idle, and when the run ends. Loop thread only. */
#pragma once
#include "supervisor/control/control.h"

struct notifier;

/* NULL where the policy has no such line; the functions below take that. */
struct notifier *notify_start(const struct control_deps *deps);

void notify_steps_changed(struct notifier *notifier);

/* Returns once the command has been started. It may outlive the supervisor. */
void notify_end(struct notifier *notifier, const char *state, int status);
