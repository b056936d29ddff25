#include "supervisor/net/net.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/net/connect/connection.h"
#include "supervisor/net/dns/dns_message.h"

#include <sys/resource.h>

enum {
    MAX_SWITCH_FILE = 64 * 1024,
    MAX_CONNECTIONS = 20000,
    DESCRIPTORS_A_CONNECTION = 3,
};

/* Other sources of host names ask daemons or the network, past the stub. */
static void add_name_service_switch(struct plan *plan)
{
    AUTO_BUFFER struct buffer original = { 0 };
    AUTO_BUFFER struct buffer changed = { 0 };
    io_read_file(AT_FDCWD, "/etc/nsswitch.conf", MAX_SWITCH_FILE, &original);
    for (char *rest = original.data, *line; (line = strsep(&rest, "\n"));)
        if (*line && strncasecmp(line + strspn(line, " \t"), "hosts", strlen("hosts")) != 0)
            buffer_add_format(&changed, "%s\n", line);
    buffer_add_text(&changed, "hosts: files dns\n");
    plan_add_stand_in(plan, "/etc/nsswitch.conf", changed.data);
}

static void add_hosts(const struct settings *settings, struct plan *plan)
{
    AUTO_BUFFER struct buffer hosts = { 0 };
    buffer_add_text(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n");
    char machine[MAX_NAME + 1] = "";
    struct host_name name;
    struct address fixed;
    if (gethostname(machine, MAX_NAME) == 0 && name_clean(machine, &name) &&
        !dns_fixed_address(settings, name.text, &fixed))
        buffer_add_format(&hosts, "127.0.0.1 %s\n", machine);
    plan_add_stand_in(plan, "/etc/hosts", hosts.data);
}

void net_plan(const struct settings *settings, struct plan *plan)
{
    /* The empty search list keeps a resolver from adding the machine's domain to short names; the
     * host's own list applies when the supervisor resolves them. */
    struct address stub = stub_address();
    AUTO_FREE char *resolver =
        string_format("nameserver %s\nsearch .\n%s", address_text(&stub).text,
                      plan->isolation == ISOLATION_FLAT ? "options use-vc\n" : "");
    plan_add_stand_in(plan, "/etc/resolv.conf", resolver);
    add_hosts(settings, plan);
    add_name_service_switch(plan);
}

static void bandwidth_reached(void *data)
{
    struct parts *parts = data;
    AUTO_FREE char *text =
        string_format("the run has reached its bandwidth limit of %s a second, and is slowed down",
                      size_label(parts->settings->limits[LIMIT_BANDWIDTH]).text);
    run_announce(parts, "limit", text);
}

static unsigned most_connections(void)
{
    struct rlimit descriptors = { 0 };
    getrlimit(RLIMIT_NOFILE, &descriptors);
    rlim_t most = descriptors.rlim_cur / DESCRIPTORS_A_CONNECTION;
    return most < MAX_CONNECTIONS ? most : MAX_CONNECTIONS;
}

int net_start(struct parts *parts, struct error *error)
{
    const struct settings *settings = parts->settings;
    struct net *net = parts->net = memory_new(sizeof(*net));
    net->parts = parts;
    net->names = names_new();
    net->stub = stub_new(parts, net->names);
    net->peers = peers_new();
    net->lookups = lookups_new(parts->post);
    net->relays =
        relays_new(parts->loop, throttle_new(parts->loop, settings->limits[LIMIT_BANDWIDTH],
                                             bandwidth_reached, parts));
    net->publisher = publisher_new(net);
    net->most_connections = most_connections();
    proxies_read(&net->proxies, getenv);

    int result = loopback_start(parts->sandbox, &net->loopback, error);
    if (result == 0 && !loopback_is_shared(net->loopback))
        result = stub_listen(net->stub, error);
    for (size_t i = 0; result == 0 && i < settings->published_count; i++)
        result = publisher_add(net->publisher, &settings->published[i], error);
    return result;
}

void net_rejudge(struct net *net)
{
    connections_rejudge(net);
}

int net_redial(struct net *net, struct process *process, const char *host, uint16_t port,
               bool only_local)
{
    struct address asked = address_loopback(AF_INET, port);
    if (!text_equal(host, "localhost") && !address_parse(host, &asked))
        asked = names_assign(net->names, host, AF_INET);
    else if (text_equal(host, "localhost") && loopback_owner(net->loopback, &asked) != OWNER_HOST)
        asked = address_loopback(AF_INET6, port);
    asked.port = port;
    return connection_reopen(net, process, host, &asked, only_local);
}

void net_stop(struct net *net, void (*stopped)(void *data), void *data)
{
    net->stopping = true;
    publisher_stop(net->publisher);
    connections_cancel_pending(net);
    relays_finish(net->relays, stopped, data);
}

struct net_traffic net_traffic(const struct net *net)
{
    return relays_traffic(net->relays);
}

int net_publish(struct net *net, const struct publish_setting *port, struct error *error)
{
    return publisher_add(net->publisher, port, error);
}

const struct publish_setting *net_published(const struct net *net, size_t *count)
{
    return publisher_ports(net->publisher, count);
}
