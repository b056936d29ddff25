/* replay.c - what further lines would have changed. */
#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/client/history_walk.h"

#include <inttypes.h>

enum { MAX_EXAMPLES = 8 };

enum change { QUESTION_SAVED, NOW_ALLOWED, NOW_BLOCKED, NOW_ASKED, CHANGE_COUNT };

static const char *const change_names[CHANGE_COUNT] = { "questions_saved", "now_allowed",
                                                        "now_blocked", "now_asked" };

struct tally {
    int64_t requests;
    int64_t counts[CHANGE_COUNT];
    int shown[CHANGE_COUNT];
    struct hash_table seen;
    struct json_object *examples;
};

static bool is_first(struct tally *tally, enum change change, int64_t run,
                     const struct audit_row *row)
{
    AUTO_FREE char *key =
        string_format("%d %" PRId64 " %s %s", change, run, row->kind, row->target);
    return !hash_table_put(&tally->seen, key, strlen(key), tally);
}

static void note(struct tally *tally, enum change change, const struct audit_row *row)
{
    if (!is_first(tally, change, row->run, row))
        return;
    tally->counts[change]++;
    if (tally->shown[change] == MAX_EXAMPLES || !is_first(tally, change, 0, row))
        return;
    tally->shown[change]++;
    struct json_object *example = json_object_new_object();
    json_set_text(example, "change", change_names[change]);
    json_set_text(example, "kind", row->kind);
    json_set_text(example, "target", row->target);
    json_object_array_add(tally->examples, example);
}

static void try_row(const struct audit_row *row, const struct past_policies *policies, void *data)
{
    struct tally *tally = data;
    tally->requests++;
    /* What gatehouse itself refused, no rule allows. */
    if (row->verdict == VERDICT_DENY && row->by == BY_DEFAULT && row->reason)
        return;
    struct decision after = policy_decide(policies->proposed, &row->request);
    bool by_proposal = after.rule && text_equal(after.rule->origin, PROPOSED);
    if (!by_proposal && after.verdict == policy_decide(policies->now, &row->request).verdict)
        return;
    if (row_was_asked(row) && after.verdict != VERDICT_ASK)
        note(tally, QUESTION_SAVED, row);
    if (!row_was_asked(row) && after.verdict == VERDICT_ASK)
        note(tally, NOW_ASKED, row);
    if (row->verdict == VERDICT_DENY && after.verdict == VERDICT_ALLOW)
        note(tally, NOW_ALLOWED, row);
    if (row->verdict == VERDICT_ALLOW && after.verdict == VERDICT_DENY)
        note(tally, NOW_BLOCKED, row);
}

/* A malformed line is an error even where there is no history. */
static int check_lines(struct desk *desk, const struct string_list *lines, struct error *error)
{
    AUTO_RULEBOOK struct rulebook *book = NULL;
    AUTO_POLICY struct policy *policy = NULL;
    int result = rulebook_open(&desk->sources, desk->audit, &book, NULL, error);
    return result < 0 ? result : rulebook_policy_with(book, desk->audit, 0, lines, &policy, error);
}

int history_replay(struct desk *desk, const struct scope *scope, const struct string_list *lines,
                   struct json_object **result, struct error *error)
{
    AUTO_JSON struct json_object *examples = json_object_new_array();
    struct tally tally = { .examples = examples };
    int outcome = check_lines(desk, lines, error);
    if (outcome == 0)
        outcome = past_walk(desk, scope, (struct audit_filter){ 0 }, lines, try_row, &tally, error);
    hash_table_release(&tally.seen, NULL);
    if (outcome < 0)
        return outcome;
    *result = json_object_new_object();
    json_set_int(*result, "requests", tally.requests);
    for (enum change change = 0; change < CHANGE_COUNT; change++)
        json_set_int(*result, change_names[change], tally.counts[change]);
    json_object_object_add(*result, "examples", TAKE(examples));
    return 0;
}
