/* steps.h - reads a run's prompts and steps. audit_filter's by_step selects their events. Call
 * from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"
#include "audit/store/audit_step.h"
#include "share/base/arena.h"

/* Both lists are in order of number, and own their text. A zeroed one is empty. */
struct audit_prompts {
    struct audit_prompt *items;
    size_t count;
    struct arena text;
};

struct audit_steps {
    struct audit_step *items;
    size_t count;
    struct arena text;
};

#define AUTO_AUDIT_PROMPTS AUTO(audit_prompts_release)
#define AUTO_AUDIT_STEPS AUTO(audit_steps_release)

/* Both append those with a number above `after`; at most `limit` of them, unless that is 0. */
int audit_prompts_read(struct audit *audit, int64_t run, int64_t after, size_t limit,
                       struct audit_prompts *prompts, struct error *error);
int audit_steps_read(struct audit *audit, int64_t run, int64_t after, size_t limit,
                     struct audit_steps *steps, struct error *error);

/* The number of the run's last step, 0 if it has none, or -errno. */
int64_t audit_last_step(struct audit *audit, int64_t run, struct error *error);

void audit_prompts_release(struct audit_prompts *prompts);
void audit_steps_release(struct audit_steps *steps);
