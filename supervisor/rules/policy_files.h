/* policy_files.h - reads policy files and profiles, following their `include` lines. */
#pragma once

#include "policies/parse/policy_builder.h"

#define PROJECT_POLICY ".gatehouse.policy"

struct policy_reading {
    const struct policy_env *info;
    struct lines *lines;     /* gets what is read */
    struct string_list seen; /* each profile and file is read once; the caller releases this */
    struct error *error;
};

/* Each takes its lines' layer, depth and trust from like. */
int policy_files_add_line(struct policy_reading *reading, const struct line *line);
int policy_files_add_text(struct policy_reading *reading, const struct buffer *text,
                          const struct line *like);
int policy_files_add_file(struct policy_reading *reading, const char *path,
                          const struct line *like);

/* A shipped profile, one of the user's, or a file, which has a slash or ends in .policy. */
int policy_files_add_profile(struct policy_reading *reading, const char *name,
                             const struct line *like);
bool policy_files_have_profile(const char *name);

/* The profile named like a program, or the shipped one for an npm package, or NULL. The caller
 * frees it. */
char *policy_files_profile_for(const char *name);

/* Reads a regular file of a policy's size; -ENOENT where there is none. */
int policy_files_read(const char *path, struct buffer *text, struct error *error);
