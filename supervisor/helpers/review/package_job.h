/* package_job.h - says which packages a run installed, removed or upgraded, by comparing a package
 * manager's files from before and after it. The run wrote those files, so a confined job reads
 * them. Any thread but the loop's. */
#pragma once

#include "supervisor/core/job.h"

/* The text is the run's. A version is NULL where the package is not installed. */
struct package_change {
    char *manager; /* dpkg, apk, npm or pip */
    char *name;
    char *before;
    char *after;
};

struct package_changes {
    struct package_change *items;
    size_t count;
};

/* The manager that records packages in the file at that absolute path, or NULL. */
const char *package_manager_of(const char *path);

/* Adds one of those files to the job's input. Content that is missing is empty. */
void package_job_add_file(struct buffer *input, const char *path, const struct buffer *before,
                          const struct buffer *after);

/* The job's own work, for tests: four parts for each change, with an empty one for no version. */
void package_job_compare(const struct buffer *input, struct buffer *output);

/* Adds the changes, sorted by manager and name. launcher may be NULL. */
int package_job_run(struct launcher *launcher, const struct buffer *input,
                    struct package_changes *changes);

/* Takes over the strings. */
void package_changes_add(struct package_changes *changes, struct package_change change);
void package_changes_release(struct package_changes *changes);
