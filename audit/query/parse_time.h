/* parse_time.h - parses times as people type them. Any thread. */
#pragma once

#include "share/base/error.h"

#include <stdint.h>

/* `2h` or `2h ago`; `now`, `today`, `yesterday`; `14:00`; `yesterday 14:00`; `2026-12-01`, with or
 * without a time; RFC 3339; `@SECONDS`. Without a zone it is local time. The result is above 0. */
int parse_time(const char *text, int64_t now_ms, int64_t *wall_ms, struct error *error);
