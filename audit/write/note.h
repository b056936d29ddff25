/* note.h - adds a note to the history from outside a run's supervisor. */
#pragma once

#include "audit/store/open.h"

/* The run may have ended. The note is on the disk when this returns. */
int audit_note(struct audit *audit, int64_t run, const char *op, const char *text,
               struct error *error);
