/* parse_host.c - reads `connect` and `http` rules. */
#include "policies/parse/parse_internal.h"

#include "policies/redact/redact.h"
#include "share/base/ip_address.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>
#include <stdio.h>

static int check_name(struct policy_builder *builder, const struct policy_token *word,
                      struct glob name)
{
    bool numbers = true;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.bytes[i];
        numbers &= !byte || isdigit(byte) || byte == '.';
        if (byte == GLOB_SET && glob_is_wild(name))
            return builder_error(builder, "a host takes * and {a,b}, but no ? or set");
        if (byte >= 0x80 && !word->quoted)
            return builder_error(builder, "write `%.200s` in its xn-- form", word->text);
        if (byte && !isalnum(byte) && !strchr("-_.", byte) && (!word->quoted || byte == '/'))
            return builder_error(builder,
                                 "`%.200s` is not a host: write example.com, *.example.com:443 or "
                                 "10.0.0.0/8, with no scheme or path",
                                 word->text);
    }
    if (!name.size)
        return builder_error(builder, "the host is missing; * stands for any");
    if (numbers && name.size > 1 && !word->quoted)
        return builder_error(builder, "`%.200s` is not an address; write a range as 10.0.0.0/8",
                             word->text);
    return 0;
}

int parse_host_pattern(struct policy_builder *builder, const struct policy_token *word,
                       struct clause *clause)
{
    struct glob name;
    if (!ip_endpoint_split(word->loose, &name, &clause->port))
        return builder_error(builder,
                             strstr(word->text, "://")
                                 ? "`%.200s` is a URL; write HOST or HOST:PORT"
                                 : "the port of `%.200s` is not from 1 to 65535",
                             word->text);
    clause->numeric = ip_network_parse(name, &clause->network);
    if (name.size > 1 && name.bytes[name.size - 1] == '.')
        name.size--;
    if (!clause->numeric && check_name(builder, word, name) < 0)
        return -EINVAL;
    /* An `http` or `secret` line is matched as text, against the address's shortest form. */
    char shortest[INET6_ADDRSTRLEN + 2];
    if (clause->numeric && memchr(name.bytes, ':', name.size) &&
        !memchr(name.bytes, '/', name.size)) {
        struct ip_address address = { 0 };
        memcpy(&address.ip, clause->network.bytes, sizeof address.ip);
        snprintf(shortest, sizeof shortest, ip_address_family(&address) == AF_INET ? "%s" : "[%s]",
                 ip_address_text(&address).text);
        name = glob_of(shortest);
    }
    clause->pattern = builder_glob(builder, name);
    for (char *at = (char *)clause->pattern.bytes; at < clause->pattern.bytes + name.size; at++)
        if (*at >= 'A' && *at <= 'Z')
            *at += 'a' - 'A';
    return 0;
}

int parse_host_rule(struct policy_builder *builder, struct rule *rule,
                    const struct policy_token *words, size_t count)
{
    if (count != 1)
        return builder_error(builder, "give one host, address range or socket");
    if (target_is_socket(words->text) || strchr("~.", *words->text) ||
        text_starts(words->text, "**/"))
        return parse_path_rule(builder, rule, words, count);
    struct policy *policy = builder->policy;
    struct clause *clause = builder_clause(builder, rule, glob_of(""));
    if (parse_host_pattern(builder, words, clause) < 0)
        return -EINVAL;
    if (clause->numeric) {
        clause->next =
            hash_table_put(&policy->networks, &clause->network, sizeof clause->network, clause);
        policy->network_sizes[clause->network.bits] = true;
    } else {
        builder_index(builder, &policy->hosts, clause);
    }
    pointer_list_add(&builder->shadow_checks, clause);
    return 0;
}

static int read_method(struct policy_builder *builder, const struct policy_token *word,
                       struct clause *clause)
{
    if (text_equal(word->text, "*"))
        return 0;
    char *method = (char *)builder_copy(builder, word->text);
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_")])
        return builder_error(builder, "`%.200s` is not a method; * stands for any", word->text);
    clause->method = method;
    return 0;
}

int parse_http_rule(struct policy_builder *builder, struct rule *rule,
                    const struct policy_token *words, size_t count)
{
    if (count != 2)
        return builder_error(builder, "give a method and HOST/PATH, as in POST example.com/api");
    const struct policy_token *place = &words[1];
    size_t size = strcspn(place->text, "/");
    if (strchr(place->text, '?') || text_starts(place->text + size, "//"))
        return builder_error(builder, "write HOST/PATH, with no scheme or query");
    struct policy_token host = { place->text,
                                 { place->glob.bytes, size },
                                 { place->loose.bytes, size },
                                 place->quoted,
                                 place->quoting };
    parse_warn_of_pattern(builder, rule, place, false);
    struct clause *clause = builder_clause(builder, rule, glob_of(""));
    if (read_method(builder, words, clause) < 0 || parse_host_pattern(builder, &host, clause) < 0)
        return -EINVAL;
    if (memchr(clause->pattern.bytes, '/', clause->pattern.size))
        return builder_error(builder, "an http rule names a host, not a range");
    builder_index(builder, &builder->policy->inspected,
                  builder_clause(builder, rule, clause->pattern));

    /* A path that holds a secret is stored as a hash, so the clause is indexed by its host alone
     * and the hash is compared for each request. */
    if (redact_hash_present(place->text)) {
        clause->hashed_target = builder_copy(builder, place->text);
        path_trie_add(&builder->policy->requests, clause);
        return 0;
    }
    struct glob path = rule->verdict == VERDICT_ALLOW ? place->glob : place->loose;
    AUTO_BUFFER struct buffer pattern = { 0 };
    buffer_add(&pattern, clause->pattern.bytes, clause->pattern.size);
    buffer_add(&pattern, path.bytes + size, path.size - size);
    clause->exact = text_ends(place->text, "/.");
    clause->pattern = builder_glob(
        builder, (struct glob){ pattern.data, pattern.length - (clause->exact ? 2 : 0) });
    path_trie_add(&builder->policy->requests, clause);
    pointer_list_add(&builder->shadow_checks, clause);
    return 0;
}

/* Agents configure their model's endpoint as a URL, so a URL is accepted here too. */
int parse_model_line(struct policy_builder *builder, const struct policy_token *words, size_t count)
{
    struct rule *rule = builder_rule(builder, VERDICT_ALLOW, KIND_CONNECT);
    rule->model = true;
    rule->by = builder_new(builder, sizeof *rule->by);
    rule->by->agent = builder->policy->names_actors = true;
    const char *scheme_end = strstr(words->text, "://");
    if (!scheme_end)
        return parse_host_rule(builder, rule, words, count);
    AUTO_FREE char *authority = memory_copy(scheme_end + 3, strcspn(scheme_end + 3, "/?#"));
    const char *host = strrchr(authority, '@') ? strrchr(authority, '@') + 1 : authority;
    bool has_port = strchr(host, ':') && !text_ends(host, "]");
    const char *usual = strncasecmp(words->text, "http:", 5) == 0 ? ":80" : ":443";
    AUTO_FREE char *text = string_format("%s%s", host, has_port ? "" : usual);
    return parse_host_rule(
        builder, rule,
        &(struct policy_token){ text, glob_of(text), glob_of(text), .quoted = false }, 1);
}
