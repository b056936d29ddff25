#include "supervisor/net/inspect/inspect.h"

#include "share/base/hash_table.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "supervisor/helpers/http/http_helper.h"
#include "supervisor/net/inspect/ca_bundles.h"
#include "supervisor/net/inspect/credential_uses.h"
#include "supervisor/net/inspect/request_check.h"
#include "supervisor/process/process_table.h"
#include "supervisor/rules/environment.h"

#include <netinet/tcp.h>
#include <string.h>
#include <sys/wait.h>

enum { ID_SIZE = sizeof(uint64_t) };

struct inspector {
    struct helper *helper;
    const struct notices *notices;
    struct credential_uses credentials;
    struct request_check_deps deps;
    const char *unavailable;   /* why the helper does not run */
    struct json_object *ready; /* its first message */
    bool reported;
    uint64_t last_id;
    struct hash_table checks;
};

static void free_check(void *check)
{
    request_check_free(check);
}

static void on_helper_ended(void *data)
{
    struct inspector *inspector = data;
    inspector->unavailable =
        "this host's requests must be inspected, and the helper for that has ended";
    hash_table_release(&inspector->checks, free_check);
    credential_uses_release(&inspector->credentials);
}

static bool on_message(const struct message *message, void *data)
{
    struct inspector *inspector = data;
    if (!inspector->reported) {
        inspector->reported = true;
        inspector->ready = json_parse_line(message->bytes, message->size);
        return message->type == HTTP_READY;
    }
    struct request_check *check = hash_table_get(&inspector->checks, &message->id, ID_SIZE);
    if (check && message->type == HTTP_CREDENTIAL) {
        const struct http_client *client = request_check_client(check);
        return credential_uses_announce(&inspector->credentials, message, client->host,
                                        client->port, inspector->notices);
    }
    if (!check || message->type != HTTP_CLOSED)
        return check && request_check_receive(check, message);
    request_check_free(hash_table_remove(&inspector->checks, &message->id, ID_SIZE));
    return true;
}

struct inspector *inspector_new(const struct notices *notices)
{
    static const struct helper_handlers handlers = {
        on_message, on_helper_ended,
        "hosts with a `secret` or `http` line are refused for the rest of the run, and "
        "no credential from your files is sent"
    };
    struct inspector *inspector = memory_new(sizeof *inspector);
    inspector->notices = notices;
    inspector->helper = helper_new(&http_helper, NULL, notices, &handlers, inspector);
    inspector->unavailable = "an `http` rule names this host, but the run began without any and so "
                             "cannot inspect requests; start it again";
    return inspector;
}

static int start_helper(struct inspector *inspector, struct http_setup *setup, struct plan *plan,
                        struct error *error)
{
    const struct settings *settings = policy_settings(setup->policy);
    int result = helper_start_now(inspector->helper, setup, error);
    if (result < 0)
        return result;
    while (!inspector->reported && helper_wait(inspector->helper, -1))
        continue;

    AUTO_JSON struct json_object *ready = TAKE(inspector->ready);
    AUTO_STRINGS struct string_list placeholders = { 0 };
    AUTO_FREE char *authority = json_get_text(ready, "authority");
    AUTO_FREE char *trusted = json_get_text(ready, "trusted");
    json_get_strings(ready, "placeholders", &placeholders);
    string_list_add_all(&inspector->credentials.files, setup->credential_files);
    if (!authority || !trusted || placeholders.count != settings->secret_count ||
        !credential_uses_read(&inspector->credentials, ready))
        return error_message(error, EIO, "the HTTP helper ended before it was ready");

    for (size_t i = 0; i < placeholders.count; i++)
        environment_set(&plan->environment, settings->secrets[i].name, placeholders.items[i]);
    ca_bundles_plan(plan, authority, trusted, policy_inspects_any(setup->policy));
    return 0;
}

int inspector_plan(struct inspector *inspector, struct http_setup setup, struct plan *plan,
                   struct error *error)
{
    if (policy_inspects_any(setup.policy))
        return start_helper(inspector, &setup, plan, error);
    if (setup.credential_files->count && start_helper(inspector, &setup, plan, error) < 0) {
        AUTO_FREE char *text =
            string_format("no credential from your files can be sent: %s", error->message);
        notices_announce(inspector->notices, "credential", text);
        inspector_stop(inspector);
    }
    return 0;
}

bool inspector_has_credential(const struct inspector *inspector, struct process *process,
                              const char *host, uint16_t port)
{
    return credential_uses_cover(&inspector->credentials, host, port) &&
           credential_uses_by_process(process->pid);
}

char *inspector_warning(const struct inspector *inspector, const struct request *request,
                        const char *warning)
{
    return credential_uses_warning(&inspector->credentials, request, warning);
}

void inspector_start(struct inspector *inspector, struct request_check_deps deps)
{
    inspector->deps = deps;
}

void inspector_stop(struct inspector *inspector)
{
    helper_stop(inspector->helper, 0);
    on_helper_ended(inspector);
}

void inspector_take(struct inspector *inspector, struct process *process,
                    const struct http_client *about, int client, int server)
{
    struct helper *helper = inspector->helper;
    uint64_t id = ++inspector->last_id;
    struct request_check *check = request_check_new(&inspector->deps, helper, id, process, about);
    if (!helper_is_running(helper)) {
        request_check_refuse_connection(check, inspector->unavailable);
        request_check_free(check);
        close(client);
        close(server);
        return;
    }
    hash_table_put(&inspector->checks, &id, ID_SIZE, check);
    fcntl(client, F_SETFL, O_NONBLOCK);
    fcntl(server, F_SETFL, O_NONBLOCK);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    helper_send(helper, (struct message){ HTTP_CLIENT, id, about, sizeof *about, { client }, 1 });
    helper_send(helper, (struct message){ HTTP_SERVER, id, .fds = { server }, 1 });
}
