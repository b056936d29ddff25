/* image_variables.h - turns an image's environment into lines of its system's policy. */
#pragma once

#include "tui/image/image_job.h"

/* Sets a variable of the job. `word` is the value as a policy word, or NULL to quote the value. A
 * NULL value takes the variable out. */
int image_variables_set(struct image_job *job, const char *name, const char *value,
                        const char *word);

/* Sets those of the image's settings. */
int image_variables_read(struct image_job *job);

/* Adds the `env` lines to the job's policy. */
int image_variables_write(struct image_job *job);
