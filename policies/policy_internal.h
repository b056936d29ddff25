/* policy_internal.h - the inside of a policy, for the files of this folder alone. */
#pragma once

#include "policies/match/path_trie.h"
#include "policies/parse/policy_builder.h"
#include "policies/parse/tokens.h"
#include "policies/settings.h"

#include <stdatomic.h>

/* The clauses filed under one host name or program. */
struct bucket {
    struct glob pattern;
    struct clause *first;
};

struct policy {
    atomic_uint references;
    struct arena memory; /* everything below points into this */
    const char *home;
    const char *workspace;
    struct list lines; /* each struct line in force */

    struct tree files;
    struct tree packages;
    struct tree sockets;
    struct tree requests; /* the host, then the path */
    struct glob_index hosts;
    struct hash_table networks;
    bool network_sizes[NETWORK_BITS + 1];
    struct glob_index programs;
    struct hash_table commands; /* clauses by their program's bucket and one of their words */
    struct glob_index inspected;

    const struct rule *model_only;
    const struct rule *after_secret;
    const struct rule *outside;
    enum verdict defaults[KIND_COUNT];
    struct settings settings;
    struct path_rule *path_rules;
    size_t path_rule_count;
};

/* A policy in the making. */
struct builder {
    struct policy *policy;
    const struct policy_env *facts;
    struct string_list *warnings;
    const char *parent;       /* what $PARENTS stands for at the moment */
    struct list paths;        /* clauses whose symlinks are yet to be followed */
    struct list probes;       /* a clause of each rule that is to be tried against the rest */
    struct hash_table links;  /* what is known of each path that was looked at */
    struct hash_table claims; /* which line has set each setting */
    const struct line *line;
    struct error *error;
};

/* These last as long as the policy. */
void *builder_new(struct builder *builder, size_t size);
const char *builder_copy(struct builder *builder, const char *text);
struct glob builder_glob(struct builder *builder, struct glob glob);
struct clause *builder_clause(struct builder *builder, const struct rule *rule,
                              struct glob pattern);
struct rule *builder_rule(struct builder *builder, enum verdict verdict, enum kind kind);
struct bucket *builder_bucket(struct builder *builder, struct glob_index *index,
                              struct glob pattern);
void builder_file(struct builder *builder, struct glob_index *index, struct clause *clause);

/* Both say what is wrong with the current line. */
#define builder_refuse(builder, ...) error_message((builder)->error, EINVAL, __VA_ARGS__)
void builder_warn(struct builder *builder, const struct rule *rule, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Each takes the words after the kind. */
int files_add(struct builder *builder, struct rule *rule, const struct token *words, size_t count);
int hosts_add(struct builder *builder, struct rule *rule, const struct token *words, size_t count);
int http_add(struct builder *builder, struct rule *rule, const struct token *words, size_t count);
int commands_add(struct builder *builder, struct rule *rule, const struct token *words,
                 size_t count);

bool settings_knows(const char *word);

/* Takes all the words. Returns 1 where the first names no setting. */
int settings_add(struct builder *builder, const struct token *words, size_t count);
void settings_release(struct settings *settings);

/* Fills the clause's pattern with an absolute, clean path. */
int pattern_read_path(struct builder *builder, const struct token *word, struct clause *clause);
int pattern_read_host(struct builder *builder, const struct token *word, struct clause *clause);

/* Files a clause for a path, a socket or a program; paths_follow_links adds its resolved form. */
void paths_file(struct builder *builder, struct clause *clause);
void paths_follow_links(struct builder *builder);
void commands_file(struct builder *builder, struct clause *clause);

/* Warns of each probe that the other rules leave without effect. */
void probes_try(struct builder *builder);

struct decision files_decide(const struct policy *policy, const struct request *request);
struct decision hosts_decide(const struct policy *policy, const struct request *request);
struct decision http_decide(const struct policy *policy, const struct request *request);
struct decision commands_decide(const struct policy *policy, const struct request *request);

/* Whether a run could have put what it liked, a symlink too, at that path. */
bool files_are_plantable(const struct policy *policy, const char *path);

/* Whether the request brings a directory or symlink to its target. */
bool request_adds_dir_or_symlink(const struct request *request);
bool target_is_socket(const char *target);
