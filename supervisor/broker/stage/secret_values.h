/* secret_values.h - keeps the credentials of a secret file out of the history once the run has read
 * the file. A shell can expand them into any argument, where their form says nothing. Broker
 * threads. */
#pragma once

#include "supervisor/broker/serve/broker_state.h"

struct secret_values *secret_values_new(void);

/* Call with the pinned file before the run gets its content. */
void secret_values_hide(struct broker *broker, int pinned, const struct stat *info);
