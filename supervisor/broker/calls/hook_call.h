/* hook_call.h - the open by which an agent's hook reports; see hooks/hook_setup.h. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* The caller gets /dev/null, whether or not its message was taken. */
int serve_hook(struct call *call, int flags);
