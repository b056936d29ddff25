/* image_fetch.h - has the installed tools fetch an image and unpack it: skopeo and umoci, or else
 * an engine and tar. */
#pragma once

#include "tui/image/image_job.h"
#include "tui/image/image_source.h"

/* Each fills the job's tree and settings. The second takes an image that this engine has. */
int image_fetch(struct image_job *job, const struct image_source *source);
int image_fetch_from_engine(struct image_job *job, const char *engine, const char *name);

/* An installed engine that already has an image of that name, or NULL. Keeps the job's error. */
const char *image_fetch_find_engine(struct image_job *job, const char *name);
