/* output_redactor.h - removes secrets from a run's output before it is kept. It works a line at a
 * time, so the result does not depend on how the output was split into writes. A zeroed struct is a
 * new one. */
#pragma once

#include "share/base/buffer.h"

struct output_redactor {
    int key_lines_left; /* how many more lines may belong to a private key that has begun */
};

/* Replaces the text with its redacted form. */
void output_redactor_apply(struct output_redactor *redactor, struct buffer *text);
