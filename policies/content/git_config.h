/* git_config.h - reads git's configuration format as git does. It follows no include. Any
 * thread. */
#pragma once

#include "share/base/arena.h"
#include "share/base/buffer.h"

#include <stdbool.h>

struct git_setting {
    const char *section;    /* in lower case */
    const char *subsection; /* NULL if there is none */
    const char *key;        /* in lower case */
    const char *value;      /* NULL for a key alone, which means true */

    /* The setting as written, if it has a form that versions of git or other readers take
     * differently: a continuation line, say, or a [section.subsection] header. Otherwise NULL. */
    const char *ambiguous;
};

struct git_config {
    struct git_setting *items;
    size_t count;
    struct arena text;
};

#define AUTO_GIT_CONFIG AUTO(git_config_release)

/* Fills a zeroed struct. On a syntax error or a NUL it returns false, with the settings so far. */
bool git_config_parse(const struct buffer *text, struct git_config *config);
void git_config_release(struct git_config *config);

/* The pattern is "section.key" or "section.*.key" in lower case. Its key may be *. */
bool git_setting_is(const struct git_setting *setting, const char *pattern);

/* The value that counts, which is the last; or NULL. */
const char *git_config_value(const struct git_config *config, const char *pattern);
