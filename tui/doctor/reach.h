/* reach.h - what a run started in this folder could touch, under the rules in force. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

struct reach_options {
    const char *isolation;
    struct string_list profiles;
    struct string_list lines;
    bool json;
};

/* Afterwards the XDG variables name a temporary folder that has been removed. */
int reach_show(const struct reach_options *options, struct error *error);
