/* host_temporary.h - files that exist only in the host's /tmp or /var/tmp, which a run with
 * namespaces does not see. Reading one is decided by the rules, as it is in flat isolation.
 *
 * Many programs stat a file before they open it, and stat is not trapped. So when a command line
 * or the person's input names such a file, it gets a placeholder in the run's own folder: a sparse
 * file of the same size. Broker threads, except where noted. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

/* Makes the placeholders for a command that is about to start. */
void host_temporary_place(struct call *call, const struct string_list *argv);

/* The same for text that the person has typed or pasted; data is the broker. Any thread. */
void host_temporary_place_typed(const char *text, void *data);

/* For an open to read, given the result of file_resolve. If that found nothing or a placeholder,
 * and the host has the file, file->at becomes the host's, with the placeholder as its
 * `replacement`. Returns the new result. */
int host_temporary_find(struct call *call, struct call_file *file, int resolved);

/* For any other open. A placeholder becomes an empty file of the run's own. For an exclusive open
 * it is removed instead, and the result is CALL_AGAIN. */
int host_temporary_give_way(struct call *call, const struct resolved *at, bool exclusive);
