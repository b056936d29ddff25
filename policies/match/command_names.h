/* command_names.h - the names by which rules know a command: the path as invoked, the file that it
 * resolves to, argv[0] and, for an interpreter, the script. Guards are tried against all of them.
 * An `allow` is tried only against names that the run cannot have chosen, or linking any program to
 * `ls` would allow it. */
#pragma once

#include "policies/glob.h"
#include "policies/policy.h"

/* The program's arguments start at argv[first]. A name may come more than once. */
typedef void command_name_visitor(const char *name, size_t first, bool may_allow, const void *data);

void command_names_each(const struct policy *policy, const struct request *request,
                        command_name_visitor *visit, const void *data);

/* Whether the name has as many folders as the pattern needs: a single * does not cross a slash. */
bool command_name_has_depth(struct glob pattern, const char *name);

const char *command_invoked(const struct request *request);

/* How an `allow` must name the program: by its bare name, or by path if the run could have chosen
 * that name. The caller frees the result. */
char *command_name_to_allow(const struct policy *policy, const struct request *request);
