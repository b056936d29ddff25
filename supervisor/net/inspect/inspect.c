#include "supervisor/net/inspect/inspect.h"

#include "share/base/hash_table.h"
#include "share/base/memory.h"
#include "supervisor/net/inspect/ca_bundles.h"
#include "supervisor/net/inspect/http_helper.h"
#include "supervisor/net/inspect/request_check.h"
#include "supervisor/rules/environment.h"

#include <netinet/tcp.h>
#include <sys/wait.h>

enum { ID_SIZE = sizeof(uint64_t) };

struct http {
    struct parts *parts;
    pid_t helper; /* 0 where none runs */
    int channel_fd;
    struct channel *channel;
    const char *unavailable; /* why there is no channel */
    uint64_t last_id;
    struct hash_table judges;
};

int http_plan(struct parts *parts, const struct policy *policy, struct plan *plan,
              struct error *error)
{
    struct http *http = parts->http = memory_new(sizeof *http);
    http->parts = parts;
    http->unavailable = "an `http` rule names this host, but the run began without any and so "
                        "cannot inspect requests; start it again";
    if (!policy_inspects_any(policy))
        return 0;

    const struct settings *settings = policy_settings(policy);
    AUTO(helper_start_release) struct helper_start start = { 0 };
    int result = helper_start(settings, &start, error);
    if (result < 0)
        return result;
    http->helper = start.pid;
    http->channel_fd = start.channel;
    for (size_t i = 0; i < start.placeholders.count; i++)
        environment_set(&plan->environment, settings->secrets[i].name, start.placeholders.items[i]);
    bundles_plan(plan, start.authority, start.trusted);
    return 0;
}

static void free_judge(void *judge)
{
    judge_free(judge);
}

static void end_helper(struct http *http)
{
    http->unavailable = "this host's requests must be inspected, and the helper for that has ended";
    hash_table_release(&http->judges, free_judge);
    if (http->channel)
        channel_close(TAKE(http->channel));
    if (!http->helper)
        return;
    kill(http->helper, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(http->helper, NULL, 0));
    http->helper = 0;
}

static void hear_helper(const struct packet *packet, void *data)
{
    struct http *http = data;
    struct judge *judge =
        packet ? hash_table_get(&http->judges, &packet->connection, ID_SIZE) : NULL;
    if (judge && packet->type == PACKET_CLOSED) {
        judge_free(hash_table_remove(&http->judges, &packet->connection, ID_SIZE));
    } else if (!judge || !judge_hear(judge, packet)) {
        end_helper(http);
        run_announce(http->parts, "http",
                     "the HTTP helper has failed; hosts with a `secret` or `http` line are refused "
                     "for the rest of the run");
    }
}

int http_start(struct parts *parts, struct error *error)
{
    struct http *http = parts->http;
    if (!http->helper)
        return 0;
    int result = channel_open(parts->loop, http->channel_fd, hear_helper, http, &http->channel);
    return result < 0 ? error_errno(error, result, "cannot listen to the HTTP helper") : 0;
}

void http_stop(struct http *http)
{
    if (http->channel)
        channel_drain(http->channel);
    end_helper(http);
}

void http_inspect(struct http *http, struct process *process, const char *host, uint16_t port,
                  bool local, int client, int server)
{
    uint64_t id = ++http->last_id;
    struct judge *judge = judge_new(http->parts, http->channel, id, process, host, port, local);
    if (!http->channel) {
        judge_refuse_connection(judge, http->unavailable);
        judge_free(judge);
        close(client);
        close(server);
        return;
    }
    hash_table_put(&http->judges, &id, ID_SIZE, judge);
    fcntl(client, F_SETFL, O_NONBLOCK);
    fcntl(server, F_SETFL, O_NONBLOCK);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    channel_send(http->channel, id, local ? PACKET_LOCAL_CLIENT : PACKET_CLIENT, host, client);
    channel_send(http->channel, id, PACKET_SERVER, NULL, server);
}
