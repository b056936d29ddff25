/* log_text.h - the history as aligned lines for people. */
#pragma once

#include "audit/query/query.h"

/* Zero it to start. With `whole`, no rows are folded and no text is cut. */
struct log_text {
    bool whole;
    char day[16];
    struct audit_row *folded; /* the first of the routine reads that are being counted */
    int64_t folded_count;
};

void log_text_add(struct log_text *log, const struct audit_row *row);

/* Prints the routine reads that have been counted so far. */
void log_text_flush(struct log_text *log);
