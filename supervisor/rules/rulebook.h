/* rulebook.h - gathers a run's policy from the command line, the project, the user, the saved rules
 * and the profiles. Any thread that has the database connection to itself. */
#pragma once

#include "audit/store/audit_open.h"
#include "policies/parse/policy_builder.h"
#include "supervisor/rules/git_settings.h"
#include "supervisor/rules/project.h"

struct rule_sources {
    const struct project *project;
    const char *policy_folder;      /* has the project's policy file; NULL for the workspace */
    const struct string_list *argv; /* as typed, to pick the agent's profile; may be NULL */
    bool automatic;                 /* --auto */
    struct string_list profiles;    /* --profile */
    struct string_list lines;       /* --rule */
};

struct rulebook;

/* The origin of a line that is only being tried. */
#define PROPOSED "proposed"

/* Reads every file, once: editing one changes later runs only. Things to tell the person, such as
 * an untrusted project policy or a rule that can never win, are added to warnings. */
int rulebook_open(const struct rule_sources *sources, struct audit *audit, struct rulebook **book,
                  struct string_list *warnings, struct error *error);
void rulebook_close(struct rulebook *book);

/* rulebook_open in two halves. The scan of the user's set-up goes on between them. */
struct rulebook *rulebook_begin(const struct project *project);
int rulebook_load(struct rulebook *book, const struct rule_sources *sources, struct audit *audit,
                  struct string_list *warnings, struct error *error);

#define AUTO_RULEBOOK AUTO(rulebook_release)
void rulebook_release(struct rulebook **book);

/* The next policy has whatever a new scan of this finds. */
struct setup *rulebook_setup(const struct rulebook *book);

/* Empty unless the rulebook is for a command. */
const struct git_settings *rulebook_git_settings(const struct rulebook *book);

/* The files' lines with the saved rules that hold now for the project and that run (0: none).
 * expires_ms is the wall time at which the first of those lapses, or 0. */
int rulebook_policy(struct rulebook *book, struct audit *audit, int64_t run, struct policy **policy,
                    int64_t *expires_ms, struct error *error);

/* Checks a line that is to be saved, and adds to warnings what is doubtful about it. */
int rulebook_check(struct rulebook *book, struct audit *audit, const char *line,
                   struct string_list *warnings, struct error *error);

/* The same as rulebook_policy with further lines, which are not saved; fails if one is malformed.
 */
int rulebook_policy_with(struct rulebook *book, struct audit *audit, int64_t run,
                         const struct string_list *lines, struct policy **policy,
                         struct error *error);

/* Checks one file as if it were trusted, beside the base profile. */
int rulebook_check_file(const struct project *project, const char *path,
                        struct string_list *warnings, struct error *error);

/* What the lines are read against, and those of the files and the command line. */
const struct policy_env *rulebook_env(const struct rulebook *book);
const struct lines *rulebook_lines(const struct rulebook *book);
