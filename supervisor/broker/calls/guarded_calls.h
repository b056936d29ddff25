/* guarded_calls.h - file calls that one of gatehouse's own guards would ask about. Those that bring
 * new content are staged and judged by it, and those that can plant nothing pass. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* For a file whose ruling is not an allow. Turns that into one if the call is harmless, or returns
 * FILE_TO_STAGE. Otherwise it is left for a question about the name alone. */
int guarded_examine(struct call *call, struct call_file *file);

/* Serves a rename or link for which `to` gave FILE_TO_STAGE: a copy of `from` takes the name. */
int guarded_copy_in(struct call *call, struct call_file *from, struct call_file *to);
