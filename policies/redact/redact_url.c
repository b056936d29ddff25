#include "policies/redact/redact_url.h"

#include "policies/redact/secret_names.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#define SEGMENT_BYTES NAME_BYTES "@:%~+"

enum { MIN_TOKEN = 16, MAX_SEGMENTS = 8 };

/* Services whose URL is the credential. The secret is the path after `start`, or only its next
 * segment where the rest says what was done. A host stands for its subdomains too. */
static const struct {
    const char *host;
    const char *start;
    bool one_segment;
} webhooks[] = {
    { "hooks.slack.com", "/services/", false },
    { "hooks.slack.com", "/workflows/", false },
    { "hooks.slack.com", "/triggers/", false },
    { "discord.com", "/api/webhooks/", false },
    { "discordapp.com", "/api/webhooks/", false },
    { "webhook.office.com", "/webhookb2/", false },
    { "outlook.office.com", "/webhook/", false },
    { "hooks.zapier.com", "/hooks/catch/", false },
    { "maker.ifttt.com", "/trigger/", false },
    { "api.netlify.com", "/build_hooks/", false },
    { "api.vercel.com", "/v1/integrations/deploy/", false },
    { "hc-ping.com", "/", true },
    { "api.telegram.org", "/bot", true },
};

/* A long user name with no password is a token. */
const char *scan_url_user(struct redact_scan *scan, const char *at)
{
    const char *sign = memrchr(at, '@', strcspn(at, BLANKS "/'\""));
    if (!sign)
        return at;
    const char *colon = memchr(at, ':', (size_t)(sign - at));
    if ((colon ? colon : sign) - at >= MIN_TOKEN && *at != '$')
        return scan_hide(scan, at, sign);
    return colon && !text_starts(colon, ":${") ? scan_hide(scan, colon + 1, sign) : at;
}

static bool is_within(const char *host, size_t length, const char *domain)
{
    return secret_name_ends(host, length, domain) &&
           (length == strlen(domain) || host[length - strlen(domain) - 1] == '.');
}

/* Any server's /hook/, /hooks/ or /webhooks/, followed by a segment that looks random. */
static const char *hide_hook_token(struct redact_scan *scan, const char *at)
{
    bool hook = false;
    for (int i = 0; i < MAX_SEGMENTS && *at == '/'; i++) {
        const char *segment = at + 1;
        size_t length = strspn(segment, SEGMENT_BYTES);
        at = segment + length;
        if (hook && length >= MIN_TOKEN && strspn(segment, KEY_BYTES) == length &&
            strspn(segment, LETTERS "_-") < length)
            return scan_hide(scan, segment, segment + strspn(segment, SEGMENT_BYTES "/"));
        hook |=
            secret_name_ends(segment, length, "hook") || secret_name_ends(segment, length, "hooks");
    }
    return NULL;
}

const char *scan_url_webhook(struct redact_scan *scan, const char *host, size_t length)
{
    const char *path = host + length;
    if (*path == ':')
        path += 1 + strspn(path + 1, DIGITS);
    if (*path != '/')
        return NULL;
    for (size_t i = 0; i < COUNT_OF(webhooks); i++) {
        if (!text_starts(path, webhooks[i].start) || !is_within(host, length, webhooks[i].host))
            continue;
        const char *from = path + strlen(webhooks[i].start);
        const char *to =
            from + strspn(from, webhooks[i].one_segment ? SEGMENT_BYTES : SEGMENT_BYTES "/");
        /* A rule's pattern is no secret. */
        return *to == '*' ? to : scan_hide(scan, from, to);
    }
    /* The history writes an HTTP request as METHOD HOST/PATH. */
    size_t before = (size_t)(host - scan->text);
    bool after_scheme = before >= 3 && text_starts(host - 3, "://");
    bool after_method = before >= 4 && host[-1] == ' ' && strspn(host - 4, "ACDEGHLOPSTU") == 3;
    return after_scheme || after_method ? hide_hook_token(scan, path) : NULL;
}
