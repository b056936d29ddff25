/* setup_scan.h - what the parts of setup_job.h share. The job ends after one scan, so what lasts
 * for the scan is never freed. */
#pragma once

#include "policies/content/named_scripts.h"
#include "share/base/arena.h"
#include "share/base/hash_table.h"
#include "supervisor/helpers/setup/setup_job.h"

/* A file of settings. */
struct setup_source {
    const char *path;
    const struct setup_source *named_by; /* NULL if its program looks for it by itself */
    const char *agent;                   /* the one program that it is for, or NULL */
    bool in_project;
};

struct setup_scan {
    const struct setup_place *place;
    struct buffer *output;
    struct arena memory;
    struct hash_table visited;  /* the files read, by inode and by the file that led to them */
    struct hash_table reported; /* the guards and the scanned paths */
    const struct setup_source *reads_from; /* as the output last said */

    /* Gets each file that setup_read has read. May be NULL. */
    void (*on_read)(const struct setup_source *source, const struct buffer *text, void *data);
    void *data;
};

/* A change to that file or folder calls for a new scan. */
void setup_watch(struct setup_scan *setup, const char *path);

/* The proposal's path by way of that folder if it lies there, since no listing may have it yet;
 * else NULL. The caller frees it. */
char *setup_proposed_in(const struct setup_scan *setup, const char *folder);

/* Reads a regular file, unless includes have come round to it, and guards what its symlinks lead
 * to. Returns a lasting copy of like, or NULL if there is nothing to read. */
const struct setup_source *setup_read(struct setup_scan *setup, const struct setup_source *like,
                                      struct buffer *text);

/* These guard the path under each name that its symlinks give it. The second leaves out a path
 * that has none, and the third also does that for each entry of the folder. */
void setup_guard(struct setup_scan *setup, const struct setup_source *source, const char *path);
void setup_guard_link(struct setup_scan *setup, const char *path);
void setup_guard_links_in(struct setup_scan *setup, const struct setup_source *source,
                          const char *folder);

/* Guards the names in a folder that a policy's pattern matches. */
void setup_guard_matches(struct setup_scan *setup, const struct setup_source *source,
                         const char *folder, const char *pattern);

/* Guards the scripts that a command runs from cwd, and wants them read. */
void setup_add_command(struct setup_scan *setup, const struct setup_source *source, const char *cwd,
                       const char *code, enum read_grant grant);

/* source is NULL for a path that gatehouse itself knows. */
void setup_want_read(struct setup_scan *setup, const struct setup_source *source, const char *path,
                     enum read_grant grant);

/* Reports the file if its text has a credential that belongs to a host. */
void setup_find_credentials(struct setup_scan *setup, const char *path, const struct buffer *text);

void setup_scan_credentials(struct setup_scan *setup);
void setup_scan_git(struct setup_scan *setup);
void setup_scan_agents(struct setup_scan *setup);
void setup_scan_shells(struct setup_scan *setup);
