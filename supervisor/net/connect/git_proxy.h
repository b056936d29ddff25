/* git_proxy.h - the HTTP proxies that git's settings name. In a run git is told to connect
 * directly, so that rules see the real host, and the supervisor takes git's connections through the
 * proxy. Pure; any thread. */
#pragma once

#include "supervisor/net/connect/proxy.h"
#include "supervisor/rules/git_settings.h"

/* It lasts until the supervisor exits. */
struct git_proxy;

/* Turns those proxies off in a run's environment. */
void git_proxies_plan(const struct git_settings *git, struct string_list *environment);

/* NULL if there are none. */
const struct git_proxy *git_proxies_read(const struct git_settings *git);

/* What the settings say for a connection by that program, or NULL if nothing. A proxy without a
 * host means a direct connection. */
const struct proxy *git_proxies_choose(const struct git_proxy *proxies, const char *program,
                                       const char *host, uint16_t port);
