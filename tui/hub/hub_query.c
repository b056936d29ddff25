#include "tui/hub/hub_query.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/history_walk.h"
#include "tui/hub/run_links.h"

#include <inttypes.h>
#include <sys/param.h>

static const struct operation {
    const char *name;
    int (*serve)(const struct query *query, struct error *error);
    enum clerk_name clerk;
} operations[] = {
    { "history", query_history, CLERK_PAGES },
    { "row", query_row, CLERK_PAGES },
    { "rules", query_rules, CLERK_PAGES },
    { "explain", query_explain, CLERK_PAGES },
    { "try_row", query_try_row, CLERK_PAGES },
    { "count_missed", query_count_missed, CLERK_STUDIES },
    { "diff", query_diff, CLERK_STUDIES },
    { "suggest", query_suggest, CLERK_STUDIES },
    { "replay", query_replay, CLERK_STUDIES },
    { "save_row", query_save_row, CLERK_CHANGES },
    { "add_rule", query_add_rule, CLERK_CHANGES },
    { "remove_rule", query_remove_rule, CLERK_CHANGES },
};

struct errand {
    struct job job;
    struct hub *hub;
    const struct operation *operation;
    struct query query;
    int result;
    struct error error;
};

/* Each key in the rule sheet asks for a replay, and only the last is still wanted. */
static bool is_wanted(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    int64_t round = json_get_int(errand->query.message, "round");
    if (round && round < errand->hub->newest_round)
        errand->result = error_message(&errand->error, ECANCELED, "a later round took its place");
    return errand->result == 0;
}

static void work(struct job *job)
{
    struct errand *errand = (struct errand *)job;
    struct clerk *clerk = &errand->hub->clerks[errand->operation->clerk];
    errand->result = clerk_open(clerk, &errand->error);
    errand->query.audit = clerk->audit;
    if (errand->result == 0)
        errand->result = errand->operation->serve(&errand->query, &errand->error);
}

static void finish(struct job *job)
{
    AUTO_FREE struct errand *errand = (struct errand *)job;
    if (errand->operation->clerk == CLERK_CHANGES && errand->result >= 0)
        feed_reload(errand->hub, 0);
    hub_reply(errand->hub, errand->query.message, errand->query.reply, errand->result,
              &errand->error);
    json_object_put(errand->query.message);
    json_object_put(errand->query.reply);
}

int query_start(struct hub *hub, struct json_object *message, struct error *error)
{
    const char *name = json_get_name(message, "op");
    if (text_equal(name, "ping")) {
        hub_reply(hub, message, NULL, 0, NULL);
        return 0;
    }
    size_t index = 0;
    while (index < COUNT_OF(operations) && !text_equal(operations[index].name, name))
        index++;
    if (index == COUNT_OF(operations))
        return error_message(error, ENOSYS, "this gatehouse has no operation '%s'", name ?: "");
    hub->newest_round = MAX(hub->newest_round, json_get_int(message, "round"));
    struct errand *errand = memory_new(sizeof *errand);
    errand->job = (struct job){ .prepare = is_wanted, .work = work, .finish = finish };
    errand->hub = hub;
    errand->operation = &operations[index];
    errand->query = (struct query){ .message = json_object_get(message),
                                    .reply = json_object_new_object(),
                                    .who = hub->who };
    serial_jobs_add(&hub->clerks[operations[index].clerk].lane, &errand->job);
    return 0;
}

int query_find_run(const struct query *query, int64_t id, struct audit_run **run,
                   struct error *error)
{
    AUTO_FREE char *text = id ? string_format("%" PRId64, id) : string_copy("last");
    return audit_run_find(query->audit, text, run, error);
}

int query_open_desk(const struct query *query, int64_t id, struct desk *desk, struct error *error)
{
    int result = id ? 0 : desk_open(query->audit, NULL, desk, error);
    if (!id && (result < 0 || desk->has_project))
        return result;
    struct audit_run *run;
    result = query_find_run(query, id, &run, error);
    if (result < 0)
        return id ? result : 0;
    /* A run's worktree may be gone, but seldom its project. */
    const char *folder = access(run->workspace, F_OK) == 0 ? run->workspace : run->project;
    if (id || access(folder, F_OK) == 0) {
        /* The client names this run from now on, since the last one can change. */
        json_set_int(query->reply, "run", run->id);
        desk_release(desk);
        result = desk_open(query->audit, folder, desk, error);
        past_add_options(run, &desk->sources);
    }
    audit_run_free(run);
    return result;
}

struct json_object *query_list(const struct query *query, const char *key)
{
    struct json_object *array = json_object_new_array();
    json_object_object_add(query->reply, key, array);
    return array;
}
