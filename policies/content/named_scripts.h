/* named_scripts.h - finds the files that shell code would source or run, without running it. It
 * follows assignments, `for` and `cd`, and takes every branch. A path that only running the code
 * would tell is left out. Any thread. */
#pragma once

#include "share/base/string_list.h"

enum script_use {
    SCRIPT_SOURCED,
    SCRIPT_RUN,
    SCRIPT_PACKAGE, /* a folder that a launcher is pointed at, as by `uv --directory` */
};

struct script_search {
    const char *home;
    const char *project; /* for $CLAUDE_PROJECT_DIR and the like; may be NULL */
    const char *cwd;     /* NULL leaves relative paths out */

    /* Only values that are absolute paths are used. May be NULL. */
    char *const *environment;

    /* The pattern is absolute, and for glob(3) with GLOB_BRACE. For a sourced file the function may
     * call scripts_find again, whose variables then end with that call. */
    void (*found)(struct script_search *search, const char *pattern, enum script_use use);
    void *data;

    /* Zero at first, and again after the outermost call. */
    struct string_list variables;
    unsigned depth;
};

void scripts_find(struct script_search *search, const char *code);

/* Appends a word of an argument list as shell code, in which ~ and variables still count. */
void scripts_add_argument(struct buffer *code, const char *word);

/* Appends text as a pattern that matches only itself. */
void script_pattern_quote(struct buffer *word, const char *text, size_t length);

/* The one path that a pattern stands for, or NULL if it has a wildcard. The caller frees it. */
char *script_pattern_path(const char *pattern);
