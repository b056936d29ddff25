/* case_fold.h - maps names that a case-insensitive filesystem treats as equal to one spelling. It
 * may treat more names as equal than any single filesystem does, but never fewer. Any thread. */
#pragma once

#include "policies/glob.h"
#include "share/base/buffer.h"

/* Appends the folded text. Wildcards and bytes that are not UTF-8 stay as they are. */
void case_fold(struct glob text, struct buffer *folded);
