#include "audit/query/parse_time.h"
#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

enum { MAX_CHOICES = 32 };

static const char *kind_choice(int value)
{
    static const char *const others[MAX_CHOICES] = { [AUDIT_KIND_NOTE] = "note",
                                                     [AUDIT_KIND_RULE] = "rule",
                                                     [AUDIT_KIND_RUN] = "run",
                                                     [AUDIT_KIND_PRUNE] = "prune" };
    return value < KIND_COUNT ? kind_name(value) : others[value];
}

static const char *op_choice(int value)
{
    return value < OP_COUNT ? op_name(value) : NULL;
}

static const char *verdict_choice(int value)
{
    return value == VERDICT_ALLOW || value == VERDICT_DENY ? verdict_name(value) : NULL;
}

static const char *decider_choice(int value)
{
    return value < BY_COUNT ? decided_by_name(value) : NULL;
}

static int refuse_choice(const char *name, const char *word, const char *(*choice)(int value),
                         struct error *error)
{
    AUTO_BUFFER struct buffer all = { 0 };
    for (int value = 0; value < MAX_CHOICES; value++)
        if (choice(value))
            buffer_add_format(&all, "%s%s", all.length ? ", " : "", choice(value));
    return error_message(error, EINVAL, "%s cannot be '%s'; it is one of %s", name, word, all.data);
}

static int add_choices(unsigned *set, const char *name, const char *list,
                       const char *(*choice)(int value), struct error *error)
{
    AUTO_FREE char *copy = string_copy(list);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        word += strspn(word, " ");
        int value = 0;
        while (value < MAX_CHOICES && !(choice(value) && strcasecmp(choice(value), word) == 0))
            value++;
        if (value == MAX_CHOICES)
            return refuse_choice(name, word, choice, error);
        *set |= 1U << value;
    }
    return 0;
}

static int set_run(struct audit *audit, struct audit_filter *filter, const char *text,
                   struct error *error)
{
    struct audit_run *run;
    int result = audit_run_find(audit, text, &run, error);
    if (result < 0)
        return result;
    filter->run = run->id;
    audit_run_free(run);
    return 0;
}

static int set_step(struct audit_filter *filter, const char *text, struct error *error)
{
    char *end;
    filter->by_step = true;
    filter->first_step = filter->last_step = strtoll(text, &end, 10);
    if (*end || end == text || filter->first_step < 0)
        return error_message(error, EINVAL, "step cannot be '%s'; it is a step's number", text);
    return 0;
}

int audit_filter_set(struct audit *audit, struct audit_filter *filter, const char *name,
                     const char *value, struct error *error)
{
    if (text_equal(name, "run"))
        return set_run(audit, filter, value, error);
    if (text_equal(name, "step"))
        return set_step(filter, value, error);
    if (text_equal(name, "kind"))
        return add_choices(&filter->kinds, name, value, kind_choice, error);
    if (text_equal(name, "op"))
        return add_choices(&filter->ops, name, value, op_choice, error);
    if (text_equal(name, "verdict"))
        return add_choices(&filter->verdicts, name, value, verdict_choice, error);
    if (text_equal(name, "by"))
        return add_choices(&filter->deciders, name, value, decider_choice, error);
    if (text_equal(name, "since"))
        return parse_time(value, clock_wall_ms(), &filter->since_ms, error);
    if (text_equal(name, "until"))
        return parse_time(value, clock_wall_ms(), &filter->until_ms, error);
    if (!text_equal(name, "match"))
        return error_message(error, EINVAL, "there is no filter named %s", name);
    filter->match = value;
    return 0;
}
