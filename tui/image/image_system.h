/* image_system.h - makes a system from an image. */
#pragma once

#include "tui/image/image_job.h"

/* Has `fill` put an image into the job, and stores that as the project's system. */
int image_system_make(const struct project *project, const char *name, const char *description,
                      int (*fill)(struct image_job *job, void *data), void *data,
                      struct error *error);

/* `fill` calls this once the image is unpacked. It checks and sanitises the image, and reads its
 * variables. */
int image_system_accept(struct image_job *job);

/* `from` is an OCI layout, an archive or a reference. */
int image_system_create(const struct project *project, const char *name, const char *from,
                        struct error *error);
