/* parse_internal.h - the state of policy_build, shared by the files of parse/ alone. */
#pragma once

#include "policies/match/policy_internal.h"
#include "policies/parse/policy_builder.h"
#include "policies/parse/tokens.h"

/* A policy under construction. */
struct policy_builder {
    struct policy *policy;
    const struct policy_env *env;
    struct string_list *warnings;
    const char *parent;                /* what $PARENTS stands for at the moment */
    struct pointer_list paths;         /* clauses whose symlinks are yet to be followed */
    struct pointer_list resolved;      /* the copies of those that led elsewhere */
    struct pointer_list shadow_checks; /* the rules' clauses, for shadowed_rules_warn */
    struct hash_table links;           /* cached results of read_link, by path */
    struct hash_table winners;         /* which line has set each setting */
    size_t expanded_size;              /* of the lines that braces have stood for so far */
    const struct line *line;
    struct error *error;
};

/* These last as long as the policy. */
void *builder_new(struct policy_builder *builder, size_t size);
const char *builder_copy(struct policy_builder *builder, const char *text);
struct glob builder_glob(struct policy_builder *builder, struct glob glob);
struct clause *builder_clause(struct policy_builder *builder, const struct rule *rule,
                              struct glob pattern);
struct rule *builder_rule(struct policy_builder *builder, enum verdict verdict, enum kind kind);
struct clause_bucket *builder_bucket(struct policy_builder *builder, struct glob_index *index,
                                     struct glob pattern);
void builder_index(struct policy_builder *builder, struct glob_index *index, struct clause *clause);

/* Both report a problem with the current line. */
#define builder_error(builder, ...) error_message((builder)->error, EINVAL, __VA_ARGS__)
void builder_warn(struct policy_builder *builder, const struct rule *rule, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Each parses one rule from the words after its kind. */
typedef int rule_parser(struct policy_builder *builder, struct rule *rule,
                        const struct policy_token *words, size_t count);
rule_parser parse_path_rule, parse_host_rule, parse_http_rule, parse_command_rule;

/* Takes the word after `model`. */
int parse_model_line(struct policy_builder *builder, const struct policy_token *words,
                     size_t count);

/* A clause, not yet indexed, for a program and its words; NULL on an error. */
struct clause *parse_command_words(struct policy_builder *builder, const struct rule *rule,
                                   const struct policy_token *words, size_t count);

/* The index of --by among the words after a rule's kind, or count. parse_actor takes the words
 * after that, and must come before the rule is indexed. */
size_t parse_find_actor(const struct rule *rule, const struct policy_token *words, size_t count);
rule_parser parse_actor;

/* Calls parse on the words as written and, unless the rule allows, on each reading of the ?, [a-z]
 * and {a,b} in them. */
int parse_with_patterns(struct policy_builder *builder, struct rule *rule, rule_parser *parse,
                        const struct policy_token *words, size_t count);

/* Warns if an `allow` has unquoted braces, or with sets_too a ? or a set. */
void parse_warn_of_pattern(struct policy_builder *builder, const struct rule *rule,
                           const struct policy_token *word, bool sets_too);

/* Refuses a guard, and warns of an `allow`, whose words have pasted characters or shell code. */
int stray_syntax_check(struct policy_builder *builder, const struct rule *rule,
                       const struct policy_token *words, size_t count);

/* A `setup` or `service` line holds shell code, so it is not split into words as other lines are.
 * parse_startup_bounds finds its text without the comment; parse_startup reads the current line. */
bool parse_is_startup(const char *text);
int parse_startup_bounds(const char *text, size_t *start, size_t *end, struct error *error);
int parse_startup(struct policy_builder *builder);

/* Takes the words after `copy`. */
int parse_copy(struct policy_builder *builder, const struct policy_token *words, size_t count);

bool parse_is_setting(const char *word);

/* Takes all the line's words. Returns 1 if the first is not a setting's name. */
int parse_setting(struct policy_builder *builder, const struct policy_token *words, size_t count);

/* Fills the clause's pattern with an absolute, clean path. */
int parse_path_pattern(struct policy_builder *builder, const struct policy_token *word,
                       struct clause *clause);
int parse_host_pattern(struct policy_builder *builder, const struct policy_token *word,
                       struct clause *clause);

/* Indexes a clause for a path, a socket or a program. After the last line,
 * parse_path_follow_links indexes a copy of each with its symlinks resolved. */
void parse_path_index(struct policy_builder *builder, struct clause *clause);
void parse_path_follow_links(struct policy_builder *builder);

/* Where an absolute path leads for an `allow`; NULL if through a link that a run can change. */
const char *parse_path_real(struct policy_builder *builder, const char *given);
void parse_command_index(struct policy_builder *builder, struct clause *clause);

/* The request that the clause's own text spells out. The caller frees it with request_free. */
struct request *clause_example(const struct clause *clause);

/* Warns of each rule that the others leave without effect. */
void shadowed_rules_warn(struct policy_builder *builder);
