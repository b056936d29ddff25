/* run_summary.h - what a report leads with: the secrets that could have left, what needs a look,
 * and each prompt's effects. Call from the thread that is using the connection. */
#pragma once

#include "audit/report/effects.h"
#include "audit/report/report.h"

/* The secrets that were read before data was sent and the hosts that it was sent to, each once. */
struct exposure {
    struct exposed_secret {
        char *path;
        struct json_object *first;  /* its first read, as `report --json` has it */
        struct string_list readers; /* the first few commands that read it, */
        size_t reader_count;        /* of so many */
    } * secrets;
    size_t secret_count;

    struct exposed_host {
        char *target;
        struct json_object *sent; /* its first connection, with the sums of all */
        char *sender;             /* that connection's command */
        size_t secrets;           /* how many of them, from the first, could have gone there */
    } * hosts;
    size_t host_count;
};

#define AUTO_EXPOSURE AUTO(exposure_release)

/* From a report that has its secrets. */
void exposure_find(struct exposure *exposure, const struct audit_run *run,
                   const struct report *report);
void exposure_release(struct exposure *exposure);

/* A line of what needs a look. */
struct finding {
    enum effect_kind kind; /* EFFECT_KINDS for a note, such as a limit that was reached */
    int64_t step;          /* or 0 */
    size_t later_steps;    /* that did the same */
    char *where;           /* "prompt 2, step 7", "no step" or "note" */
    char *text;            /* escaped */
};

struct run_summary {
    const struct audit_run *run;
    struct period period;
    struct effects *effects;
    struct effects_sum total;

    /* By the prompt's index + 1. The first is for all that came before any prompt. */
    struct effects_sum *by_prompt;
    size_t prompt_count;

    struct finding *findings; /* by kind */
    size_t finding_count;
};

#define AUTO_RUN_SUMMARY AUTO(run_summary_release)

/* report has every list. run must outlive the summary. Release it even on failure. */
int run_summary_make(struct run_summary *summary, struct audit *audit, const struct audit_run *run,
                     struct period period, const struct report *report, bool reads,
                     struct error *error);
void run_summary_release(struct run_summary *summary);

/* Whether any of a step or prompt falls in the summary's period. */
bool run_summary_covers(const struct run_summary *summary, int64_t started_ms, int64_t ended_ms);

/* "exited after 41s, status 0"; and "2 prompts, 30 steps (1 failed); 4 files +120 -8", which may be
 * empty. The caller frees them. */
char *run_summary_ending(const struct audit_run *run);
char *run_summary_totals(const struct run_summary *summary);

/* The hosts that the agent reached for itself, such as its model's: escaped, and perhaps empty. The
 * caller frees it. */
char *run_summary_own_hosts(const struct run_summary *summary);

/* "3 connections, 1.2K sent, 40K received", of a host or an exposed one. The caller frees it. */
char *run_summary_traffic(struct json_object *item);
