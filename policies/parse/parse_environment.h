/* parse_environment.h - reads `env` lines, and the variables of other lines. */
#pragma once

#include "policies/parse/parse_internal.h"

/* NAME, and NAME=VALUE. */
bool parse_is_variable(const char *text);
bool parse_is_assignment(const char *text);

/* Takes the words after `env`. */
int parse_environment(struct policy_builder *builder, const struct policy_token *words,
                      size_t count);
