/* temp_home.h - a throwaway folder, and other programs to run in it, for `demo` and `doctor`. */
#pragma once

#include "share/base/buffer.h"
#include "share/base/error.h"

#define AUTO_SCRATCH AUTO(scratch_remove)

int scratch_make(const char *purpose, char **folder, struct error *error);
void scratch_remove(char **folder);

/* Sets an environment variable to a new folder of that name within it. */
int scratch_stand_in(const char *folder, const char *variable, const char *name,
                     struct error *error);

/* This program's own path. The caller frees it. */
char *scratch_own_program(void);

/* Runs a program with no input and no signal blocked, and returns its exit status. With output,
 * that takes in what it prints on both streams. */
int scratch_run(const char *const *argv, struct buffer *output, struct error *error);

/* A file of the source tree that is built into the binary; NULL if there is none. */
const char *scratch_embedded(const char *path);
