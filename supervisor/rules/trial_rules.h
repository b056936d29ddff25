/* trial_rules.h - how a trial's policy and environment differ from an ordinary run's. */
#pragma once

#include "policies/parse/policy_builder.h"

/* Adds the lines that only a trial has. */
void trial_rules_add(struct lines *lines);

/* Adds those of the lines that hold in a trial. */
void trial_rules_select(const struct lines *lines, struct lines *selected);

/* Removes each NAME=VALUE that is among the agent's keys, looks like a credential, or leads to the
 * ssh or gpg agent. */
void trial_rules_clean_environment(struct string_list *environment,
                                   const struct string_list *agent_keys);
