#include "supervisor/control/op_answer.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/control/rule_draft.h"

#include <inttypes.h>

enum { MAX_IDS = 65536, MAX_LINES = 4096 };

/* One operation in control->rule_jobs. */
struct rule_job {
    struct job job;
    struct control *control;
    struct peer *peer;          /* NULL for the supervisor's own reload */
    control_reloaded *reloaded; /* may be NULL */
    void *reloaded_data;

    enum verdict verdict;
    bool masked;
    enum lifetime lifetime;
    int64_t duration_ms;
    char *pattern;
    char *reason;
    char *who;

    struct rule_draft *drafts; /* one for each named request that waits */
    size_t draft_count;
    struct string_list lines;
    struct policy *policy;
    int64_t expires_ms;

    int result;
    struct error error;
};

static struct rule_job *new_rule_job(struct control *control, struct peer *peer, struct job job)
{
    struct rule_job *rule_job = memory_new(sizeof *rule_job);
    rule_job->job = job;
    rule_job->control = control;
    rule_job->peer = peer;
    return rule_job;
}

static void end_rule_job(struct rule_job *rule_job)
{
    if (rule_job->peer)
        peer_finish(rule_job->peer, rule_job->result, &rule_job->error);
    for (size_t i = 0; i < rule_job->draft_count; i++)
        rule_draft_release(&rule_job->drafts[i]);
    if (rule_job->policy)
        policy_unref(rule_job->policy);
    string_list_release(&rule_job->lines);
    free(rule_job->drafts);
    free(rule_job->pattern);
    free(rule_job->reason);
    free(rule_job->who);
    free(rule_job);
}

static struct json_object *reply_list(struct rule_job *rule_job, const char *key)
{
    if (!json_get(rule_job->peer->reply, key, json_type_array))
        json_object_object_add(rule_job->peer->reply, key, json_object_new_array());
    return json_get(rule_job->peer->reply, key, json_type_array);
}

static void reply_id(struct rule_job *rule_job, const char *key, int64_t id)
{
    json_object_array_add(reply_list(rule_job, key), json_object_new_int64(id));
}

/* A field of the wrong type must not pass for one that was left out. */
static bool is_absent_or(struct json_object *message, const char *key, enum json_type type)
{
    struct json_object *value = NULL;
    json_object_object_get_ex(message, key, &value);
    return !value || json_object_is_type(value, type);
}

static int read_answer(struct rule_job *rule_job, struct error *error)
{
    struct json_object *message = rule_job->peer->message;
    int verdict = verdict_parse(json_get_name(message, "verdict"));
    if (verdict != VERDICT_ALLOW && verdict != VERDICT_DENY)
        return error_message(error, EINVAL, "the verdict is allow or deny");
    struct json_object *ids = json_get(message, "ids", json_type_array);
    bool well_formed = ids && json_object_array_length(ids) <= MAX_IDS;
    for (size_t i = 0; well_formed && i < json_object_array_length(ids); i++)
        well_formed = json_object_is_type(json_object_array_get_idx(ids, i), json_type_int);
    if (!well_formed)
        return error_message(error, EINVAL, "ids is a list of at most %d numbers", MAX_IDS);
    if (!is_absent_or(message, "for", json_type_string) ||
        !is_absent_or(message, "pattern", json_type_string))
        return error_message(error, EINVAL, "for and pattern are strings");
    if (!is_absent_or(message, "masked", json_type_boolean))
        return error_message(error, EINVAL, "masked is true or false");
    rule_job->masked = json_get_bool(message, "masked");
    if (!lifetime_parse(json_get_name(message, "for") ?: "once", &rule_job->lifetime,
                        &rule_job->duration_ms))
        return error_message(error, EINVAL,
                             "an answer is for once, run, project, always or a duration");
    rule_job->verdict = (enum verdict)verdict;
    rule_job->pattern = json_get_text(message, "pattern");
    rule_job->reason = json_get_text(message, "reason");
    rule_job->who = json_get_text(message, "who") ?: string_copy("a person");
    return 0;
}

static void find_requests(struct rule_job *rule_job)
{
    struct json_object *ids = json_get(rule_job->peer->message, "ids", json_type_array);
    struct hash_table seen = { 0 };
    reply_list(rule_job, "stale");
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        int64_t id = json_object_get_int64(json_object_array_get_idx(ids, i));
        if (hash_table_put(&seen, &id, sizeof id, rule_job))
            continue;
        const struct question *question = queue_find(rule_job->control->deps->queue, id);
        if (!question) {
            reply_id(rule_job, "stale", id);
            continue;
        }
        rule_job->drafts =
            memory_resize(rule_job->drafts, rule_job->draft_count + 1, sizeof *rule_job->drafts);
        rule_job->drafts[rule_job->draft_count++] =
            (struct rule_draft){ id, request_copy(question->request), question->sensitive,
                                 .despite_rules = question->despite_rules };
    }
    hash_table_release(&seen, NULL);
    for (size_t i = 0; rule_job->masked && i < rule_job->draft_count && !rule_job->result; i++)
        rule_job->result =
            rule_draft_mask(&rule_job->drafts[i], rule_job->verdict, &rule_job->error);
}

static int refuse_sensitive_in_batch(struct rule_job *rule_job)
{
    struct json_object *message = rule_job->peer->message;
    if (rule_job->verdict != VERDICT_ALLOW || json_get_bool(message, "named") ||
        json_object_array_length(json_get(message, "ids", json_type_array)) < 2)
        return 0;
    for (size_t i = 0; i < rule_job->draft_count; i++)
        if (rule_job->drafts[i].sensitive)
            return error_message(&rule_job->error, EPERM,
                                 "request %" PRId64 " is sensitive, and is allowed only by itself",
                                 rule_job->drafts[i].id);
    return 0;
}

static int write_lines(struct rule_job *rule_job)
{
    struct policy *policy = decider_policy(rule_job->control->deps->decider);
    int result = 0;
    for (size_t i = 0; i < rule_job->draft_count && result == 0; i++) {
        struct rule_draft *draft = &rule_job->drafts[i];
        result =
            rule_draft_write(draft, policy, rule_job->verdict, rule_job->pattern, &rule_job->error);
        if (result == 0 && !string_list_contains(&rule_job->lines, draft->line))
            string_list_add(&rule_job->lines, draft->line);
    }
    policy_unref(policy);
    return result;
}

static int open_database(struct rule_job *rule_job)
{
    return rule_job->control->audit ? 0 : audit_open(&rule_job->control->audit, &rule_job->error);
}

static void check_lines(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    const struct control_deps *deps = rule_job->control->deps;
    rule_job->result = open_database(rule_job);
    /* What a person typed must also read well in runs that have another environment. */
    for (size_t i = 0; rule_job->pattern && i < rule_job->lines.count && rule_job->result == 0; i++)
        rule_job->result = rulebook_check(deps->rulebook, rule_job->control->audit,
                                          rule_job->lines.items[i], NULL, &rule_job->error);
    if (rule_job->result == 0)
        rule_job->result =
            rulebook_policy_with(deps->rulebook, rule_job->control->audit, deps->run->id,
                                 &rule_job->lines, &rule_job->policy, &rule_job->error);
    for (size_t i = 0; i < rule_job->draft_count && rule_job->result == 0; i++)
        rule_job->result = rule_draft_check(&rule_job->drafts[i], rule_job->policy,
                                            rule_job->verdict, &rule_job->error);
}

static void load_policy(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    const struct control_deps *deps = rule_job->control->deps;
    rule_job->result = open_database(rule_job);
    if (rule_job->result == 0)
        rule_job->result =
            rulebook_policy(deps->rulebook, rule_job->control->audit, deps->run->id,
                            &rule_job->policy, &rule_job->expires_ms, &rule_job->error);
}

static int save_line(struct rule_job *rule_job, const char *line)
{
    struct saved_rule rule = {
        .line = line,
        .lifetime = rule_job->lifetime,
        .expires_ms =
            rule_job->lifetime == FOR_DURATION ? clock_wall_ms() + rule_job->duration_ms : 0,
        .reason = rule_job->reason,
        .who = rule_job->who,
    };
    struct json_object *saved;
    audit_writer_share_secrets(rule_job->control->deps->writer, rule_job->control->audit);
    int result = rule_draft_save(rule_job->control->audit, rule_job->control->deps->run, rule,
                                 &saved, &rule_job->error);
    if (result == 0)
        json_object_array_add(reply_list(rule_job, "rules"), saved);
    return result;
}

static void save_lines(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    check_lines(job);
    for (size_t i = 0; i < rule_job->lines.count && rule_job->result == 0; i++)
        rule_job->result = save_line(rule_job, rule_job->lines.items[i]);
    if (rule_job->result < 0)
        return;
    policy_unref(TAKE(rule_job->policy));
    load_policy(job);
}

static bool prepare_answer(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    if (rule_job->control->stopped)
        return false;
    reply_list(rule_job, "answered");
    reply_list(rule_job, "rules");
    find_requests(rule_job);
    rule_job->result = rule_job->result ?: refuse_sensitive_in_batch(rule_job);
    if (rule_job->result == 0 && rule_job->lifetime != FOR_ONCE)
        rule_job->result = write_lines(rule_job);
    return rule_job->result == 0 && rule_job->lines.count;
}

static void reply_when_synced(struct peer *peer, int result)
{
    struct error error;
    if (result < 0)
        error_errno(&error, result, "cannot record the answer");
    peer->awaits_sync = false;
    peer_finish(peer, result, &error);
}

static void on_synced(int result, void *data)
{
    struct rule_job *rule_job = data;
    struct peer *peer = TAKE(rule_job->peer);
    if (!rule_job->control->stopped)
        reply_when_synced(peer, result);
    end_rule_job(rule_job);
}

void op_answer_stop(struct control *control)
{
    for (struct peer *peer = control->peers; peer; peer = peer->next)
        if (peer->awaits_sync)
            reply_when_synced(peer, audit_writer_sync(control->deps->writer));
}

static void finish_answer(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    const struct control_deps *deps = rule_job->control->deps;
    if (rule_job->result < 0 || rule_job->control->stopped || !rule_job->draft_count) {
        end_rule_job(rule_job);
        return;
    }
    struct answer answer = {
        .verdict = rule_job->verdict,
        .masked = rule_job->masked,
        .who = rule_job->who,
        .reason = rule_job->reason,
        .lifetime = json_get_name(rule_job->peer->message, "for") ?: "once",
        .once = rule_job->lifetime == FOR_ONCE,
    };
    for (size_t i = 0; i < rule_job->draft_count; i++) {
        int64_t id = rule_job->drafts[i].id;
        reply_id(rule_job, queue_answer(deps->queue, id, &answer) == 0 ? "answered" : "stale", id);
    }
    if (rule_job->policy)
        deps->use_policy(TAKE(rule_job->policy), rule_job->expires_ms, deps->data);
    rule_job->peer->awaits_sync = true;
    queue_when_synced(deps->queue, on_synced, rule_job);
}

static int queue_rule_job(struct rule_job *rule_job, int result)
{
    if (result < 0) {
        rule_job->peer = NULL;
        end_rule_job(rule_job);
        return result;
    }
    serial_jobs_add(&rule_job->control->rule_jobs, &rule_job->job);
    return PEER_LATER;
}

int op_answer(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = prepare_answer, .work = save_lines, .finish = finish_answer };
    struct rule_job *rule_job = new_rule_job(peer->control, peer, job);
    int result = read_answer(rule_job, error);
    if (result == 0 && rule_job->pattern && rule_job->lifetime == FOR_ONCE)
        result = error_message(error, EINVAL, "a pattern makes a rule, which cannot be for once");
    return queue_rule_job(rule_job, result);
}

static bool prepare_try(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    if (rule_job->control->stopped)
        return false;
    find_requests(rule_job);
    rule_job->result = rule_job->result ?: write_lines(rule_job);
    json_set_strings(rule_job->peer->reply, "lines", &rule_job->lines);
    return rule_job->result == 0 && rule_job->lines.count;
}

static void finish_covers(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    struct queue *queue = rule_job->control->deps->queue;
    bool known = rule_job->policy && !rule_job->control->stopped;
    reply_list(rule_job, "covers");
    for (const struct question *at = NULL; known && (at = queue_next(queue, at));)
        if (!at->despite_rules &&
            policy_decide(rule_job->policy, at->request).verdict != VERDICT_ASK)
            reply_id(rule_job, "covers", at->id);
    end_rule_job(rule_job);
}

int op_try(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = prepare_try, .work = check_lines, .finish = finish_covers };
    struct rule_job *rule_job = new_rule_job(peer->control, peer, job);
    return queue_rule_job(rule_job, read_answer(rule_job, error));
}

static bool anything_waits(struct job *job)
{
    const struct control *control = ((struct rule_job *)job)->control;
    return !control->stopped && queue_length(control->deps->queue);
}

int op_covers(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = anything_waits, .work = check_lines, .finish = finish_covers };
    struct rule_job *rule_job = new_rule_job(peer->control, peer, job);
    json_get_strings(peer->message, "lines", &rule_job->lines);
    if (rule_job->lines.count > MAX_LINES)
        return queue_rule_job(rule_job, error_message(error, E2BIG, "at most %d lines", MAX_LINES));
    return queue_rule_job(rule_job, 0);
}

static void finish_reload(struct job *job)
{
    struct rule_job *rule_job = (struct rule_job *)job;
    const struct control_deps *deps = rule_job->control->deps;
    if (!rule_job->control->stopped && rule_job->result == 0) {
        deps->use_policy(TAKE(rule_job->policy), rule_job->expires_ms, deps->data);
    } else if (!rule_job->control->stopped) {
        /* Going on would keep in force a rule that has lapsed or been withdrawn. */
        error_prefix(&rule_job->error, rule_job->result, "cannot read the saved rules again");
        notices_stop_run(deps->notices, rule_job->error.message);
    }
    if (rule_job->reloaded)
        rule_job->reloaded(rule_job->control->stopped ? -ECANCELED : rule_job->result,
                           rule_job->reloaded_data);
    end_rule_job(rule_job);
}

static struct rule_job *new_reload(struct control *control, struct peer *peer)
{
    return new_rule_job(control, peer,
                        (struct job){ .work = load_policy, .finish = finish_reload });
}

int op_reload(struct peer *peer, struct error *error)
{
    return queue_rule_job(new_reload(peer->control, peer), 0);
}

void control_reload(struct control *control, control_reloaded *reloaded, void *data)
{
    struct rule_job *rule_job = new_reload(control, NULL);
    rule_job->reloaded = reloaded;
    rule_job->reloaded_data = data;
    queue_rule_job(rule_job, 0);
}
