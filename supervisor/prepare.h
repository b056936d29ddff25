/* prepare.h - all that comes before a run's first thread: its policy, its plan and its sandbox. */
#pragma once

#include "supervisor/decide/parts.h"
#include "supervisor/run.h"

struct prepared {
    struct audit *audit;
    struct policy *policy;
    int64_t expires_ms;
    struct plan plan;
    struct sandbox sandbox;
    char *fallback; /* why `auto` came to flat isolation, or NULL */
};

/* Fills the parts that the sandbox needs. On a failure nothing is left running. */
int prepare_run(const struct run_options *options, struct parts *parts, struct prepared *prepared,
                struct error *error);
