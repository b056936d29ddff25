#include "supervisor/net/loopback/sock_diag.h"

#include "share/base/memory.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <string.h>

enum { LOOPBACK_INDEX = 1 };

struct sock_diag {
    struct sandbox *sandbox;
    pthread_mutex_t lock;
    int netlink; /* made on first use */
};

struct diag_query {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

struct diag_reply {
    struct nlmsghdr header;
    union {
        struct inet_diag_msg found;
        struct nlmsgerr failure;
    };
};

struct sock_diag *sock_diag_new(struct sandbox *sandbox)
{
    struct sock_diag *diag = memory_new(sizeof(*diag));
    diag->sandbox = sandbox;
    diag->netlink = -1;
    pthread_mutex_init(&diag->lock, NULL);
    return diag;
}

static int open_netlink(struct sandbox *sandbox)
{
    if (sandbox)
        return sandbox_socket(sandbox, AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    return fd < 0 ? -errno : fd;
}

/* The kernel has replied by the time that send returns. */
static int ask(struct sock_diag *diag, const struct diag_query *query, struct diag_reply *reply)
{
    if (diag->netlink < 0)
        diag->netlink = open_netlink(diag->sandbox);
    if (diag->netlink < 0)
        return diag->netlink;
    if (send(diag->netlink, query, sizeof(*query), 0) < 0 ||
        recv(diag->netlink, reply, sizeof(*reply), MSG_DONTWAIT) < 0)
        return -errno;
    return reply->header.nlmsg_type == NLMSG_ERROR ? reply->failure.error : 0;
}

static void put_ip(__be32 words[4], const struct ip_address *address)
{
    if (ip_address_family(address) == AF_INET)
        words[0] = address->ip.s6_addr32[3];
    else
        memcpy(words, &address->ip, sizeof(address->ip));
}

int sock_diag_find(struct sock_diag *diag, const struct ip_address *local,
                   const struct ip_address *remote, struct sock_diag_entry *entry)
{
    struct diag_query query = {
        .header = { sizeof(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
        .body = { .sdiag_family = ip_address_family(local),
                  .sdiag_protocol = IPPROTO_TCP,
                  .id = { .idiag_sport = htons(local->port),
                          .idiag_dport = remote ? htons(remote->port) : 0,
                          .idiag_if = LOOPBACK_INDEX,
                          .idiag_cookie = { INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE } } },
    };
    put_ip(query.body.id.idiag_src, local);
    put_ip(query.body.id.idiag_dst, remote ? remote : local);

    struct diag_reply reply = { 0 };
    pthread_mutex_lock(&diag->lock);
    int result = ask(diag, &query, &reply);
    pthread_mutex_unlock(&diag->lock);
    const __u32 *cookie = reply.found.id.idiag_cookie;
    *entry =
        (struct sock_diag_entry){ (uint64_t)cookie[1] << 32 | cookie[0], reply.found.idiag_state };
    return result;
}
