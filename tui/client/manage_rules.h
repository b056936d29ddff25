/* manage_rules.h - looks at and changes one project's rules, apart from any run. Results are JSON,
 * as `rules --json` prints it, and the caller releases them. After a change the caller has live
 * runs read the rules again, with control_reload_all. */
#pragma once

#include "audit/write/saved_rules.h"
#include "share/base/json.h"
#include "supervisor/rules/rulebook.h"

struct desk {
    struct audit *audit; /* borrowed */
    struct project project;
    bool has_project;            /* false in home or /, where only the user's own rules count */
    struct rule_sources sources; /* the caller may add profiles and lines */
};

#define AUTO_DESK AUTO(desk_release)

/* For a workspace; NULL for that of the current directory. */
int desk_open(struct audit *audit, const char *workspace, struct desk *desk, struct error *error);
void desk_release(struct desk *desk);

enum { LIST_SHIPPED = 1, LIST_EVERY_PROJECT = 2 };

/* Appends to the array the saved rules and then the files' lines: id (null unless saved), line,
 * origin, for, project, run, reason, expires, hits, last_used, last_used_ms. */
int desk_list(struct desk *desk, unsigned flags, struct json_object *array, struct error *error);

/* Checks and saves rule->line with its lifetime, origin, reason and who, and fills the rest.
 * Returns 1 if it was in force already. Remove one with saved_remove. */
int desk_add(struct desk *desk, struct saved_rule *rule, struct string_list *warnings,
             struct error *error);

/* What a run would meet. The target's words are a path, HOST:PORT, a command, or METHOD and
 * HOST/PATH. Gives kind, target, verdict, by, rule, origin, sensitive, suggestion and warning. */
int desk_explain(struct desk *desk, enum kind kind, const struct string_list *target,
                 struct json_object **result, struct error *error);
