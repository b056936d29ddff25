/* hub_query.h - the operations that the hub serves itself, each off the loop. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/runs.h"
#include "tui/client/manage_rules.h"
#include "tui/hub/hub.h"

/* What an operation works with, on its clerk's thread. */
struct query {
    struct audit *audit;
    struct json_object *message;
    struct json_object *reply;
    const char *who;
};

/* The reply follows, unless this fails. */
int query_start(struct hub *hub, struct json_object *message, struct error *error);

/* An audit_query visitor that adds a short form of each row to an array. */
int query_add_brief(const struct audit_row *row, void *array);

/* The caller frees it with audit_run_free. */
int query_find_run(const struct query *query, int64_t id, struct audit_run **run,
                   struct error *error);

/* For the project of that run; for 0, that of the hub's folder, else that of the last run. */
int query_open_desk(const struct query *query, int64_t id, struct desk *desk, struct error *error);

/* A new array in the reply. */
struct json_object *query_list(const struct query *query, const char *key);

int query_history(const struct query *query, struct error *error);
int query_row(const struct query *query, struct error *error);
int query_count_missed(const struct query *query, struct error *error);
int query_diff(const struct query *query, struct error *error);

int query_rules(const struct query *query, struct error *error);
int query_suggest(const struct query *query, struct error *error);
int query_replay(const struct query *query, struct error *error);
int query_explain(const struct query *query, struct error *error);

int query_try_row(const struct query *query, struct error *error);
int query_save_row(const struct query *query, struct error *error);
int query_add_rule(const struct query *query, struct error *error);
int query_remove_rule(const struct query *query, struct error *error);
