/* case_fold.h - gives one spelling to names that a filesystem which ignores letter case takes for
 * the same. It errs towards joining more names than any one filesystem does. Any thread. */
#pragma once

#include "policies/glob.h"
#include "share/base/buffer.h"

/* Appends the folded text. Wildcards and bytes that are not UTF-8 stay as they are. */
void case_fold(struct glob text, struct buffer *folded);
