/* mask_job.h - policies/content/masked.h, run in a job. Threads and launcher as in job.h. */
#pragma once

#include "policies/content/masked.h"
#include "supervisor/core/job.h"

enum { MAX_MASKED_BYTES = 16 << 20 };

struct masked_file {
    size_t credentials;
    struct buffer content; /* empty if it has no credential */
    struct buffer names;   /* as masked_list_names gives them */
};

#define AUTO_MASKED_FILE AUTO(masked_file_release)
void masked_file_release(struct masked_file *file);

/* The line that tells a person that it is read masked. The caller frees it. */
char *masked_file_describe(const struct masked_file *file, const char *path);

int mask_job_mask(struct launcher *launcher, const char *path, const struct masked_version *version,
                  struct masked_file *file);

/* For before the run, when there is no launcher. True also if it cannot tell. */
bool mask_job_finds_any(const struct buffer *content);

/* Appends to the list of versions that mask_job_restore takes. */
void mask_job_add_version(struct buffer *versions, const struct masked_version *version);

/* `edited` is not empty. -EINVAL if a placeholder cannot get its value back. */
int mask_job_restore(struct launcher *launcher, const char *path, const struct buffer *versions,
                     const struct buffer *edited, struct buffer *restored);

/* Adds the credentials that the content holds, except those of several lines. Returns as job_run
 * does. */
int mask_job_list_values(struct launcher *launcher, const struct buffer *content,
                         struct string_list *values);
