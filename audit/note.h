/* note.h - adds a note to the history from outside a run's supervisor. */
#pragma once

#include "audit/store.h"

/* Once the run has ended the note belongs to no run, so the text should name it. It is on the disk
 * when this returns. */
int audit_note(struct audit *audit, int64_t run, const char *op, const char *text,
               struct error *error);
