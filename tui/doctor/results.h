/* results.h - prints what `doctor` finds, as it goes. */
#pragma once

#include <stdbool.h>

enum health { HEALTH_OK, HEALTH_LIMITED, HEALTH_FAILED };

struct findings {
    bool json;
    bool failed; /* a run cannot start */
};

/* detail and mend may have several lines; mend may be NULL. */
void findings_add(struct findings *findings, const char *check, enum health health,
                  const char *detail, const char *mend);
