/* policy_internal.h - a policy's indexes, and the decision for each kind of request. Only for
 * policies/. */
#pragma once

#include "policies/match/path_trie.h"
#include "policies/settings.h"

#include <stdatomic.h>

/* The clauses indexed under one host name or program. */
struct clause_bucket {
    struct glob pattern;
    struct clause *first;
};

/* The key of policy.commands. A hash collision only adds clauses that then fail to match. */
struct command_word_key {
    const struct clause_bucket *program;
    uint64_t hash;
};

struct policy {
    atomic_uint references;
    struct arena memory; /* everything below points into this */
    const char *home;
    const char *workspace;
    const char *ssh_agent;     /* where $SSH_AUTH_SOCK leads, or NULL */
    struct pointer_list lines; /* each struct line in force */

    struct path_trie files;
    struct path_trie packages;
    struct path_trie sockets;
    struct path_trie requests; /* `http` rules, keyed by HOST/PATH */
    struct glob_index hosts;
    struct hash_table networks;
    bool network_sizes[IP_NETWORK_BITS + 1];
    struct glob_index programs;
    struct hash_table commands; /* clauses by their program's bucket and one of their words */
    struct glob_index inspected;

    /* The `network model-only`, `network ask-after-secret` and `outside ask` lines, or NULL. */
    const struct rule *model_only;
    const struct rule *after_secret;
    const struct rule *outside;
    bool names_actors;
    bool keeps_secrets; /* as in struct policy_env */
    bool met_runs_link; /* a rule's path has a symlink that a run could have made */
    enum verdict defaults[KIND_COUNT];
    struct settings settings;
    struct path_rule *path_rules;
    size_t path_rule_count;
};

struct decision policy_decide_path(const struct policy *policy, const struct request *request);
struct decision policy_decide_host(const struct policy *policy, const struct request *request);
struct decision policy_decide_http(const struct policy *policy, const struct request *request);
struct decision policy_decide_command(const struct policy *policy, const struct request *request);

/* Whether the rules let a run put any file, including a symlink, at that path. */
bool policy_run_can_replace(const struct policy *policy, const char *path);

/* Whether the request creates a symlink at its target, or moves a directory there. */
bool request_adds_dir_or_symlink(const struct request *request);
bool target_is_socket(const char *target);
