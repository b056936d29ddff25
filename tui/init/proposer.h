/* proposer.h - what the proposers share. They run in survey.h's job, in the order of the table in
 * survey.c, and each reports the lines that one kind of file calls for. A new kind of line also
 * needs a check in proposal.c, or no project's file can give it. */
#pragma once

#include "supervisor/helpers/setup/setup_scan.h"
#include "tui/init/survey.h"

struct survey {
    const struct project *project;
    const struct policy *policy;
    const struct lines *in_force;
    struct policy_env env;
    struct git_settings git;
    struct string_list folders;   /* the workspace, and the folders in it that may be packages */
    struct hash_table exported;   /* the start-up file that exports each variable */
    struct hash_table lines_seen; /* by file and line */
    struct json_object *findings;
};

struct surveyed_file {
    char *path; /* NULL for the environment */
    enum file_author author;
    struct buffer text;
};

#define AUTO_SURVEYED AUTO(surveyed_file_release)
void surveyed_file_release(struct surveyed_file *file);

/* Fills a zeroed struct; false if there is no such regular file. A file of the project's is not
 * followed out of the workspace. */
bool survey_read(struct survey *survey, const char *folder, const char *name,
                 struct surveyed_file *file);

/* The same for a variable of the user's: the text is its value, and the path that of the start-up
 * file that exports it, if any. */
bool survey_read_variable(const struct survey *survey, const char *name,
                          struct surveyed_file *file);

/* Runs a part of the scan of the user's set-up, for the files that it reads. */
void survey_scan(const struct survey *survey, void (*scan)(struct setup_scan *setup),
                 void (*on_read)(const struct setup_source *source, const struct buffer *text,
                                 void *data),
                 void *data);

/* line is NULL for a note, and warning may be. */
void survey_add(struct survey *survey, const struct surveyed_file *from, const char *line,
                const char *reason, const char *warning);

/* Proposes `allow connect` for a HOST:PORT. */
void survey_add_host(struct survey *survey, const struct surveyed_file *from, const char *endpoint,
                     const char *reason);

/* HOST:PORT of the http, https, git or ssh URL that the text starts with, perhaps after a prefix
 * such as git+; else NULL. The caller frees it. */
char *survey_url_endpoint(const char *url);

void propose_git(struct survey *survey);
void propose_packages(struct survey *survey);
void propose_variables(struct survey *survey);
void propose_env_files(struct survey *survey);
void propose_imports(struct survey *survey);
void propose_startup(struct survey *survey);
