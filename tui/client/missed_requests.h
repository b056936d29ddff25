/* missed_requests.h - requests that were refused because nobody answered, and rules for them. */
#pragma once

#include "audit/write/saved_rules.h"
#include "share/base/json.h"

/* An array of requests, oldest first: the latest for each target in each project, unless a saved
 * rule now allows or denies it. run may be NULL, and kind -1. */
int missed_requests_list(const char *run, int kind, struct json_object **requests,
                         struct error *error);

/* Sorts those requests into two arrays of `batch`. "offered" has one for each rule that may be
 * saved with the others. "left_out" has those that need a look of their own; each has a line that
 * says what it is and why, under that same name. */
int missed_requests_batch(const char *run, struct json_object *batch, struct error *error);

/* Saves a rule that covers the request. rule has the lifetime, expiry, reason and who. Returns 0,
 * with *saved like an item of `rules` in an `answer` reply; -ESTALE if that request was not
 * missed. */
int missed_requests_answer(int64_t id, enum verdict verdict, bool masked, const char *pattern,
                           struct saved_rule rule, struct json_object **saved, struct error *error);
