#include "policies/match/decide_path.h"
#include "policies/suggest/suggest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tests/unit/rules_fixture.h"
#include "tests/unit/unit.h"

enum { RULES = 12 };

static char *join(const struct string_list *lines)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < lines->count; i++)
        buffer_add_format(&text, "%s\n", lines->items[i]);
    return buffer_take(&text);
}

static char *random_rules(unsigned *seed, struct string_list *lines)
{
    for (int i = 0; i < RULES; i++)
        string_list_give(lines, fixture_random_rule(seed));
    return join(lines);
}

static void order_never_changes_a_verdict(void **state)
{
    int seen[3] = { 0 };
    for (unsigned round = 0, seed = 1; round < 300; round++) {
        AUTO_STRINGS struct string_list lines = { 0 };
        AUTO_FREE char *text = random_rules(&seed, &lines);
        for (size_t i = lines.count - 1; i > 0; i--) {
            size_t other = (size_t)rand_r(&seed) % (i + 1);
            char *swapped = lines.items[i];
            lines.items[i] = lines.items[other];
            lines.items[other] = swapped;
        }
        AUTO_FREE char *shuffled = join(&lines);
        AUTO_POLICY struct policy *one = fixture_policy(text);
        AUTO_POLICY struct policy *other = fixture_policy(shuffled);
        for (int i = 0; i < 60; i++) {
            struct request *request = fixture_random_request(&seed, false);
            struct decision a = policy_decide(one, request), b = policy_decide(other, request);
            if (a.verdict != b.verdict || a.sensitive != b.sensitive)
                fail_msg("%s differs under:\n%s", request->target, text);
            seen[a.verdict]++;
            request_free(request);
        }
    }
    assert_true(seen[VERDICT_DENY] > 500 && seen[VERDICT_ASK] > 500 && seen[VERDICT_ALLOW] > 500);
}

static void expect_settled(const char *rules, const struct request *request, enum verdict verdict,
                           const char *pattern)
{
    AUTO_FREE char *line = policy_line(verdict, request, pattern);
    AUTO_FREE char *safe = text_safe(line);
    AUTO_FREE char *text = string_format("%s%s", rules, line);
    AUTO_POLICY struct policy *policy = fixture_policy(text);
    assert_string_equal(line, safe);
    if (policy_decide(policy, request).verdict != verdict)
        fail_msg("%s %s is not settled by the last of:\n%s", op_name(request->op), request->target,
                 text);
}

static void every_offered_rule_settles_its_request(void **state)
{
    for (unsigned round = 0, seed = 2; round < 1500; round++) {
        AUTO_STRINGS struct string_list lines = { 0 };
        AUTO_FREE char *rules = random_rules(&seed, &lines);
        AUTO_POLICY struct policy *policy = fixture_policy(rules);
        struct request *request = fixture_random_request(&seed, true);
        struct decision decision = policy_decide(policy, request);
        AUTO_STRINGS struct string_list patterns = { 0 };
        assert_true(policy_patterns(policy, request, decision.sensitive, &patterns) <
                    patterns.count);
        assert_true(!decision.sensitive || patterns.count == 1);
        for (size_t i = 0; i < patterns.count; i++) {
            expect_settled(rules, request, VERDICT_DENY, patterns.items[i]);
            if (decision.verdict == VERDICT_ASK)
                expect_settled(rules, request, VERDICT_ALLOW, patterns.items[i]);
        }
        request_free(request);
    }
}

static void files_that_no_pattern_singles_out_are_read_alike(void **state)
{
    static const char *const names[] = { "a", "b", "ab", "aa", "zb", ".env", ".env.x", "hooks" };
    int differing = 0;
    for (unsigned round = 0, seed = 4; round < 3000; round++) {
        AUTO_STRINGS struct string_list lines = { 0 };
        AUTO_FREE char *rules = random_rules(&seed, &lines);
        AUTO_POLICY struct policy *policy = fixture_policy(rules);
        struct request *request = fixture_random_request(&seed, false);
        AUTO_FREE char *folder = path_parent(request->kind <= KIND_WRITE ? request->target : WORK);
        request_free(request);
        AUTO_POINTER_LIST(patterns);
        policy_folder_patterns(policy, folder, &patterns);
        AUTO_FREE char *usual = path_join(folder, "usual");
        enum verdict expected =
            policy_decide(policy, &(struct request){ KIND_READ, OP_READ, .target = usual }).verdict;
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            AUTO_FREE char *path = path_join(folder, names[i]);
            if (policy_decide(policy, &(struct request){ KIND_READ, OP_READ, .target = path })
                    .verdict == expected)
                continue;
            differing++;
            if (!policy_folder_patterns_match(&patterns, names[i]))
                fail_msg("%s differs under:\n%s", path, rules);
        }
    }
    assert_true(differing > 500);
}

static void expect_offer(struct request *request, const char *expected)
{
    AUTO_POLICY struct policy *policy = fixture_with_base("");
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t offered =
        policy_patterns(policy, request, policy_decide(policy, request).sensitive, &patterns);
    assert_string_equal(patterns.items[offered], expected);
    request_free(request);
}

static void the_offer_is_the_folder_but_never_home(void **state)
{
    expect_offer(fixture_file(OP_READ, HOME "/d/e/f"), "~/d/e");
    expect_offer(fixture_file(OP_MKDIR, HOME "/d/e"), "~/d/e");
    expect_offer(fixture_file(OP_READ, HOME "/f"), "~/f");
    expect_offer(fixture_file(OP_READ, "/srv/f"), "/srv/f");
    expect_offer(fixture_file(OP_READ, HOME "/.config/f"), "~/.config/f");
    expect_offer(fixture_file(OP_MKDIR, HOME "/.config"), "~/.config/.");
    expect_offer(fixture_file(OP_READ, HOME "/.ssh/id"), "~/.ssh/id");
    expect_offer(fixture_command("git push origin"), "git push origin");
    expect_offer(fixture_command("git status -s"), "git status ...");
    expect_offer(fixture_command("sh -c x"), "sh -c x");
    expect_offer(fixture_request(KIND_CONNECT, "a.b.test:443"), "a.b.test:443");
}

static void release_evidence(struct pointer_list *evidence)
{
    for (size_t i = 0; i < evidence->count; i++) {
        struct evidence *piece = evidence->items[i];
        request_free(piece->request);
        free(piece->line);
    }
    pointer_list_free(evidence);
}

static void a_suggestion_covers_its_evidence_and_nothing_refused(void **state)
{
    AUTO_POLICY struct policy *policy = fixture_policy("");
    int suggested = 0;
    for (unsigned round = 0, seed = 3; round < 60; round++) {
        AUTO_POINTER_LIST(evidence);
        for (int i = 0; i < 40; i++) {
            struct evidence *piece = pointer_list_keep(&evidence, memory_new(sizeof *piece));
            piece->request = fixture_random_request(&seed, round % 2);
            piece->refused = rand_r(&seed) % 8 == 0;
        }
        suggest_rules(policy, &evidence);
        for (size_t i = 0; i < evidence.count; i++) {
            const struct evidence *piece = evidence.items[i];
            if (!piece->line)
                continue;
            suggested++;
            AUTO_POLICY struct policy *alone = fixture_policy(piece->line);
            assert_non_null(policy_decide(alone, piece->request).rule);
            struct request other = { .kind = KIND_READ, .target = HOME "/other" };
            assert_null(policy_decide(alone, &other).rule);
            for (size_t k = 0; k < evidence.count; k++) {
                const struct evidence *refused = evidence.items[k];
                assert_false(refused->refused && policy_decide(alone, refused->request).rule);
            }
        }
        release_evidence(&evidence);
    }
    assert_true(suggested > 1000);
}

static void an_extended_policy_decides_as_a_new_one(void **state)
{
    unsigned extended = 0;
    for (unsigned round = 0; round < 400; round++) {
        unsigned seed = round;
        AUTO_BUFFER struct buffer text = { 0 };
        for (int i = 0; i < 8; i++) {
            AUTO_FREE char *line = fixture_random_rule(&seed);
            buffer_add_format(&text, "%s\n", line);
        }
        AUTO_POLICY struct policy *grown = fixture_policy(text.data);
        AUTO_FREE char *added = fixture_random_rule(&seed);
        if (!fixture_extend(grown, added))
            continue;
        extended++;
        buffer_add_text(&text, added);
        AUTO_POLICY struct policy *whole = fixture_policy(text.data);
        for (int i = 0; i < 200; i++) {
            struct request *request = fixture_random_request(&seed, false);
            assert_int_equal(policy_decide(grown, request).verdict,
                             policy_decide(whole, request).verdict);
            request_free(request);
        }
    }
    assert_true(extended > 20);
}

static void a_line_that_bears_on_a_symlink_needs_a_new_policy(void **state)
{
    AUTO_POLICY struct policy *follows = fixture_policy("allow read ~/data");
    assert_false(fixture_extend(follows, "allow write ~"));
    AUTO_POLICY struct policy *stops = fixture_policy("allow write .\nallow read ./planted");
    assert_false(fixture_extend(stops, "ask write ./planted"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_extended_policy_decides_as_a_new_one),
        cmocka_unit_test(a_line_that_bears_on_a_symlink_needs_a_new_policy),
        cmocka_unit_test(order_never_changes_a_verdict),
        cmocka_unit_test(every_offered_rule_settles_its_request),
        cmocka_unit_test(files_that_no_pattern_singles_out_are_read_alike),
        cmocka_unit_test(the_offer_is_the_folder_but_never_home),
        cmocka_unit_test(a_suggestion_covers_its_evidence_and_nothing_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
