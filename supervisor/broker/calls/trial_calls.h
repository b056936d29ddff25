/* trial_calls.h - file calls in a trial, where home and the workspace lie under overlays.
 *
 * A file in the overlays' upper tree is the trial's own, and it may read that whatever its name.
 * This is safe because nothing gets there that the trial may not read. The kernel would copy a file
 * up at its first change, so such a file is first replaced by its masked copy, or by one line that
 * stands for its content. A merge puts the real content back, and so does a read that is
 * allowed later. */
#pragma once

#include "supervisor/broker/calls/file_call.h"

enum { TRIAL_AS_USUAL = 1 };

/* The first step of file_authorise. Returns TRIAL_AS_USUAL where the rules are to decide. */
int trial_authorise(struct call *call, struct call_file *file);

/* An overlay cannot rename a folder of a lower layer, so this moves what is in it. The caller holds
 * the broker's `names` exclusively. -EXDEV, with nothing changed, unless the trial may read all. */
int trial_move_folder(struct call *call, const struct resolved *from, const struct resolved *to);
