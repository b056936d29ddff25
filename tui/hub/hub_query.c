#include "tui/hub/hub_query.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/rule_history.h"
#include "tui/hub/run_links.h"

#include <inttypes.h>
#include <sys/param.h>

static const struct hub_operation {
    const char *name;
    int (*serve)(const struct hub_query *query, struct error *error);
    enum db_worker_name worker;
} operations[] = {
    { "history", query_history, WORKER_PAGES },
    { "row", query_row, WORKER_PAGES },
    { "rules", query_rules, WORKER_PAGES },
    { "explain", query_explain, WORKER_PAGES },
    { "try_row", query_try_row, WORKER_PAGES },
    { "count_missed", query_count_missed, WORKER_SCANS },
    { "missed_batch", query_missed_batch, WORKER_SCANS },
    { "allow_missed", query_allow_missed, WORKER_CHANGES },
    { "runs", query_runs, WORKER_PAGES },
    { "timeline", query_timeline, WORKER_TIMELINE },
    { "step", query_step, WORKER_TIMELINE },
    { "summary", query_summary, WORKER_SUMMARIES },
    { "changes", query_diff, WORKER_SCANS },
    { "report", query_report, WORKER_SCANS },
    { "try_undo", query_try_undo, WORKER_SCANS },
    { "undo", query_undo, WORKER_CHANGES },
    { "work", query_work, WORKER_SCANS },
    { "settle_work", query_settle_work, WORKER_CHANGES },
    { "mark_reviewed", query_mark_reviewed, WORKER_CHANGES },
    { "suggest", query_suggest, WORKER_SCANS },
    { "replay", query_replay, WORKER_SCANS },
    { "save_row", query_save_row, WORKER_CHANGES },
    { "add_rule", query_add_rule, WORKER_CHANGES },
    { "remove_rule", query_remove_rule, WORKER_CHANGES },
};

struct query_job {
    struct job job;
    struct hub *hub;
    const struct hub_operation *operation;
    struct hub_query query;
    int result;
    struct error error;
};

/* Each key in the rule editor asks for a replay, and only the newest is still wanted. */
static bool is_wanted(struct job *job)
{
    struct query_job *task = (struct query_job *)job;
    int64_t round = json_get_int(task->query.message, "round");
    if (round && round < task->hub->newest_round)
        task->result = error_message(&task->error, ECANCELED, "a later round took its place");
    return task->result == 0;
}

static void work(struct job *job)
{
    struct query_job *task = (struct query_job *)job;
    struct db_worker *worker = &task->hub->workers[task->operation->worker];
    task->result = db_worker_open(worker, &task->error);
    task->query.audit = worker->audit;
    task->query.worker = worker;
    if (task->result == 0)
        task->result = task->operation->serve(&task->query, &task->error);
}

static void finish(struct job *job)
{
    AUTO_FREE struct query_job *task = (struct query_job *)job;
    if (task->operation->worker == WORKER_CHANGES && task->result >= 0)
        run_links_reload(task->hub, 0);
    hub_reply(task->hub, task->query.message, task->query.reply, task->result, &task->error);
    json_object_put(task->query.message);
    json_object_put(task->query.reply);
}

int hub_query_start(struct hub *hub, struct json_object *message, struct error *error)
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
    struct query_job *task = memory_new(sizeof *task);
    task->job = (struct job){ .prepare = is_wanted, .work = work, .finish = finish };
    task->hub = hub;
    task->operation = &operations[index];
    task->query = (struct hub_query){ .message = json_object_get(message),
                                      .reply = json_object_new_object(),
                                      .who = hub->who };
    serial_jobs_add(&hub->workers[operations[index].worker].jobs, &task->job);
    return 0;
}

int hub_query_find_run(const struct hub_query *query, int64_t id, struct audit_run **run,
                       struct error *error)
{
    AUTO_FREE char *text = id ? string_format("%" PRId64, id) : string_copy("last");
    return audit_run_find(query->audit, text, run, error);
}

int hub_query_open_rules(const struct hub_query *query, int64_t id, struct rule_manager *manager,
                         struct error *error)
{
    int result = id ? 0 : manage_rules_open(query->audit, NULL, manager, error);
    if (!id && (result < 0 || manager->has_project))
        return result;
    struct audit_run *run;
    result = hub_query_find_run(query, id, &run, error);
    if (result < 0)
        return id ? result : 0;
    /* A run's worktree may be gone, but seldom its project. */
    const char *folder = access(run->workspace, F_OK) == 0 ? run->workspace : run->project;
    if (id || access(folder, F_OK) == 0) {
        /* The client names this run from now on, since the last one can change. */
        json_set_int(query->reply, "run", run->id);
        manage_rules_release(manager);
        result = manage_rules_open(query->audit, folder, manager, error);
        rule_history_add_run_options(run, &manager->sources);
    }
    audit_run_free(run);
    return result;
}

struct json_object *hub_query_add_array(const struct hub_query *query, const char *key)
{
    struct json_object *array = json_object_new_array();
    json_object_object_add(query->reply, key, array);
    return array;
}
