#include "policies/request.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <strings.h>

static const char *const kinds[KIND_COUNT] = { "read", "write", "exec", "connect", "http" };
static const char *const verdicts[] = { "deny", "ask", "allow" };
static const char *const deciders[BY_COUNT] = { "rule",    "default",    "person",
                                                "timeout", "unattended", "withdrawn" };
static const char *const lifetimes[] = { "once", "run", "project", "always" };
static const char *const ops[OP_COUNT] = {
    [OP_READ] = "read",       [OP_LIST] = "list",       [OP_CREATE] = "create",
    [OP_MODIFY] = "modify",   [OP_DELETE] = "delete",   [OP_RENAME] = "rename",
    [OP_LINK] = "link",       [OP_SYMLINK] = "symlink", [OP_MKDIR] = "mkdir",
    [OP_CHMOD] = "chmod",     [OP_CHOWN] = "chown",     [OP_TIMES] = "times",
    [OP_XATTR] = "xattr",     [OP_EXEC] = "exec",       [OP_OUTSIDE] = "outside",
    [OP_CONNECT] = "connect", [OP_REQUEST] = "request", [OP_BROWSE] = "browse",
};

struct request *request_copy(const struct request *request)
{
    struct request *copy = memory_copy(request, sizeof *request);
    copy->target = string_copy(request->target);
    copy->other = string_copy(request->other);
    copy->in_git_folder = string_copy(request->in_git_folder);
    copy->folders_of = string_copy(request->folders_of);
    copy->digest = string_copy(request->digest);
    copy->preview = string_copy(request->preview);
    copy->risk = string_copy(request->risk);
    copy->invoked = string_copy(request->invoked);
    copy->program = string_copy(request->program);
    copy->cwd = string_copy(request->cwd);
    copy->address = string_copy(request->address);
    copy->argv = (struct string_list){ 0 };
    string_list_add_all(&copy->argv, &request->argv);
    copy->actor.invoked = string_copy(request->actor.invoked);
    copy->actor.program = string_copy(request->actor.program);
    copy->actor.cwd = string_copy(request->actor.cwd);
    copy->actor.argv = (struct string_list){ 0 };
    string_list_add_all(&copy->actor.argv, &request->actor.argv);
    return copy;
}

void request_free(struct request *request)
{
    if (!request)
        return;
    free((char *)request->target);
    free((char *)request->other);
    free((char *)request->in_git_folder);
    free((char *)request->folders_of);
    free((char *)request->digest);
    free((char *)request->preview);
    free((char *)request->risk);
    free((char *)request->invoked);
    free((char *)request->program);
    free((char *)request->cwd);
    free((char *)request->address);
    string_list_release(&request->argv);
    free((char *)request->actor.invoked);
    free((char *)request->actor.program);
    free((char *)request->actor.cwd);
    string_list_release(&request->actor.argv);
    free(request);
}

const char *kind_name(enum kind kind)
{
    return kinds[kind];
}

const char *op_name(enum op op)
{
    return ops[op];
}

const char *verdict_name(enum verdict verdict)
{
    return verdicts[verdict];
}

const char *decided_by_name(enum decided_by by)
{
    return deciders[by];
}

static int find(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++)
        if (strcasecmp(names[i], name) == 0)
            return (int)i;
    return -1;
}

int kind_parse(const char *name)
{
    return find(kinds, COUNT_OF(kinds), name);
}

int verdict_parse(const char *name)
{
    return find(verdicts, COUNT_OF(verdicts), name);
}

bool lifetime_parse(const char *text, enum lifetime *lifetime, int64_t *duration_ms)
{
    int named = find(lifetimes, COUNT_OF(lifetimes), text);
    *lifetime = named < 0 ? FOR_DURATION : (enum lifetime)named;
    *duration_ms = 0;
    return named >= 0 || (duration_parse(text, duration_ms) && *duration_ms > 0);
}
