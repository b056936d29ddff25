/* outside_call.h - serves prctl(OUTSIDE_PRCTL), a request to run one command outside the sandbox.
 */
#pragma once

#include "supervisor/broker/serve/call.h"
#include "supervisor/outside/protocol.h"

int serve_outside(struct call *call);
