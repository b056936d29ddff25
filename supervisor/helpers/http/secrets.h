/* secrets.h - the values of `secret` lines and their placeholders. Only the helper has them. */
#pragma once

#include "policies/settings.h"
#include "share/base/error.h"

struct secret {
    const struct secret_setting *setting;
    char *value;
    char *placeholder; /* as long as the value, and otherwise made from the name alone */
};

struct secrets {
    struct secret *items;
    size_t count;
};

/* Reads each variable or file and runs each command, unless a run could have planted it. */
int secrets_fetch(const struct policy *policy, struct secrets *secrets, struct error *error);

bool secret_is_for(const struct secret *secret, const char *host);
