/* retention.h - lets old journals go. Any thread; it is safe to be killed in the middle. */
#pragma once

#include <stdint.h>

struct retention {
    int64_t age_ms; /* since a journal was last written */
    int64_t bytes;  /* of all journals together; the newest always stays */
};

/* A journal that a run or an undo has open stays. An expired one leaves a mark, so that it cannot
 * be taken for a run that changed nothing. */
void retention_apply(struct retention retention, int64_t now_ms);

/* With the standard values, unless that was done in the last hour. */
void retention_apply_if_due(void);
