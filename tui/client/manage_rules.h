/* manage_rules.h - lists, adds and explains one project's rules, outside any run. Results are JSON,
 * as `rules --json` prints it, and the caller releases them. After a change, call
 * control_client_reload_all so that live runs pick it up. */
#pragma once

#include "audit/write/saved_rules.h"
#include "share/base/json.h"
#include "supervisor/rules/rulebook.h"

struct rule_manager {
    struct audit *audit; /* borrowed */
    struct project project;
    bool has_project;            /* false in home or /, where only the user's own rules count */
    struct rule_sources sources; /* the caller may add profiles and lines */
};

#define AUTO_RULE_MANAGER AUTO(manage_rules_release)

/* For a workspace; NULL for that of the current directory. */
int manage_rules_open(struct audit *audit, const char *workspace, struct rule_manager *manager,
                      struct error *error);
void manage_rules_release(struct rule_manager *manager);

enum { LIST_SHIPPED = 1, LIST_EVERY_PROJECT = 2 };

/* Appends to the array the saved rules and then the files' lines: id (null unless saved), line,
 * origin, for, project, run, reason, expires, hits, last_used, last_used_ms. */
int manage_rules_list(struct rule_manager *manager, unsigned flags, struct json_object *array,
                      struct error *error);

/* Checks and saves rule->line with its lifetime, origin, reason and who, and fills the rest.
 * Returns 1 if it was in force already. Remove one with saved_remove. */
int manage_rules_add(struct rule_manager *manager, struct saved_rule *rule,
                     struct string_list *warnings, struct error *error);

/* Says how a request would be decided. The target's words are a path, HOST:PORT, a command, or
 * METHOD and HOST/PATH, and then perhaps --by and who asks. The result has kind, target, verdict,
 * by, rule, origin, sensitive, suggestion and warning. */
int manage_rules_explain(struct rule_manager *manager, enum kind kind,
                         const struct string_list *target, struct json_object **result,
                         struct error *error);

/* The index of --by among such words, or their count. */
size_t manage_rules_find_by(const struct string_list *words);
