/* plain_values.h - forms of values that a program takes as data, never as an option or a command.
 * NULL has none of these forms. Any thread. */
#pragma once

#include <stdbool.h>

/* choices are separated by spaces. One that ends in * stands for all that begins so. */
bool value_is_one_of(const char *value, const char *choices);

/* Not empty, and only ASCII letters, digits and the bytes in `others`. */
bool value_is_made_of(const char *value, const char *others);

/* Not empty, and with no control character or leading dash. */
bool value_is_line(const char *value);

/* A name that git cannot take for a URL, a path or an option. */
bool value_is_remote_name(const char *value);

/* An http, https, ssh, git or file URL, [user@]host:path, or a local path. Anything else would
 * start a remote helper or pass an option to ssh. */
bool value_is_git_url(const char *value);

/* The absolute path that a value names from base, or NULL if a symlink before a ".." could make it
 * another. The caller frees it. */
char *value_as_path(const char *base, const char *value);
