/* missed_requests.h - requests that were refused because nobody answered, and rules for them. */
#pragma once

#include "audit/write/saved_rules.h"
#include "share/base/json.h"

/* An array of requests, oldest first: the latest for each target in each project, unless a saved
 * rule has settled it since. run may be NULL, and kind -1. */
int missed_list(const char *run, int kind, struct json_object **requests, struct error *error);

/* Saves a rule that would have settled the request. rule has the lifetime, expiry, reason and who.
 * Returns 0 with saved as in an `answer` reply's rules; -ESTALE if that request was not missed. */
int missed_answer(int64_t id, enum verdict verdict, const char *pattern, struct saved_rule rule,
                  struct json_object **saved, struct error *error);
