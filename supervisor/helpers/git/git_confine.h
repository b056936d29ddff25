/* git_confine.h - confines a job that reads a repository, and starts git in it. Such a job can read
 * what it is granted, git itself and the system's libraries. It can change no file, and reach no
 * address or other process. Failures are -errno. */
#pragma once

#include "share/base/error.h"

#include <sys/types.h>

/* Returns a Landlock ruleset that grants nothing. */
int git_confine_begin(void);

/* A grant that fails leaves the job with less, so it is no error. */
void git_confine_grant(int ruleset, const char *path);
void git_confine_grant_program(int ruleset, const char *git);

/* The other object folders of the repository whose git folder is the current directory. */
void git_confine_grant_alternates(int ruleset);

/* Takes the result of git_confine_begin, also a failure. */
int git_confine_apply(int ruleset, struct error *error);

/* Returns git's pid. It ends with the job, and can start no process or thread, whatever the
 * repository's configuration names. */
pid_t git_confine_spawn(const char *git, const char *const *argv, const char *const *environment,
                        int input, int output);
