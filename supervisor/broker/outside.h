/* outside.h - serves prctl(OUTSIDE_PRCTL), a request to run one command outside the sandbox. */
#pragma once

#include "supervisor/broker/call.h"
#include "supervisor/outside/wire.h"

int serve_outside(struct call *call);
