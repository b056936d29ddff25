/* log_text.h - the history as aligned lines for people. */
#pragma once

#include "audit/query/query.h"

/* Zero it; set whole to fold and cut nothing. */
struct log_text {
    bool whole;
    char day[16];
    struct audit_row *folded; /* the first of the routine reads that are being counted */
    int64_t folded_count;
};

void log_text_add(struct log_text *log, const struct audit_row *row);

/* Prints what is being counted. */
void log_text_flush(struct log_text *log);
