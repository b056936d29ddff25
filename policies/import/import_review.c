/* import_review.c - finds where an `allow` would override an `ask`. The other tools have no such
 * precedence, so imported lines that are each correct can be wrong in combination, with each other
 * or with the existing policy. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"

#include <string.h>

/* In the worst case each `allow` is compared with each `ask`. */
enum { MAX_MILLION_PAIRS = 20 };

struct review {
    struct importer *importer;
    struct policy *own_asks;  /* all of the import's */
    struct policy *firm_asks; /* those to which the source has no exceptions */
    struct policy *asks_in_force;
    struct hash_table left_out;   /* the text of each `allow` */
    struct hash_table overridden; /* the text of each `ask` that has a note */
};

static bool has_verdict(const struct line *line, const char *verdict)
{
    struct error ignored;
    AUTO_TOKENS struct tokens tokens;
    tokens_split(line->text, NULL, &tokens, &ignored);
    return tokens_have(&tokens, tokens_have(&tokens, 0, "optional"), verdict);
}

static size_t count_lines(const struct lines *lines, const char *verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < lines->count; i++)
        count += has_verdict(&lines->items[i], verdict);
    return count;
}

static bool has_text(const struct hash_table *texts, const char *text)
{
    return hash_table_get(texts, text, strlen(text));
}

static int build_asks(const struct importer *importer, const struct lines *lines,
                      const struct hash_table *except, struct policy **policy)
{
    AUTO_LINES struct lines asks = { 0 };
    for (size_t i = 0; i < lines->count; i++)
        if (has_verdict(&lines->items[i], "ask") &&
            !(except && has_text(except, lines->items[i].text)))
            lines_add(&asks, &lines->items[i]);
    return policy_build(importer->source->env, &asks, policy, NULL, importer->error);
}

static void review_imported(const struct rule *allow, const struct request *request, void *data)
{
    struct review *review = data;
    if (allow->model || has_text(&review->left_out, allow->text))
        return;
    const struct rule *own = policy_decide(review->firm_asks, request).rule;
    const struct rule *guard = policy_decide(review->asks_in_force, request).rule;
    AUTO_FREE char *why = NULL;
    if (own && own->verdict == VERDICT_ASK)
        why = string_format("%s wins over it", own->origin);
    else if (!guard || guard->verdict != VERDICT_ASK)
        return;
    else if (allow->kind != KIND_EXEC)
        why = string_format("`%s` would lift the guard `%s`; add that line if you mean to",
                            allow->text, guard->text);
    if (!why) {
        importer_note(review->importer, "`%s` lifts the guard `%s`", allow->text, guard->text);
        return;
    }
    hash_table_put(&review->left_out, allow->text, strlen(allow->text), review);
    importer_skip(review->importer, allow->origin, why);
}

static void review_in_force(const struct rule *allow, const struct request *request, void *data)
{
    struct review *review = data;
    const struct rule *ask = policy_decide(review->own_asks, request).rule;
    if (ask && ask->verdict == VERDICT_ASK &&
        !hash_table_put(&review->overridden, ask->text, strlen(ask->text), review))
        importer_note(review->importer,
                      "`%s` does not hold where an `allow` lies within it, such as `%s` (%s)",
                      ask->text, allow->text, allow->origin);
}

int importer_review(struct importer *importer, struct string_list *lines)
{
    const struct import_source *source = importer->source;
    const struct lines *imported = &importer->lines;
    size_t asks = count_lines(imported, "ask"), allows = count_lines(imported, "allow");
    if ((uint64_t)asks * allows > MAX_MILLION_PAIRS * 1000000ULL)
        return error_message(importer->error, E2BIG,
                             "%s:1: %zu asks times %zu allows is over the limit of %d million",
                             source->name, asks, allows, MAX_MILLION_PAIRS);
    struct review review = { .importer = importer };
    int result = build_asks(importer, imported, NULL, &review.own_asks);
    if (result == 0)
        result = build_asks(importer, imported, &importer->soft_asks, &review.firm_asks);
    if (result == 0)
        result = build_asks(importer, source->in_force, NULL, &review.asks_in_force);
    if (result == 0)
        result =
            policy_each_allow(source->env, imported, review_imported, &review, importer->error);
    if (result == 0)
        result = policy_each_allow(source->env, source->in_force, review_in_force, &review,
                                   importer->error);
    for (size_t i = 0; result == 0 && i < imported->count; i++)
        if (!has_text(&review.left_out, imported->items[i].text))
            string_list_add(lines, imported->items[i].text);
    policy_unref(review.own_asks);
    policy_unref(review.firm_asks);
    policy_unref(review.asks_in_force);
    hash_table_release(&review.left_out, NULL);
    hash_table_release(&review.overridden, NULL);
    return result < 0 ? error_prefix(importer->error, result, "%s:1", source->name) : result;
}
