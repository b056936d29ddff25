/* import.h - turns other tools' settings into policy lines. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

struct import_source {
    const char *name; /* for messages */
    const char *text; /* JSON, with comments or not */
    size_t size;
    const char *home;
    const char *workspace;
    bool users_own; /* it is the settings file in ~/.claude */
};

/* Reads Claude Code's settings, srt's, or a devcontainer.json, told apart by their keys. Every line
 * is a valid one; notes say what was not carried over, or not exactly. */
int import_settings(const struct import_source *source, struct string_list *lines,
                    struct string_list *notes, struct error *error);
