/* limit_amount.h - reads the amount of a `limit` line. */
#pragma once

#include "policies/settings.h"

/* In the unit that enum limit gives. False if the text is no such amount. */
bool limit_amount_parse(enum limit limit, const char *text, int64_t *amount);
