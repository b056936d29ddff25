/* setup_job.h - reads the settings of git, the shells and the agents, and lists the files that they
 * name. A run or a repository may have written some of those settings, so this is a job, which can
 * read files and nothing more. Paths are absolute, and may have symlinks. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/core/job.h"

#include <stdint.h>

/* What a file is about to hold. A scan can take it for being there already. */
struct setup_proposal {
    const char *path;             /* resolved */
    const struct buffer *content; /* of a symlink, its target */
    bool symlink;
};

struct setup_place {
    const char *home;
    const char *workspace;
    const char *root;                      /* as in struct project */
    const char *git_common_dir;            /* NULL outside a repository */
    const char *cwd;                       /* within the workspace */
    const struct setup_proposal *proposal; /* NULL but in a job that was given one */
};

/* The output is a list of records. Each is a part with one of these bytes, and two more parts. */
enum setup_record {
    RECORD_USERS_FILE = 'u',    /* the file of settings that the guards after it come from */
    RECORD_PROJECTS_FILE = 'p', /* the same, where a repository may have written it */
    RECORD_GUARD = 'g',         /* the path, and what follows it in the rule */

    /* A file that the reads after it depend on, and the one agent that it is for, if any. The file
     * that names them comes first, then the file that names that one, and so on. */
    RECORD_FIRST_SOURCE = 'f',
    RECORD_NEXT_SOURCE = 'n',
    RECORD_NO_SOURCE = '-',

    RECORD_READ = 'r',      /* the path, and a byte with its enum read_grant */
    RECORD_SCANNED = 's',   /* the path, and its struct file_stamp from before it was read */
    RECORD_ASK_GIT = 'a',   /* a file with one of the settings of rules/git_settings.h */
    RECORD_TOO_LARGE = 'l', /* the path */
    RECORD_CLOSED = 'c',    /* a path that is the user's, but not readable */

    RECORD_CREDENTIALS = 'h', /* a file with a credential that belongs to a host */
};

enum { MAX_SETUP_FILE_MB = 64 };

enum read_grant {
    GRANT_AS_IS,
    GRANT_PACKAGE,  /* the package that a script is part of, or else as for the next */
    GRANT_HELPER,   /* a script, unless it holds a credential */
    GRANT_SETTINGS, /* a file, masked */
    GRANT_START_UP, /* the same, for a file that a shell sources or git includes */
};

/* Differs once the file has changed. All zero if there is none. */
struct file_stamp {
    uint64_t values[5];
};

extern const struct job_spec setup_job;

/* Of the environment the job gets only the paths and the user's name. */
void setup_job_input(const struct setup_place *place, struct buffer *input);

/* Appends to such an input. */
void setup_job_propose(const struct setup_proposal *proposal, struct buffer *input);

/* The supervisor uses these two as well. */

struct file_stamp file_stamp_of(const char *path);

/* Resolves a path as far as it exists. links gets each symlink on the way, and names the path as it
 * reads just before each is followed. The caller frees the result. */
char *setup_resolve(const struct setup_place *place, const char *path, struct string_list *links,
                    struct string_list *names);
