/* import.h - turns other tools' settings into policy lines. The lines never allow more or deny less
 * than the settings do, unless a note says so. */
#pragma once

#include "policies/parse/policy_builder.h"

struct import_source {
    const char *name; /* the file's path */
    const char *text; /* JSON, with comments or not */
    size_t size;
    bool users_own; /* it is the settings file in ~/.claude */
    const struct policy_env *env;
    const struct lines *in_force; /* the policy that the new lines will join */
};

/* Reads Claude Code's settings, srt's, or a devcontainer.json, told apart by their keys or else by
 * the file's name. Every line is a valid one; notes say what was not carried over, or not
 * exactly. */
int import_settings(const struct import_source *source, struct string_list *lines,
                    struct string_list *notes, struct error *error);
