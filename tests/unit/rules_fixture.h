/* rules_fixture.h - policies for an imagined machine: home is /home/u, the workspace ~/p. */
#pragma once

#include "policies/parse/policy_builder.h"

#define HOME "/home/u"
#define WORK HOME "/p"

/* NULL, with the error filled, for a malformed text. */
struct policy *fixture_try(const char *text, bool with_base, struct string_list *warnings,
                           struct error *error);
struct policy *fixture_policy(const char *text);
struct policy *fixture_with_base(const char *text);
bool fixture_extend(struct policy *policy, const char *text);

/* Each is freed with request_free. A command's words are split at spaces, and its program is in
 * /usr/bin unless it has a slash. */
struct request *fixture_file(enum op op, const char *path);
struct request *fixture_command(const char *line);
struct request *fixture_request(enum kind kind, const char *target);

/* Any kind of request, from a small world in which rules often meet. With odd, names hold bytes
 * that mean something in a rule. */
struct request *fixture_random_request(unsigned *seed, bool odd);
char *fixture_random_rule(unsigned *seed);
