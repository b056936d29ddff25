#include "supervisor/net/inspect/credential_uses.h"

#include "policies/content/plain_values.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/http/host_credentials.h"

#include <limits.h>

#define CLIENTS                                                                                    \
    "git-remote-http* git-lfs gh curl wget* node nodejs pnpm* bun bun.exe deno python* pypy* uv "  \
    "go"

struct credential_use {
    struct credential_host host;
    const char *file;
    bool announced[2]; /* as sent, and as withheld */
};

bool credential_uses_read(struct credential_uses *uses, struct json_object *ready)
{
    struct json_object *list = json_get(ready, "credentials", json_type_array);
    size_t count = list ? json_object_array_length(list) : 0;
    if (count > MAX_HOST_CREDENTIALS)
        return false;
    uses->items = memory_resize(NULL, count, sizeof *uses->items);
    while (uses->count < count) {
        struct json_object *item = json_object_array_get_idx(list, uses->count);
        uint64_t file = (uint64_t)json_get_int(item, "file");
        AUTO_FREE char *name = json_get_text(item, "host");
        if (!name || file >= uses->files.count)
            return false;
        uses->items[uses->count++] = (struct credential_use){
            { (enum credential_form)json_get_int(item, "form"), TAKE(name),
              .port = (uint16_t)json_get_int(item, "port") },
            .file = uses->files.items[file],
        };
    }
    return true;
}

void credential_uses_release(struct credential_uses *uses)
{
    for (size_t i = 0; i < uses->count; i++)
        free(uses->items[i].host.name);
    free(uses->items);
    string_list_release(&uses->files);
    *uses = (struct credential_uses){ 0 };
}

bool credential_uses_cover(const struct credential_uses *uses, const char *host, uint16_t port)
{
    for (size_t i = 0; i < uses->count; i++)
        if (credential_host_covers(&uses->items[i].host, host, port))
            return true;
    return false;
}

static char *warn_of_use(const struct credential_uses *uses, const char *target)
{
    const char *colon = strrchr(target, ':');
    if (!colon || !uses->count)
        return NULL;
    size_t brackets = *target == '[';
    AUTO_FREE char *host = memory_copy(target + brackets, (size_t)(colon - target) - 2 * brackets);
    uint16_t port = (uint16_t)strtoul(colon + 1, NULL, 10);
    AUTO_STRINGS struct string_list files = { 0 };
    AUTO_BUFFER struct buffer list = { 0 };
    for (size_t i = 0; i < uses->count; i++) {
        const struct credential_use *use = &uses->items[i];
        bool covers = strchr(host, '*') ? policy_host_matches(host, use->host.name)
                                        : credential_host_covers(&use->host, host, port);
        if (!covers || string_list_contains(&files, use->file))
            continue;
        buffer_add_format(&list, "%s%s", files.count ? ", " : "", use->file);
        string_list_add(&files, use->file);
    }
    return files.count ? string_format("allowing it lets the run act as you there, with your "
                                       "credential in %s; it never sees the value",
                                       list.data)
                       : NULL;
}

char *credential_uses_warning(const struct credential_uses *uses, const struct request *request,
                              const char *other)
{
    AUTO_FREE char *own = request->kind == KIND_CONNECT ? warn_of_use(uses, request->target) : NULL;
    return own && other ? string_format("%s; %s", own, other) : string_copy(own ?: other);
}

bool credential_uses_announce(struct credential_uses *uses, const struct message *message,
                              const char *host, uint16_t port, const struct notices *notices)
{
    struct http_credential_report report;
    if (!message_copy(message, &report, sizeof report) || report.index >= uses->count)
        return false;
    struct credential_use *use = &uses->items[report.index];
    bool withheld = report.withheld != 0;
    if (use->announced[withheld])
        return true;
    use->announced[withheld] = true;
    AUTO_FREE char *target = host_and_port(host, port);
    AUTO_FREE char *text =
        withheld ? string_format("requests to %s go without your credential in %s, since no rule "
                                 "of yours names that host; to use it, add `allow connect %s`",
                                 target, use->file, target)
                 : string_format("the run uses your credential in %s for %s", use->file, target);
    notices_announce(notices, "credential", text);
    return true;
}

bool credential_uses_by_process(pid_t pid)
{
    AUTO_FREE char *link = string_format("/proc/%d/exe", pid);
    char program[PATH_MAX] = "";
    return readlink(link, program, sizeof program - 1) > 0 &&
           value_is_one_of(path_name(program), CLIENTS);
}
