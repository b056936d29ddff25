/* git_settings.h - git's settings for proxies and signatures, as they hold in the workspace when a
 * run starts. git itself reads them, since only it knows which conditional includes apply. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#include <stdbool.h>

/* All zero where there are none. */
struct git_settings {
    struct buffer listing;
};

/* Borrows from the settings. */
struct git_listed_setting {
    const char *key; /* not NUL-terminated */
    size_t key_size;
    const char *value;
    bool in_repository; /* and not the user's or the system's */
};

int git_settings_read(const char *workspace, struct git_settings *settings, struct error *error);
void git_settings_release(struct git_settings *settings);

/* Visits them in git's order, in which the last counts. *offset starts at 0. */
bool git_settings_next(const struct git_settings *settings, size_t *offset,
                       struct git_listed_setting *entry);

/* The value that counts, or NULL. The key's section and name are in lower case. */
const char *git_settings_value(const struct git_settings *settings, const char *key);
