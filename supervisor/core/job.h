/* job.h - a short-lived confined process that turns input bytes into output bytes. It is the
 * helper (helper.h) for work that keeps no state and that a thread waits for, such as parsing one
 * file. Check its output: it may have been compromised. Any thread but the loop's. */
#pragma once

#include "share/base/buffer.h"
#include "supervisor/core/launcher.h"

/* Its functions run in the job's process. */
struct job_spec {
    const char *process_name; /* up to 15 bytes */
    const char *title;        /* as in "the TITLE helper has failed" */
    const char *consequence;  /* of a failure, for that notice */
    size_t max_output;
    int timeout_ms;

    /* Runs in place of confine_helper, for a job that needs more. It may trust only the parts of
     * the input that the supervisor chose. May be NULL. */
    int (*confine)(const struct buffer *input, int fd, struct error *error);

    /* fd is job_run's, or -1. */
    void (*run)(const struct buffer *input, int fd, struct buffer *output);
};

/* Appends the job's output. fd stays the caller's, and may be -1. On a failure it returns -errno,
 * and the person has been told. With no launcher it is forked, as by job_fork. */
int job_run(const struct job_spec *spec, struct launcher *launcher, const struct buffer *input,
            int fd, struct buffer *output);

/* Zero before its first use. One thread at a time may use it. */
struct kept_job {
    pid_t pid;
    int socket;
};

/* As job_run, for a job with many small inputs: its process stays for the next one, until it fails
 * or the supervisor exits. The job must have no `confine`, and must free what it allocates. */
int job_run_kept(const struct job_spec *spec, struct launcher *launcher, struct kept_job *job,
                 const struct buffer *input, int fd, struct buffer *output);

struct forked_job {
    const struct job_spec *spec;
    pid_t pid; /* negative for an errno; 0 once it is collected */
    int socket;
};

/* For where there is no launcher or no loop yet: starts the job as a copy of this process, with all
 * that is in its memory. The same thread must call job_collect, which reports any failure. */
struct forked_job job_fork(const struct job_spec *spec, const struct buffer *input);

/* Waits for the job and appends its output, or with NULL for that only ends it. */
int job_collect(struct forked_job *job, struct buffer *output, struct error *error);

/* Inputs and outputs are usually lists of parts, each of which may hold any bytes. */
void job_add_part(struct buffer *parts, const void *bytes, size_t size);
void job_add_text(struct buffer *parts, const char *text);

/* Points part at the one at *offset, and moves on; false if no whole part is left. A NUL follows
 * the part's bytes, which stay in parts: do not change or release it. */
bool job_next_part(const struct buffer *parts, size_t *offset, struct buffer *part);
