/* hub_query.h - the operations that the hub serves itself, each off the loop. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "tui/client/manage_rules.h"
#include "tui/hub/hub.h"
#include "tui/work/work.h"

/* What an operation works with, on its worker's thread. */
struct hub_query {
    struct audit *audit;
    struct json_object *message;
    struct json_object *reply;
    const char *who;
    struct db_worker *worker;
};

/* Queues the operation, which replies when it is done. If this fails, the caller replies. */
int hub_query_start(struct hub *hub, struct json_object *message, struct error *error);

/* An audit_query visitor that adds a short form of each row to an array. */
int hub_query_add_brief(const struct audit_row *row, void *array);

/* The caller frees it with audit_run_free. */
int hub_query_find_run(const struct hub_query *query, int64_t id, struct audit_run **run,
                       struct error *error);

/* Opens the project of that run. For 0 it is the project of the hub's directory, or failing that of
 * the last run. */
int hub_query_open_rules(const struct hub_query *query, int64_t id, struct rule_manager *manager,
                         struct error *error);

/* A new array in the reply. */
struct json_object *hub_query_add_array(const struct hub_query *query, const char *key);

/* The operations, in the files query_*.c. */
int query_history(const struct hub_query *query, struct error *error);
int query_row(const struct hub_query *query, struct error *error);
int query_count_missed(const struct hub_query *query, struct error *error);
int query_missed_batch(const struct hub_query *query, struct error *error);
int query_allow_missed(const struct hub_query *query, struct error *error);

int query_runs(const struct hub_query *query, struct error *error);
int query_summary(const struct hub_query *query, struct error *error);
int query_mark_reviewed(const struct hub_query *query, struct error *error);

int query_timeline(const struct hub_query *query, struct error *error);
int query_step(const struct hub_query *query, struct error *error);

int query_diff(const struct hub_query *query, struct error *error);
int query_report(const struct hub_query *query, struct error *error);
int query_try_undo(const struct hub_query *query, struct error *error);
int query_undo(const struct hub_query *query, struct error *error);

/* Runs a subcommand, so that the dashboard shows and does just what that would. It has a session of
 * its own, so that it finishes even if the link drops. Returns its exit status. */
int hub_query_run_subcommand(const struct string_list *argv, struct buffer *output,
                             struct error *error);

int query_work(const struct hub_query *query, struct error *error);
int query_settle_work(const struct hub_query *query, struct error *error);

/* If the run's work waits, these fill the reply to `changes` or `summary` and return true. */
bool query_work_diff(const struct hub_query *query, int64_t run, size_t max_patch);
bool query_work_summary(const struct hub_query *query, struct work *work);

int query_rules(const struct hub_query *query, struct error *error);
int query_suggest(const struct hub_query *query, struct error *error);
int query_replay(const struct hub_query *query, struct error *error);
int query_explain(const struct hub_query *query, struct error *error);

int query_try_row(const struct hub_query *query, struct error *error);
int query_save_row(const struct hub_query *query, struct error *error);
int query_add_rule(const struct hub_query *query, struct error *error);
int query_remove_rule(const struct hub_query *query, struct error *error);
