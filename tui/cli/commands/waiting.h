/* waiting.h - the requests that wait in live runs, and waiting for there to be some. */
#pragma once

#include "share/base/error.h"
#include "share/base/json.h"

struct waiting_filter {
    int64_t run; /* 0: every one */
    int kind;    /* -1: every one */
};

/* An array of requests, oldest first. With block it has at least one; that fails if the filter's
 * run ends first. */
int waiting_list(const struct waiting_filter *filter, bool block, struct json_object **requests,
                 struct error *error);
