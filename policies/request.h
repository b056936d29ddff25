/* request.h - an access that a run attempts, and the enums that describe its decision. A request
 * borrows its strings, except one made by request_copy. Any thread. */
#pragma once

#include "share/base/string_list.h"

#include <stdint.h>

enum kind { KIND_READ, KIND_WRITE, KIND_EXEC, KIND_CONNECT, KIND_HTTP, KIND_COUNT };

enum verdict { VERDICT_DENY, VERDICT_ASK, VERDICT_ALLOW };

enum op {
    OP_READ,
    OP_LIST, /* opening a directory */
    OP_CREATE,
    OP_MODIFY,
    OP_DELETE,
    OP_RENAME,
    OP_LINK,
    OP_SYMLINK,
    OP_MKDIR,
    OP_CHMOD,
    OP_CHOWN,
    OP_TIMES,
    OP_XATTR,
    OP_EXEC,
    OP_OUTSIDE, /* of KIND_EXEC: a command to run unsandboxed */
    OP_CONNECT,
    OP_REQUEST, /* of KIND_HTTP */
    OP_BROWSE,  /* of KIND_EXEC: xdg-open URL, for the user's browser */
    OP_COUNT,
};

enum decided_by {
    BY_RULE,
    BY_DEFAULT,
    BY_PERSON,
    BY_TIMEOUT,
    BY_UNATTENDED,
    BY_WITHDRAWN, /* the asker gave up before an answer */
    BY_COUNT
};

enum lifetime { FOR_ONCE, FOR_RUN, FOR_PROJECT, FOR_ALWAYS, FOR_DURATION };

/* The first two stand for the whole run, and differ in which rules with --by apply. */
enum actor_kind {
    ACTOR_EVERYONE, /* may every process do it? A guard counts, and an `allow` does not */
    ACTOR_ANYONE,   /* may some process do it? An `allow` counts, and a guard does not */
    ACTOR_COMMAND,
    ACTOR_AGENT,
};

/* Who makes a request. For a command or the agent, the rest is the exec request that started its
 * program, as far as that is known. No rule with --by matches a command whose argv is empty. */
struct actor {
    enum actor_kind kind;
    struct string_list argv;
    const char *invoked;
    const char *program;
    const char *cwd;
    bool writable;
};

struct request {
    enum kind kind;
    enum op op;

    /* The resolved path; the quoted command line; HOST:PORT, [IPV6]:PORT or a Unix socket's path;
     * or METHOD HOST/PATH. Host names are in lower case. */
    const char *target;

    /* Files. A rename or link is two requests, one for each end. */
    const char *other; /* the other end, or a symlink's text */
    bool arriving;     /* target is the new name */
    bool replaces;     /* and something has that name already */
    bool directory;    /* target is a directory, or a new symlink, which may lead to one */
    bool scratch;      /* target is the run's own: in its temporary or `private` folders */
    bool system;       /* it is scratch because it is in the run's system */
    bool this_run;     /* the agent has written target in this run */
    bool like_mkstemp; /* a new name, made with the flags and mode that mkstemp or mkdtemp use */

    /* Git takes any folder with a HEAD for a repository. For a file in one, this is the path that
     * it would have in a .git folder, and the guards on that path apply too. Else NULL. */
    const char *in_git_folder;

    /* If set, the question covers all of this program's folders in home, including target. */
    const char *folders_of;

    /* What the broker has found in the file, for rules with `mask` or --if-credential. */
    bool no_credential; /* no credential that the run does not know */
    bool maskable;      /* it holds one, and this read can be served with a masked copy */

    /* The digest of a staged write (supervisor/broker/stage/) or of a push. An answer covers only
     * requests with the same digest. */
    const char *digest;

    /* What would change or be lost: lines that each start with a mark, as in review_job.h. */
    const char *preview;

    /* A sentence on what that could lead to, if it says more than risk_of_request can. */
    const char *risk;

    /* Commands. */
    struct string_list argv; /* as the caller gave it, also for a script */
    const char *invoked;     /* the path that the caller gave */
    const char *program;     /* the file that this resolves to */
    const char *cwd;
    bool writable; /* the run could have written the program */
    bool harmless; /* it is git, and would destroy no work from before the run */

    /* Connections. With an address, the request is about a loopback, link-local or private address
     * that target's name resolved to: only a rule or `host` line for that address allows it. */
    const char *address;
    bool tainted;       /* the run has read a secret */
    int64_t tainted_ms; /* the wall time at which it last did; a rule saved since then counts */

    struct actor actor;
};

/* Whether it would start a program outside the sandbox. No rule can allow that. */
static inline bool request_leaves_sandbox(const struct request *request)
{
    return request->op == OP_OUTSIDE || request->op == OP_BROWSE;
}

struct request *request_copy(const struct request *request);
void request_free(struct request *request);

const char *kind_name(enum kind kind);
const char *op_name(enum op op);
const char *verdict_name(enum verdict verdict);
const char *decided_by_name(enum decided_by by);

/* These ignore letter case, take NULL, and return -1 for an unknown name. */
int kind_parse(const char *name);
int verdict_parse(const char *name);

/* once, run, project, always, or a duration. */
bool lifetime_parse(const char *text, enum lifetime *lifetime, int64_t *duration_ms);
