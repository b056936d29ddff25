/* policy.h - a compiled set of rules and settings, and the decisions that follow from it. A
 * policy is immutable and reference-counted, so any thread may use one.
 *
 * A guard is an explicit `ask` or `deny` rule. Scratch files are a run's own: those in its
 * temporary and `private` folders. */
#pragma once

#include "policies/request.h"
#include "share/base/cleanup.h"

struct policy;

/* Where two lines set the same thing, the earlier layer wins. */
enum layer { LAYER_COMMAND_LINE, LAYER_PROJECT, LAYER_USER, LAYER_PROFILE, LAYER_BASE };

struct line {
    const char *text;
    const char *origin;
    enum layer layer;
    unsigned depth;     /* include depth; within a layer the shallower line wins */
    bool shipped;       /* gatehouse wrote it */
    bool untrusted;     /* it applies only if it tightens the policy */
    bool guards_policy; /* it guards a policy file that is in use */
    bool proposed;      /* it is being tried, or is about to be saved */
    bool yields;        /* from a settings file: it lifts no `ask` on a fixed path */

    /* Set only for a saved rule. */
    const char *reason;
    int64_t id;
    int64_t created_ms;
};

/* What follows a rule's --by. */
struct rule_actor {
    bool agent;
    struct clause *programs; /* if not the agent: a clause for each expansion of the pattern */
};

/* Lives as long as its policy. */
struct rule {
    enum verdict verdict;
    enum kind kind;
    const char *text;   /* the line, without its comment */
    const char *origin; /* such as "base", "command line", "FILE:LINE" or "rule 9" */
    const char *reason; /* what the person who saved it said, or NULL */
    int64_t id;         /* of a saved rule, else 0 */
    int64_t created_ms; /* and when it was saved */
    bool declines;      /* a `decline` line: denies with no message to the run */
    bool shipped;       /* gatehouse wrote it */
    bool untrusted;     /* its file is not trusted, so it may only tighten */
    bool proposed;      /* see struct line */
    bool guards_policy; /* see struct line */
    bool yields;        /* see struct line */
    bool own;           /* the built-in denial of gatehouse's own folders */
    bool model;         /* a `model` line */
    bool except_packages;
    bool except_harmless;
    bool if_credential;    /* an `ask read` that holds only for a file with a credential */
    bool masks;            /* a `mask` line: such an `ask`, which allows a masked read */
    bool this_run;         /* --this-run */
    struct rule_actor *by; /* NULL: it holds whoever asks */
};

struct decision {
    enum verdict verdict;
    const struct rule *rule; /* NULL where the kind's default decided, or the target is scratch */
    bool sensitive;          /* an explicit `ask` rule matched */
    bool secret;             /* it reads what an explicit `ask read` guards, allowed or not */

    bool masked;        /* only a masked read is allowed */
    bool by_credential; /* it would matter whether the file holds a credential */

    /* These are set for a sensitive question about a file. */
    bool only_masks;     /* only `mask` lines ask */
    bool by_content;     /* only built-in guards ask, so a harmless change may pass */
    bool guards_reading; /* one of the guards is an `ask read` */
    bool always_asks;    /* it is a policy file, so no known version is trusted */
    bool in_allowed;     /* without the guards a rule would allow it */
};

struct policy *policy_ref(struct policy *policy);
void policy_unref(struct policy *policy);

#define AUTO_POLICY AUTO(policy_release)
void policy_release(struct policy **policy);

/* The lines in force, without their comments; NULL after the last. */
const struct line *policy_line_at(const struct policy *policy, size_t index);

/* Besides the rules' own precedence:
 * - gatehouse's own folders are denied, as is renaming or replacing a folder above them;
 * - a scratch target, and OP_LIST, are allowed unless a `deny` covers them;
 * - renaming a directory, or making a symlink, is also checked against every guard that is
 *   anchored below that name and would not cover the same files afterwards;
 * - OP_OUTSIDE and OP_BROWSE are always a sensitive question, or denied; the first is denied unless
 *   the policy turns it on. */
struct decision policy_decide(const struct policy *policy, const struct request *request);

/* Patterns for a rule that would answer the request, narrowest first. Returns the index of the one
 * to suggest. Each matches the request, and a sensitive request has only the narrowest. That
 * pattern ends in --by if the matching `ask` does. A secret file has two patterns: one for the
 * asking program, and one for all programs. */
size_t policy_patterns(const struct policy *policy, const struct request *request, bool sensitive,
                       struct string_list *patterns);

/* "VERDICT KIND PATTERN", where the pattern is as policy_patterns or a person wrote it. The caller
 * frees the line. */
char *policy_line(enum verdict verdict, const struct request *request, const char *pattern);

/* "--by PROGRAM WORD...", for a rule that is to hold for that command alone. The caller frees it.
 */
char *policy_by_program(const struct policy *policy, const struct actor *actor);

/* The same with only the words that identify the program, such as an interpreter's script or inline
 * code. It leaves out an agent's shell wrapper and any temporary subfolder, since those differ the
 * next time. */
char *policy_by_opener(const struct policy *policy, const struct actor *actor);

/* Whether any rule has --by. If not, a request's actor makes no difference. */
bool policy_names_actors(const struct policy *policy);

/* Whether the rules let some process of a run write the file. */
bool policy_anyone_can_write(const struct policy *policy, const char *path);

/* `folders-of NAME` stands for each of these, in home, with the name after it. Ends with NULL. */
extern const char *const policy_folder_starts[];
bool policy_is_folder_name(const char *name);

/* A warning to show before a person allows the request, such as for a host where anyone can
 * receive data or a socket that gives control of the machine; or NULL. */
const char *policy_warning(const struct request *request);

/* Whether a `secret` or `http` line names the host, so that its requests must be read. */
bool policy_inspects(const struct policy *policy, const char *host);
bool policy_inspects_any(const struct policy *policy);

/* Whether an `allow` of the user's, other than one for every host, covers that connection. */
bool policy_user_allows_host(const struct policy *policy, const struct request *request);

/* Fills in the ports for which an `allow` names that host, and returns how many. */
size_t policy_allowed_ports(const struct policy *policy, const char *host, uint16_t *ports,
                            size_t room);

/* Whether a host pattern, such as *.example.com, covers a name. */
bool policy_host_matches(const char *pattern, const char *host);

/* Whether a path would be scratch under namespaces. For requests that come from no live run. */
bool policy_is_scratch(const struct policy *policy, const char *path);

/* Whether a folder holds too much to be offered as a rule: home, or a top-level folder, say. */
bool policy_is_too_wide(const struct policy *policy, const char *folder);

const char *policy_home(const struct policy *policy);

/* Every line in force, with its origin as a comment. The caller frees the text. */
char *policy_describe(const struct policy *policy);

/* The same with secrets redacted from every line that is not built in. */
char *policy_describe_redacted(const struct policy *policy);
