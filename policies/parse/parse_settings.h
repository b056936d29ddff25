/* parse_settings.h - reads the operand of `publish`, as a policy line and as a subcommand. */
#pragma once

#include "policies/settings.h"

/* PORT, HOST:RUN, auto:RUN or auto. */
bool parse_publish_ports(const char *text, struct publish_setting *ports);
