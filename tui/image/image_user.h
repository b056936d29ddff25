/* image_user.h - the user that an image was made for. Commands run with the person's home instead
 * of that user's, but must still find the tools that the image installed in that user's home. */
#pragma once

#include "tui/image/image_job.h"

/* `user` is written as in a Dockerfile's USER line. NULL stands for the image's own. */
bool image_user_is_root(const struct image_job *job, const char *user);

/* NULL if that user has no home, or the person's covers it. The caller frees it. */
char *image_user_home(const struct image_job *job, const char *user);

/* Points the job's variables at the tools in that home, which may be NULL. */
int image_user_add_tools(struct image_job *job, const char *home);
