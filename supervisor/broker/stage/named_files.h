/* named_files.h - the scripts and includes that a new version of a guarded file would put to use.
 * Nothing guarded them while nothing named them, so a run may have written them. Any thread but the
 * loop's. */
#pragma once

#include "supervisor/broker/serve/broker_state.h"

/* Whether each is missing or a known version. If not, a remark about it is added to preview. With
 * `guard`, they are guarded first, so that a true result stays true. */
bool named_files_are_known(struct broker *broker, const struct known_version *version, bool guard,
                           struct buffer *preview);
