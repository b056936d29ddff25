#include "supervisor/net/loopback/interface.h"

#include "supervisor/core/sockets.h"
#include "supervisor/net/dns/synthetic_ip.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>

enum { LOOPBACK_INDEX = 1, HOST_PREFIX_V6 = 128 };

/* The message begins with its header, whose length is set. */
static int command(int netlink, void *message, int type, int flags)
{
    struct nlmsghdr *header = message;
    header->nlmsg_type = type;
    header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
    } reply;
    if (send(netlink, message, header->nlmsg_len, 0) < 0 ||
        recv(netlink, &reply, sizeof(reply), 0) < 0)
        return -errno;
    return reply.body.error;
}

static int set_up(int netlink)
{
    struct {
        struct nlmsghdr header;
        struct ifinfomsg body;
    } message = {
        .header.nlmsg_len = sizeof(message),
        .body = { .ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP },
    };
    return command(netlink, &message, RTM_NEWLINK, 0);
}

static int add_own_address(int netlink, int family, int prefix_bits)
{
    struct ip_address address = synthetic_ip_of_run(family);
    size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    struct {
        struct nlmsghdr header;
        struct ifaddrmsg body;
        struct rtattr attribute;
        struct in6_addr ip;
    } message = {
        .header.nlmsg_len = sizeof(message) - sizeof(message.ip) + size,
        .body = { family, prefix_bits, IFA_F_NODAD, RT_SCOPE_UNIVERSE, LOOPBACK_INDEX },
        .attribute = { RTA_LENGTH(size), IFA_LOCAL },
    };
    memcpy(&message.ip, address.ip.s6_addr + sizeof(address.ip) - size, size);
    return command(netlink, &message, RTM_NEWADDR, NLM_F_CREATE);
}

/* With AI_ADDRCONFIG, glibc looks up a family only if the machine has an address in it besides
 * the loopback one. The IPv4 prefix also routes the synthetic addresses, so glibc sorts those
 * first, and a datagram sent to one is refused at once. */
int interface_bring_up(struct sandbox *sandbox, uint64_t *network, struct error *error)
{
    AUTO_FD int netlink = sandbox_socket(sandbox, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    int result = netlink < 0 ? netlink : set_up(netlink);
    if (result == 0)
        result = add_own_address(netlink, AF_INET, SYNTHETIC_PREFIX_BITS);
    if (result < 0)
        return error_errno(error, result, "cannot set up the run's loopback");
    /* This fails where the machine has IPv6 switched off, and the run then has none either. */
    add_own_address(netlink, AF_INET6, HOST_PREFIX_V6);
    *network = socket_cookie(netlink, SO_NETNS_COOKIE);
    return 0;
}
