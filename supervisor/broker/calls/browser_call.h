/* browser_call.h - serves a request to open a web page outside the sandbox. */
#pragma once

#include "supervisor/broker/serve/call.h"

int serve_open_url(struct call *call);
