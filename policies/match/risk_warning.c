/* risk_warning.c - what a person should know before allowing a request. */
#include "policies/match/policy_internal.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <fnmatch.h>

#define CONTAINERS "Whoever can use this socket can start a container that owns this machine."
#define COMMANDS "Whoever can use this socket can run commands outside the sandbox."
#define KEYS "Whoever can use this socket can sign and log in with your keys."

static const struct {
    const char *pattern;
    const char *warning;
} sockets[] = {
    { "*docker*.sock", CONTAINERS },
    { "*podman*", CONTAINERS },
    { "*containerd*", CONTAINERS },
    { "*/crio*", CONTAINERS },
    { "*/lxd/*", CONTAINERS },
    { "*/incus/*", CONTAINERS },
    { "*/libvirt/*", CONTAINERS },
    { "*dbus*", COMMANDS },
    { "*/bus", COMMANDS },
    { "*/systemd/private", COMMANDS },
    { "*tmux*", COMMANDS },
    { "*/screen/*", COMMANDS },
    { "*.X11-unix*", COMMANDS },
    { "*/wayland-*", COMMANDS },
    { "*vscode-ipc*", COMMANDS },
    { "*/nvim*", COMMANDS },
    { "*/emacs*", COMMANDS },
    { "*snapd*", COMMANDS },
    { "*ssh*", KEYS },
    { "*gpg-agent*", KEYS },
    { "*/keyring/*", KEYS },
};

/* Domains under which anyone can have an account or a name. */
static const char *const open_domains[] = {
    "github.com",     "githubusercontent.com",
    "gitlab.com",     "bitbucket.org",
    "codeberg.org",   "pastebin.com",
    "transfer.sh",    "webhook.site",
    "amazonaws.com",  "googleapis.com",
    "google.com",     "windows.net",
    "workers.dev",    "pages.dev",
    "vercel.app",     "netlify.app",
    "herokuapp.com",  "ngrok.io",
    "ngrok-free.app", "trycloudflare.com",
    "discord.com",    "slack.com",
    "telegram.org",   "dropbox.com",
    "dropboxapi.com", "sentry.io",
};

static bool is_within(const char *host, const char *domain)
{
    return text_ends(host, domain) &&
           (strlen(host) == strlen(domain) || host[strlen(host) - strlen(domain) - 1] == '.');
}

static const char *warn_of_host(const struct request *request)
{
    static const struct ip_network link_local = { { [10] = 0xff, 0xff, 169, 254 }, 96 + 16 };
    struct glob name;
    uint16_t port;
    struct ip_network address;
    ip_endpoint_split(glob_of(request->target), &name, &port);
    if (ip_network_parse(request->address ? glob_of(request->address) : name, &address) &&
        ip_network_within(&address, &link_local))
        return "Cloud machines hand out their credentials at link-local addresses.";
    if (request->address)
        return "This name leads to an address on this machine or its private network.";
    AUTO_FREE char *host = glob_text(name);
    for (size_t i = 0; i < COUNT_OF(open_domains); i++)
        if (is_within(host, open_domains[i]))
            return "Anyone can receive data at this host, so the run could send out what it reads.";
    return NULL;
}

const char *policy_warning(const struct request *request)
{
    if (request->op == OP_BROWSE)
        return "The page opens in your browser, with your logins, and its address can carry data "
               "out.";
    if (request->op == OP_OUTSIDE && request->writable)
        return "The run could have written this program, and it runs outside the sandbox, with "
               "all your rights.";
    if (request->op == OP_OUTSIDE)
        return "This command runs outside the sandbox, with all your rights.";
    if (request->folders_of)
        return "This covers the program's folders in ~, ~/.config, ~/.local/share and "
               "~/.local/state. "
               "Outside a run, it may load what is put there.";
    if (request->kind != KIND_CONNECT)
        return NULL;
    if (!target_is_socket(request->target))
        return warn_of_host(request);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        if (fnmatch(sockets[i].pattern, request->target, 0) == 0)
            return sockets[i].warning;
    return NULL;
}
