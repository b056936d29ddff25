#include "supervisor/control/op_answer.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/units.h"
#include "supervisor/control/rule_draft.h"

#include <inttypes.h>

enum { MAX_IDS = 65536, MAX_LINES = 4096 };

/* One operation's way through the rule lane. */
struct turn {
    struct job job;
    struct control *control;
    struct peer *peer; /* NULL for the supervisor's own reload */

    enum verdict verdict;
    enum lifetime lifetime;
    int64_t duration_ms;
    char *pattern;
    char *reason;
    char *who;

    struct draft *drafts; /* one for each named request that waits */
    size_t draft_count;
    struct string_list lines;
    struct policy *policy;
    int64_t expires_ms;

    int result;
    struct error error;
};

static struct turn *new_turn(struct control *control, struct peer *peer, struct job job)
{
    struct turn *turn = memory_new(sizeof *turn);
    turn->job = job;
    turn->control = control;
    turn->peer = peer;
    return turn;
}

static void end_turn(struct turn *turn)
{
    if (turn->peer)
        peer_finish(turn->peer, turn->result, &turn->error);
    for (size_t i = 0; i < turn->draft_count; i++)
        draft_release(&turn->drafts[i]);
    if (turn->policy)
        policy_unref(turn->policy);
    string_list_release(&turn->lines);
    free(turn->drafts);
    free(turn->pattern);
    free(turn->reason);
    free(turn->who);
    free(turn);
}

static struct json_object *reply_list(struct turn *turn, const char *key)
{
    if (!json_get(turn->peer->reply, key, json_type_array))
        json_object_object_add(turn->peer->reply, key, json_object_new_array());
    return json_get(turn->peer->reply, key, json_type_array);
}

static void reply_id(struct turn *turn, const char *key, int64_t id)
{
    json_object_array_add(reply_list(turn, key), json_object_new_int64(id));
}

/* A field of the wrong type must not pass for one that was left out. */
static bool is_text_or_absent(struct json_object *message, const char *key)
{
    struct json_object *value = NULL;
    json_object_object_get_ex(message, key, &value);
    return !value || json_object_is_type(value, json_type_string);
}

static int read_answer(struct turn *turn, struct error *error)
{
    struct json_object *message = turn->peer->message;
    int verdict = verdict_parse(json_get_name(message, "verdict"));
    if (verdict != VERDICT_ALLOW && verdict != VERDICT_DENY)
        return error_message(error, EINVAL, "the verdict is allow or deny");
    struct json_object *ids = json_get(message, "ids", json_type_array);
    bool well_formed = ids && json_object_array_length(ids) <= MAX_IDS;
    for (size_t i = 0; well_formed && i < json_object_array_length(ids); i++)
        well_formed = json_object_is_type(json_object_array_get_idx(ids, i), json_type_int);
    if (!well_formed)
        return error_message(error, EINVAL, "ids is a list of at most %d numbers", MAX_IDS);
    if (!is_text_or_absent(message, "for") || !is_text_or_absent(message, "pattern"))
        return error_message(error, EINVAL, "for and pattern are strings");
    if (!lifetime_parse(json_get_name(message, "for") ?: "once", &turn->lifetime,
                        &turn->duration_ms))
        return error_message(error, EINVAL,
                             "an answer is for once, run, project, always or a duration");
    turn->verdict = (enum verdict)verdict;
    turn->pattern = json_get_text(message, "pattern");
    turn->reason = json_get_text(message, "reason");
    turn->who = json_get_text(message, "who") ?: string_copy("a person");
    return 0;
}

static void find_requests(struct turn *turn)
{
    struct json_object *ids = json_get(turn->peer->message, "ids", json_type_array);
    struct hash_table seen = { 0 };
    reply_list(turn, "stale");
    for (size_t i = 0; i < json_object_array_length(ids); i++) {
        int64_t id = json_object_get_int64(json_object_array_get_idx(ids, i));
        if (hash_table_put(&seen, &id, sizeof id, turn))
            continue;
        const struct question *question = queue_find(turn->control->parts->queue, id);
        if (!question) {
            reply_id(turn, "stale", id);
            continue;
        }
        turn->drafts = memory_resize(turn->drafts, turn->draft_count + 1, sizeof *turn->drafts);
        turn->drafts[turn->draft_count++] =
            (struct draft){ id, request_copy(question->request), question->sensitive,
                            .despite_rules = question->despite_rules };
    }
    hash_table_release(&seen, NULL);
}

static int refuse_sweeping(struct turn *turn)
{
    struct json_object *message = turn->peer->message;
    if (turn->verdict != VERDICT_ALLOW || json_get_bool(message, "named") ||
        json_object_array_length(json_get(message, "ids", json_type_array)) < 2)
        return 0;
    for (size_t i = 0; i < turn->draft_count; i++)
        if (turn->drafts[i].sensitive)
            return error_message(&turn->error, EPERM,
                                 "request %" PRId64 " is sensitive, and is allowed only by itself",
                                 turn->drafts[i].id);
    return 0;
}

static int write_lines(struct turn *turn)
{
    struct policy *policy = gate_policy(turn->control->parts->gate);
    int result = 0;
    for (size_t i = 0; i < turn->draft_count && result == 0; i++) {
        struct draft *draft = &turn->drafts[i];
        result = draft_write(draft, policy, turn->verdict, turn->pattern, &turn->error);
        if (result == 0 && !string_list_contains(&turn->lines, draft->line))
            string_list_add(&turn->lines, draft->line);
    }
    policy_unref(policy);
    return result;
}

static int open_database(struct turn *turn)
{
    return turn->control->audit ? 0 : audit_open(&turn->control->audit, &turn->error);
}

static void check_lines(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    const struct parts *parts = turn->control->parts;
    turn->result = open_database(turn);
    /* What a person typed must also read well in runs that have another environment. */
    for (size_t i = 0; turn->pattern && i < turn->lines.count && turn->result == 0; i++)
        turn->result = rulebook_check(parts->rulebook, turn->control->audit, turn->lines.items[i],
                                      NULL, &turn->error);
    if (turn->result == 0)
        turn->result = rulebook_policy_with(parts->rulebook, turn->control->audit, parts->run->id,
                                            &turn->lines, &turn->policy, &turn->error);
    for (size_t i = 0; i < turn->draft_count && turn->result == 0; i++)
        turn->result = draft_check(&turn->drafts[i], turn->policy, turn->verdict, &turn->error);
}

static void load_policy(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    const struct parts *parts = turn->control->parts;
    turn->result = open_database(turn);
    if (turn->result == 0)
        turn->result = rulebook_policy(parts->rulebook, turn->control->audit, parts->run->id,
                                       &turn->policy, &turn->expires_ms, &turn->error);
}

static int save_line(struct turn *turn, const char *line)
{
    struct saved_rule rule = {
        .line = line,
        .lifetime = turn->lifetime,
        .expires_ms = turn->lifetime == FOR_DURATION ? clock_wall_ms() + turn->duration_ms : 0,
        .reason = turn->reason,
        .who = turn->who,
    };
    struct json_object *saved;
    int result =
        draft_save(turn->control->audit, turn->control->parts->run, rule, &saved, &turn->error);
    if (result == 0)
        json_object_array_add(reply_list(turn, "rules"), saved);
    return result;
}

static void save_lines(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    check_lines(job);
    for (size_t i = 0; i < turn->lines.count && turn->result == 0; i++)
        turn->result = save_line(turn, turn->lines.items[i]);
    if (turn->result < 0)
        return;
    policy_unref(TAKE(turn->policy));
    load_policy(job);
}

static bool prepare_answer(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    if (turn->control->stopped)
        return false;
    reply_list(turn, "answered");
    reply_list(turn, "rules");
    find_requests(turn);
    turn->result = refuse_sweeping(turn);
    if (turn->result == 0 && turn->lifetime != FOR_ONCE)
        turn->result = write_lines(turn);
    return turn->result == 0 && turn->lines.count;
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
    struct turn *turn = data;
    struct peer *peer = TAKE(turn->peer);
    if (!turn->control->stopped)
        reply_when_synced(peer, result);
    end_turn(turn);
}

void answer_stop(struct control *control)
{
    for (struct peer *peer = control->peers; peer; peer = peer->next)
        if (peer->awaits_sync)
            reply_when_synced(peer, audit_writer_sync(control->parts->writer));
}

static void finish_answer(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    struct parts *parts = turn->control->parts;
    if (turn->result < 0 || turn->control->stopped || !turn->draft_count) {
        end_turn(turn);
        return;
    }
    struct answer answer = {
        .verdict = turn->verdict,
        .who = turn->who,
        .reason = turn->reason,
        .lifetime = json_get_name(turn->peer->message, "for") ?: "once",
        .once = turn->lifetime == FOR_ONCE,
    };
    for (size_t i = 0; i < turn->draft_count; i++) {
        int64_t id = turn->drafts[i].id;
        reply_id(turn, queue_answer(parts->queue, id, &answer) == 0 ? "answered" : "stale", id);
    }
    if (turn->policy)
        run_use_policy(parts, TAKE(turn->policy), turn->expires_ms);
    turn->peer->awaits_sync = true;
    queue_when_synced(parts->queue, on_synced, turn);
}

static int take_turn(struct turn *turn, int result)
{
    if (result < 0) {
        turn->peer = NULL;
        end_turn(turn);
        return result;
    }
    serial_jobs_add(&turn->control->rule_lane, &turn->job);
    return PEER_LATER;
}

int answer_give(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = prepare_answer, .work = save_lines, .finish = finish_answer };
    struct turn *turn = new_turn(peer->control, peer, job);
    int result = read_answer(turn, error);
    if (result == 0 && turn->pattern && turn->lifetime == FOR_ONCE)
        result = error_message(error, EINVAL, "a pattern makes a rule, which cannot be for once");
    return take_turn(turn, result);
}

static bool prepare_try(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    if (turn->control->stopped)
        return false;
    find_requests(turn);
    turn->result = write_lines(turn);
    json_set_strings(turn->peer->reply, "lines", &turn->lines);
    return turn->result == 0 && turn->lines.count;
}

static void finish_covers(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    struct queue *queue = turn->control->parts->queue;
    bool known = turn->policy && !turn->control->stopped;
    reply_list(turn, "covers");
    for (const struct question *at = NULL; known && (at = queue_next(queue, at));)
        if (!at->despite_rules && policy_decide(turn->policy, at->request).verdict != VERDICT_ASK)
            reply_id(turn, "covers", at->id);
    end_turn(turn);
}

int answer_try(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = prepare_try, .work = check_lines, .finish = finish_covers };
    struct turn *turn = new_turn(peer->control, peer, job);
    return take_turn(turn, read_answer(turn, error));
}

static bool anything_waits(struct job *job)
{
    const struct control *control = ((struct turn *)job)->control;
    return !control->stopped && queue_length(control->parts->queue);
}

int answer_covers(struct peer *peer, struct error *error)
{
    struct job job = { .prepare = anything_waits, .work = check_lines, .finish = finish_covers };
    struct turn *turn = new_turn(peer->control, peer, job);
    json_get_strings(peer->message, "lines", &turn->lines);
    if (turn->lines.count > MAX_LINES)
        return take_turn(turn, error_message(error, E2BIG, "at most %d lines", MAX_LINES));
    return take_turn(turn, 0);
}

static void finish_reload(struct job *job)
{
    struct turn *turn = (struct turn *)job;
    struct parts *parts = turn->control->parts;
    if (!turn->control->stopped && turn->result == 0) {
        run_use_policy(parts, TAKE(turn->policy), turn->expires_ms);
    } else if (!turn->control->stopped) {
        /* Going on would keep in force a rule that has lapsed or been withdrawn. */
        error_prefix(&turn->error, turn->result, "cannot read the saved rules again");
        run_stop(parts, turn->error.message);
    }
    end_turn(turn);
}

static int reload(struct control *control, struct peer *peer)
{
    struct job job = { .work = load_policy, .finish = finish_reload };
    return take_turn(new_turn(control, peer, job), 0);
}

int answer_reload(struct peer *peer, struct error *error)
{
    return reload(peer->control, peer);
}

void control_reload(struct control *control)
{
    reload(control, NULL);
}
