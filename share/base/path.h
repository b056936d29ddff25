/* path.h - paths as text; nothing here looks at a file. The caller frees every char * result. */
#pragma once

#include <stdbool.h>

/* Whether path is folder or lies below it. Both are absolute and clean. */
bool path_within(const char *path, const char *folder);

char *path_join(const char *folder, const char *name);

/* The last component, and all before it: "/" for "/a" and for "/". */
const char *path_name(const char *path);
char *path_parent(const char *path);

/* Absolute, taking a relative path from base, and without ".", ".." or spare slashes. */
char *path_clean(const char *base, const char *path);

/* With "~" for home, for people to read. */
char *path_abbreviate(const char *path, const char *home);
