/* decide_http.c - rules and decisions about HTTP requests. */
#include "policies/policy_internal.h"

#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

static int read_method(struct builder *builder, const struct token *word, struct clause *clause)
{
    if (text_equal(word->text, "*"))
        return 0;
    char *method = (char *)builder_copy(builder, word->text);
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")])
        return builder_refuse(builder, "`%.200s` is no method; * stands for any", word->text);
    clause->method = method;
    return 0;
}

int http_add(struct builder *builder, struct rule *rule, const struct token *words, size_t count)
{
    if (count != 2)
        return builder_refuse(builder, "give a method and HOST/PATH, as in POST example.com/api");
    const struct token *place = &words[1];
    size_t size = strcspn(place->text, "/");
    if (strchr(place->text, '?') || text_starts(place->text + size, "//"))
        return builder_refuse(builder, "write HOST/PATH, with no scheme or query");
    struct token host = {
        place->text, { place->glob.bytes, size }, { place->loose.bytes, size }, place->quoted
    };
    struct clause *clause = builder_clause(builder, rule, glob_of(""));
    if (read_method(builder, words, clause) < 0 || pattern_read_host(builder, &host, clause) < 0)
        return -EINVAL;
    if (memchr(clause->pattern.bytes, '/', clause->pattern.size))
        return builder_refuse(builder, "an http rule names a host, not a range");
    builder_file(builder, &builder->policy->inspected,
                 builder_clause(builder, rule, clause->pattern));

    /* Only its host is known of a path that holds a secret, until a request shows the rest. */
    if (redact_is_sealed(place->text)) {
        clause->seal = builder_copy(builder, place->text);
        tree_add(&builder->policy->requests, clause);
        return 0;
    }
    struct glob path = rule->verdict == VERDICT_ALLOW ? place->glob : place->loose;
    AUTO_BUFFER struct buffer pattern = { 0 };
    buffer_add(&pattern, clause->pattern.bytes, clause->pattern.size);
    buffer_add(&pattern, path.bytes + size, path.size - size);
    clause->itself = text_ends(place->text, "/.");
    clause->pattern = builder_glob(
        builder, (struct glob){ pattern.data, pattern.length - (clause->itself ? 2 : 0) });
    tree_add(&builder->policy->requests, clause);
    list_add(&builder->probes, clause);
    return 0;
}

static bool http_lifts(const struct clause *allow, const struct clause *ask, const void *data)
{
    return allow->seal || tree_lifts(allow, ask, data);
}

struct decision http_decide(const struct policy *policy, const struct request *request)
{
    size_t method_size = strcspn(request->target, " ");
    const char *place = request->target + method_size + (request->target[method_size] == ' ');
    const char *path = place + strcspn(place, "/?");
    struct glob host;
    uint16_t port;
    endpoint_split((struct glob){ place, (size_t)(path - place) }, &host, &port);
    AUTO_FREE char *key =
        string_format("%.*s%.*s", (int)host.size, host.bytes, (int)strcspn(path, "?"), path);

    AUTO_LIST(here);
    AUTO_LIST(covering);
    AUTO_LIST(clauses);
    tree_match(&policy->requests, glob_of(key), &here, &covering);
    for (size_t i = 0; i < covering.count; i++) {
        const struct clause *clause = covering.items[i];
        bool method =
            !clause->method || (strlen(clause->method) == method_size &&
                                !strncasecmp(clause->method, request->target, method_size));
        if (clause->seal && !redact_seal_matches(clause->seal, key))
            continue;
        if (method && (!port || !clause->port || clause->port == port))
            list_add(&clauses, clause);
    }
    return clauses_settle(&clauses, policy->defaults[KIND_HTTP], http_lifts, NULL);
}

bool policy_inspects(const struct policy *policy, const char *host)
{
    AUTO_LIST(found);
    glob_index_match(&policy->inspected, host, strlen(host), &found);
    return found.count > 0;
}

bool policy_inspects_any(const struct policy *policy)
{
    return !glob_index_is_empty(&policy->inspected);
}
