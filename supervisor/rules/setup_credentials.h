/* setup_credentials.h - the files whose credentials a run may use for the hosts that they name. */
#pragma once

#include "supervisor/rules/setup.h"

/* Adds the resolved paths of those that the first scan found and the policy lets the run read
 * masked. The user's own come first. Call it before any thread exists. */
void setup_list_credential_files(const struct setup *setup, const struct policy *policy,
                                 struct string_list *paths);
