/* decide_http.c - decisions about HTTP requests. */
#include "policies/match/policy_internal.h"

#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"

static bool http_overrides(const struct clause *allow, const struct clause *ask, const void *data)
{
    return allow->hashed_target || path_trie_overrides(allow, ask, data);
}

struct decision policy_decide_http(const struct policy *policy, const struct request *request)
{
    size_t method_size = strcspn(request->target, " ");
    const char *place = request->target + method_size + (request->target[method_size] == ' ');
    const char *path = place + strcspn(place, "/?");
    struct glob host;
    uint16_t port;
    ip_endpoint_split((struct glob){ place, (size_t)(path - place) }, &host, &port);
    AUTO_FREE char *key =
        string_format("%.*s%.*s", (int)host.size, host.bytes, (int)strcspn(path, "?"), path);

    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(covering);
    AUTO_POINTER_LIST(clauses);
    path_trie_match(&policy->requests, glob_of(key), &here, &covering);
    for (size_t i = 0; i < covering.count; i++) {
        const struct clause *clause = covering.items[i];
        bool method =
            !clause->method || (strlen(clause->method) == method_size &&
                                !strncasecmp(clause->method, request->target, method_size));
        if (clause->hashed_target && !redact_hash_matches(clause->hashed_target, key))
            continue;
        if (method && (!port || !clause->port || clause->port == port))
            pointer_list_add(&clauses, clause);
    }
    return clause_decide(policy, request, &clauses, policy->defaults[KIND_HTTP], http_overrides,
                         NULL);
}

bool policy_inspects(const struct policy *policy, const char *host)
{
    AUTO_POINTER_LIST(found);
    glob_index_match(&policy->inspected, host, strlen(host), &found);
    return found.count > 0;
}

bool policy_inspects_any(const struct policy *policy)
{
    return !glob_index_is_empty(&policy->inspected);
}
