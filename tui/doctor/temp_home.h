/* temp_home.h - a throwaway folder, and other programs to run in it, for `demo` and `doctor`. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#define AUTO_TEMP_HOME AUTO(temp_home_remove)

int temp_home_make(const char *purpose, char **folder, struct error *error);
void temp_home_remove(char **folder);

/* Sets an environment variable to a new folder of that name within it. */
int temp_home_set_variable(const char *folder, const char *variable, const char *name,
                           struct error *error);

/* This program's own path. The caller frees it. */
char *temp_home_own_program(void);

/* Runs a program with no input and no signal blocked, and returns its exit status. output, unless
 * NULL, collects its standard output and error. */
int temp_home_run(const char *const *argv, struct buffer *output, struct error *error);
