/* signing.h - lets git sign commits through the user's key agent. The run gets the public key and
 * the way to the agent's socket, and connecting to that is the one question. */
#pragma once

#include "policies/parse/policy_builder.h"
#include "supervisor/rules/git_settings.h"

/* Appends the rules that signing with an SSH key needs, if git is set to. */
void signing_add_ssh(const struct policy_env *info, const struct git_settings *git,
                     struct lines *lines);

bool signing_uses_gpg(const struct git_settings *git);

/* Whether every commit is signed. */
bool signing_is_default(const struct git_settings *git);

/* Starts the user's gpg-agent, and makes a GnuPG home that leads to it in a folder that runs can
 * write. */
int signing_make_gpg_home(const struct policy *policy, const char *workspace,
                          const struct git_settings *git, const char *folder, struct error *error);
