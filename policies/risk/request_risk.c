/* request_risk.c - the risk of a request whose content is not known. */
#include "policies/risk/risk.h"

#include "policies/content/plain_values.h"
#include "policies/match/policy_internal.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

static const char *risk_of_read(const struct request *request, const struct decision *decision)
{
    if (request->maskable)
        return "The run would see these credentials, and could send them to any host that it may "
               "reach.";
    if (decision->secret)
        return "This is guarded as a secret, and the run could send it to any host that it may "
               "reach.";
    return request->directory
               ? "The run could read all in this folder, and send it to any host that it may reach."
               : "The run could read this file, and send it to any host that it may reach.";
}

static const char *describe_write(const struct request *request)
{
    switch (request->op) {
    case OP_CREATE:
        return "makes a new file";
    case OP_MKDIR:
        return "makes a new folder";
    case OP_SYMLINK:
        return "makes a symlink";
    case OP_LINK:
        return request->arriving ? "makes a hard link" : "gives a second name to a file";
    case OP_DELETE:
        return request->directory ? "deletes a folder's contents" : "deletes a file";
    case OP_RENAME:
        return !request->arriving  ? "moves away something that is"
               : request->replaces ? "replaces something that is"
                                   : "moves something to a place";
    case OP_CHMOD:
    case OP_CHOWN:
        return "changes who may use a file";
    case OP_TIMES:
    case OP_XATTR:
        return "changes the attributes of a file";
    default:
        return request->directory ? "can make and change any file in a folder"
                                  : "can overwrite an existing file";
    }
}

static char *risk_of_write(const struct request *request, const struct decision *decision,
                           const char *workspace)
{
    bool removes = request->op == OP_DELETE || (request->op == OP_RENAME && !request->arriving);
    bool is_guarded = decision->sensitive && !removes;
    const struct obeyed_file *file =
        is_guarded ? obeyed_file_find(request->in_git_folder ?: request->target) : NULL;
    if (file)
        return string_format("%s will %s.", file->program, file->effect);
    if (request->folders_of)
        return string_format("It lets the run read and change the folders of %s in your home.",
                             request->folders_of);
    if (is_guarded && decision->guards_reading)
        return string_copy("It changes a file of secrets, which your programs trust.");
    if (is_guarded && decision->by_content)
        return string_copy("Your own set-up runs or obeys this file, outside the sandbox.");
    return string_format("It %s %s.", describe_write(request),
                         decision->sensitive                       ? "in a guarded place"
                         : path_within(request->target, workspace) ? "in the project"
                                                                   : "outside the project");
}

static bool has_word(const struct string_list *argv, const char *choices)
{
    for (size_t i = 1; i < argv->count; i++)
        if (value_is_one_of(argv->items[i], choices))
            return true;
    return false;
}

static bool withdraws(const struct string_list *argv)
{
    return has_word(argv, "unpublish yank");
}

bool risk_command_publishes(const struct string_list *argv)
{
    return withdraws(argv) ||
           has_word(argv, "publish* +publish* hex.publish upload* deploy site-deploy push --push "
                          "release jib jib:build artifactoryPublish");
}

static const char *risk_of_command(const struct request *request)
{
    if (withdraws(&request->argv))
        return "It may withdraw a published release, and break whatever depends on it.";
    if (risk_command_publishes(&request->argv))
        return "It may publish under your name, and others can have a copy at once.";
    return request->writable
               ? "The run could have written this program; it runs in the sandbox, under the rules."
               : "It runs in the sandbox, and can do all that the run's rules allow.";
}

static const char *risk_of_network(const struct request *request)
{
    if (request->kind == KIND_HTTP)
        return text_starts(request->target, "GET ") || text_starts(request->target, "HEAD ")
                   ? "It fetches from this address, which can itself carry data out."
                   : "It can send data to this host and change things there, with any credential "
                     "that it has for it.";
    if (target_is_socket(request->target))
        return policy_warning(request)
                   ?: "The program behind this socket is outside the sandbox, and may act for the "
                      "run.";
    return "The run could send this host anything that it can read.";
}

char *risk_of_request(const struct request *request, const struct decision *decision,
                      const char *workspace)
{
    switch (request->kind) {
    case KIND_READ:
        return string_copy(risk_of_read(request, decision));
    case KIND_WRITE:
        return risk_of_write(request, decision, workspace);
    case KIND_EXEC:
        return string_copy(policy_warning(request) ?: risk_of_command(request));
    default:
        return string_copy(risk_of_network(request));
    }
}
