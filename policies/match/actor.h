/* actor.h - matches a rule's --by against whoever makes a request. */
#pragma once

#include "policies/policy.h"

/* Whether the rule holds for that actor. */
bool actor_matches(const struct policy *policy, const struct actor *actor, const struct rule *rule);

/* For two rules that both hold for the actor: whether `ask` applies to every process that `inner`
 * applies to. Only then can `inner` override it. */
bool actor_within(const struct policy *policy, const struct actor *actor, const struct rule *inner,
                  const struct rule *ask);

/* The exec request that started the actor's program. It borrows from the actor. */
struct request actor_command(const struct actor *actor);
