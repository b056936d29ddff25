/* consequences.h - the fields of a request that say what allowing it would mean. Every client shows
 * these same words. Loop thread only. */
#pragma once

#include "share/base/json.h"
#include "supervisor/control/control.h"

/* Sets `risk`, `preview`, `undoable`, `undo` and `once`, and for a host `new_host` and
 * `secrets_read`. */
void consequences_add(struct json_object *object, const struct control_deps *deps,
                      const struct question *question);
