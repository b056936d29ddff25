#include "tui/cli/print/rules_print.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <inttypes.h>

/* Safe on a terminal, with ~ for home; empty for null. The caller frees it. */
static char *shown(struct json_object *string)
{
    AUTO_FREE char *text = string ? json_to_text(string) : NULL;
    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *brief = path_abbreviate(text ? text : "", home);
    return text_safe(brief);
}

static char *field(struct json_object *object, const char *key)
{
    return shown(json_get(object, key, json_type_string));
}

static void print_field(const char *before, struct json_object *object, const char *key,
                        const char *after)
{
    AUTO_FREE char *text = field(object, key);
    if (*text)
        printf("%s%s%s", before, text, after);
}

static void print_rule(struct json_object *rule)
{
    int64_t id = json_get_int(rule, "id");
    int64_t used_ms = json_get_int(rule, "last_used_ms");
    AUTO_FREE char *number = id ? string_format("%" PRId64, id) : string_copy("-");
    AUTO_FREE char *lifetime = field(rule, "for");
    AUTO_FREE char *line = field(rule, "line");
    AUTO_FREE char *used =
        used_ms ? string_format("%s ago", duration_label(clock_wall_ms() - used_ms).text)
                : string_copy("never");
    printf("%4s  %-7s %6" PRId64 "  %-11s %-40s", number, *lifetime ? lifetime : "file",
           json_get_int(rule, "hits"), used, line);
    print_field(" # ", rule, "origin", "");
    print_field(" in ", rule, "project", "");
    print_field(", until ", rule, "expires", "");
    print_field(": ", rule, "reason", "");
    putchar('\n');
}

void rules_print_list(struct json_object *rules)
{
    if (!json_object_array_length(rules)) {
        puts("No rules of your own yet. `gatehouse rules list --all` shows the shipped ones.");
        return;
    }
    printf("%4s  %-7s %6s  %-11s %s\n", "ID", "FOR", "HITS", "LAST USED", "RULE");
    for (size_t i = 0; i < json_object_array_length(rules); i++)
        print_rule(json_object_array_get_idx(rules, i));
}

void rules_print_explanation(struct json_object *explanation)
{
    print_field("", explanation, "verdict", ": ");
    print_field("", explanation, "kind", " ");
    print_field("", explanation, "target", "\n");
    print_field("  Rule: ", explanation, "rule", "");
    print_field("  (", explanation, "origin", ")\n");
    if (!json_get_name(explanation, "rule"))
        puts(json_get_bool(explanation, "scratch") ? "  Each run has its own such folder."
                                                   : "  No rule matches, so the default decides.");
    if (json_get_bool(explanation, "sensitive"))
        puts("  Sensitive: answered singly, and only a rule as narrow covers it.");
    print_field("  To allow it: ", explanation, "suggestion", "\n");
    print_field("  ", explanation, "warning", "\n");
}

static void print_suggestion(struct json_object *suggestion)
{
    static const char *const sources[][2] = { { "answered", "allowed by a person" },
                                              { "missed", "missed" },
                                              { "learned", "let through by --on-ask allow" } };
    int64_t questions = json_get_int(suggestion, "questions");
    print_field("", suggestion, "line", "\n");
    printf("  # would have saved %" PRId64 " question%s", questions, questions == 1 ? "" : "s");
    print_field(" in ", suggestion, "project", "");
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (json_get_int(suggestion, sources[i][0]))
            printf(", %" PRId64 " %s", json_get_int(suggestion, sources[i][0]), sources[i][1]);
    putchar('\n');
    struct json_object *evidence = json_get(suggestion, "evidence", json_type_array);
    for (size_t i = 0; i < json_object_array_length(evidence); i++) {
        AUTO_FREE char *target = shown(json_object_array_get_idx(evidence, i));
        printf("  #   %s\n", target);
    }
    print_field("  # ", suggestion, "warning", "\n");
    if (json_get_int(suggestion, "id"))
        printf("  # saved as rule %" PRId64 "\n", json_get_int(suggestion, "id"));
}

void rules_print_suggestions(struct json_object *suggestions)
{
    if (!json_object_array_length(suggestions))
        puts("# Nothing to suggest: no past question is both open and safe to allow by rule.");
    for (size_t i = 0; i < json_object_array_length(suggestions); i++)
        print_suggestion(json_object_array_get_idx(suggestions, i));
}

void rules_print_replay(struct json_object *replay)
{
    static const char *const changes[][2] = {
        { "questions_saved", "Questions saved" },
        { "now_allowed", "Past refusals that would now pass" },
        { "now_blocked", "Past work that would now be blocked" },
        { "now_asked", "New questions" },
    };
    struct json_object *examples = json_get(replay, "examples", json_type_array);
    printf("Decisions replayed: %" PRId64 "\n", json_get_int(replay, "requests"));
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        printf("%s: %" PRId64 "\n", changes[i][1], json_get_int(replay, changes[i][0]));
        for (size_t k = 0; k < json_object_array_length(examples); k++) {
            struct json_object *example = json_object_array_get_idx(examples, k);
            if (!text_equal(json_get_name(example, "change"), changes[i][0]))
                continue;
            print_field("  ", example, "kind", " ");
            print_field("", example, "target", "\n");
        }
    }
}
