#include "supervisor/net/net.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/net/connect/connection.h"

#include <sys/resource.h>

enum {
    MAX_SWITCH_FILE = 64 * 1024,
    MAX_CONNECTIONS = 20000,
    DESCRIPTORS_PER_CONNECTION = 3,
};

/* Other sources of host names ask daemons or the network, bypassing the run's resolver. */
static void add_name_service_switch(struct plan *plan)
{
    AUTO_BUFFER struct buffer original = { 0 };
    AUTO_BUFFER struct buffer changed = { 0 };
    io_read_file(AT_FDCWD, "/etc/nsswitch.conf", MAX_SWITCH_FILE, &original);
    for (char *rest = original.data, *line; (line = strsep(&rest, "\n"));)
        if (*line && strncasecmp(line + strspn(line, " \t"), "hosts", strlen("hosts")) != 0)
            buffer_add_format(&changed, "%s\n", line);
    buffer_add_text(&changed, "hosts: files dns\n");
    plan_add_replacement(plan, "/etc/nsswitch.conf", changed.data);
}

static void add_hosts(const struct settings *settings, struct plan *plan)
{
    AUTO_BUFFER struct buffer hosts = { 0 };
    buffer_add_text(&hosts, "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n");
    char machine[MAX_HOST_NAME + 1] = "";
    struct host_name name;
    struct ip_address fixed;
    if (gethostname(machine, MAX_HOST_NAME) == 0 && host_name_clean(machine, &name) &&
        !dns_fixed_address(settings, name.text, &fixed))
        buffer_add_format(&hosts, "127.0.0.1 %s\n", machine);
    plan_add_replacement(plan, "/etc/hosts", hosts.data);
}

void net_plan(const struct settings *settings, struct plan *plan)
{
    /* The empty search list keeps a resolver from adding the machine's domain to short names; the
     * host's own list applies when the supervisor resolves them. */
    struct ip_address dns_server = dns_server_address();
    AUTO_FREE char *resolver =
        string_format("nameserver %s\nsearch .\n%s", ip_address_text(&dns_server).text,
                      plan->isolation == ISOLATION_FLAT ? "options use-vc\n" : "");
    plan_add_replacement(plan, "/etc/resolv.conf", resolver);
    add_hosts(settings, plan);
    add_name_service_switch(plan);
}

static unsigned max_connections(void)
{
    struct rlimit descriptors = { 0 };
    getrlimit(RLIMIT_NOFILE, &descriptors);
    rlim_t max = descriptors.rlim_cur / DESCRIPTORS_PER_CONNECTION;
    return max < MAX_CONNECTIONS ? max : MAX_CONNECTIONS;
}

static int redial(struct process *process, const char *host, uint16_t port, bool only_local,
                  void *data)
{
    struct net *net = data;
    struct ip_address asked = ip_address_loopback(AF_INET, port);
    if (!text_equal(host, "localhost") && !ip_address_parse(host, &asked))
        asked = synthetic_ip_assign(net->names, host, AF_INET);
    else if (text_equal(host, "localhost") && loopback_owner(net->loopback, &asked) != OWNER_HOST)
        asked = ip_address_loopback(AF_INET6, port);
    asked.port = port;
    return connection_reopen(net, process, host, &asked, only_local);
}

int *net_bind_low_ports(const struct settings *settings)
{
    int *sockets = memory_resize(NULL, settings->published_count + 1, sizeof *sockets);
    for (size_t i = 0; i < settings->published_count; i++) {
        uint16_t port = settings->published[i].host_port;
        sockets[i] = port && port < IPPORT_RESERVED ? publisher_bind(port) : -1;
    }
    return sockets;
}

int net_start(const struct net_deps *deps, struct net **started, struct error *error)
{
    const struct settings *settings = deps->settings;
    struct net *net = *started = memory_new(sizeof(*net));
    net->deps = *deps;
    net->names = synthetic_ips_new();
    net->dns_server =
        dns_server_new(deps->launcher, deps->notices, deps->decider, deps->queue, net->names);
    net->peers = peer_names_new();
    net->resolver = host_resolver_new(deps->loop);
    net->relays = relay_link_new(deps->launcher, deps->notices, settings->limits[LIMIT_BANDWIDTH]);
    net->publisher = publisher_new(net);
    net->servers = server_watch_new(net);
    net->max_connections = max_connections();
    proxies_read(&net->proxies, getenv);
    net->git_proxies = git_proxies_read(deps->git);
    inspector_start(deps->inspector,
                    (struct request_check_deps){ deps->decider, deps->queue, redial, net });

    int result = loopback_start(deps->sandbox, &net->loopback, error);
    if (result == 0 && !loopback_is_shared(net->loopback))
        result = dns_server_listen(net->dns_server, deps->sandbox, error);
    for (size_t i = 0; result == 0 && i < settings->published_count; i++)
        result =
            publisher_add(net->publisher, &settings->published[i], deps->bound_ports[i], error);
    return result;
}

void net_decide_again(struct net *net)
{
    connections_decide_again(net);
}

void net_stop(struct net *net, void (*stopped)(void *data), void *data)
{
    net->stopping = true;
    server_watch_stop(net->servers);
    publisher_stop(net->publisher);
    connections_cancel_pending(net);
    dns_server_stop(net->dns_server);
    relay_link_finish(net->relays, stopped, data);
}

struct net_traffic net_traffic(const struct net *net)
{
    return relay_link_traffic(net->relays);
}

int net_publish(struct net *net, const struct publish_setting *port, int bound, struct error *error)
{
    return publisher_add(net->publisher, port, bound, error);
}

const struct publish_setting *net_published(const struct net *net, size_t *count)
{
    return publisher_ports(net->publisher, count);
}
