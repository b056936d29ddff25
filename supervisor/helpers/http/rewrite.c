#include "supervisor/helpers/http/rewrite.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/core/url_normalise.h"

#include <ctype.h>
#include <openssl/evp.h>

enum { MAX_METHODS = 3 };

static const char *const method_overrides[] = { "x-http-method-override", "x-http-method",
                                                "x-method-override", NULL };
static const char *const path_overrides[] = { "x-original-url", "x-original-uri", "x-rewrite-url",
                                              NULL };
static const char *const host_names[] = { "host", "x-forwarded-host", "x-host", NULL };
static const char *const framing[] = { "content-length", "transfer-encoding", "connection", NULL };

/* With these a response could hold a value compressed, or only in part. */
static const char *const defeat_masking[] = {
    "accept-encoding", "te", "range", "if-range", "request-range", "sec-websocket-extensions", NULL
};

static const char other_host[] = "the request names another host than the one that was allowed";

static const char in_the_clear[] =
    "a secret goes over plain HTTP to the host's loopback only; use https";

static const char *add_method(struct outgoing *outgoing, const char *text, size_t size)
{
    AUTO_FREE char *method = memory_copy(text, size);
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (string_list_contains(&outgoing->methods, method))
        return NULL;
    if (!url_is_method(method) || outgoing->methods.count == MAX_METHODS)
        return "the request overrides its method ambiguously";
    string_list_add(&outgoing->methods, method);
    return NULL;
}

/* Several frameworks take ?_method=DELETE for the method. */
static const char *add_query_methods(struct outgoing *outgoing, const char *query)
{
    const char *fault = NULL;
    while (*query && !fault) {
        size_t size = strcspn(++query, "&;");
        AUTO_FREE char *pair = memory_copy(query, size);
        AUTO_BUFFER struct buffer decoded = { 0 };
        url_add_lax(&decoded, pair);
        if (text_starts(buffer_text(&decoded), "_method="))
            fault = add_method(outgoing, decoded.data + 8, decoded.length - 8);
        query += size;
    }
    return fault;
}

static const char *add_request_line(const struct http_origin *origin,
                                    const struct http_message *request, struct outgoing *outgoing)
{
    const char *target = buffer_text(&request->start);
    bool absolute = strncasecmp(target, "http://", 7) == 0 || !strncasecmp(target, "https://", 8);
    if (absolute) {
        const char *authority = strchr(target, '/') + 2;
        target = authority + strcspn(authority, "/?");
        if (!url_names_host(authority, target - authority, origin->host))
            return other_host;
    }
    const char *query = strchrnul(target, '?');
    const char *fault = absolute && query == target
                            ? url_normalise("/", 1, &outgoing->path)
                            : url_normalise(target, query - target, &outgoing->path);
    if (fault)
        return fault;
    if (strpbrk(query, " \t"))
        return "the query has white space in it";
    buffer_add_format(&outgoing->head, "%s %s%s HTTP/1.%d\r\n", outgoing->methods.items[0],
                      outgoing->path.data, query, request->parser.http_minor);
    return add_query_methods(outgoing, query);
}

/* Returns whether there was a placeholder. The text is read once, so a value is never searched. */
static bool add_with_secrets(const struct http_origin *origin, const char *text, struct buffer *out)
{
    bool substituted = false;
    for (;;) {
        const struct secret *first = NULL;
        const char *first_at = NULL;
        for (size_t i = 0; i < origin->secrets->count; i++) {
            const struct secret *secret = &origin->secrets->items[i];
            const char *at = strstr(text, secret->placeholder);
            if (at && (!first || at < first_at) && secret_is_for(secret, origin->host)) {
                first = secret;
                first_at = at;
            }
        }
        if (!first)
            break;
        buffer_add(out, text, first_at - text);
        buffer_add_text(out, first->value);
        text = first_at + strlen(first->placeholder);
        substituted = true;
    }
    buffer_add_text(out, text);
    return substituted;
}

/* Adds nothing unless the value is Basic credentials with a placeholder in them. */
static bool add_basic_with_secrets(const struct http_origin *origin, const char *value,
                                   struct mask *mask, struct buffer *out)
{
    if (strncasecmp(value, "Basic ", 6) != 0)
        return false;
    const char *digits = value + 6 + strspn(value + 6, " ");
    size_t size = strlen(digits);
    AUTO_FREE unsigned char *decoded = memory_new(size + 1);
    AUTO_BUFFER struct buffer credentials = { 0 };
    if (EVP_DecodeBlock(decoded, (const unsigned char *)digits, (int)size) < 0 ||
        !add_with_secrets(origin, (char *)decoded, &credentials))
        return false;
    AUTO_BUFFER struct buffer encoded = { 0 };
    base64_add(&encoded, credentials.data, credentials.length);
    mask_add(mask, encoded.data, digits);
    buffer_add_format(out, "Basic %s", encoded.data);
    return true;
}

static const char *add_header(const struct http_origin *origin, const char *name, const char *value,
                              struct outgoing *outgoing, struct mask *mask)
{
    if (field_is_among(name, path_overrides))
        return "a header asks the server to use another path";
    if (field_is_among(name, host_names) && !url_names_host(value, strlen(value), origin->host))
        return other_host;
    if (field_is_among(name, method_overrides)) {
        field_add(&outgoing->head, name, value);
        return add_method(outgoing, value, strlen(value));
    }
    if (field_is_among(name, host_names) || field_is_among(name, framing)) {
        if (!outgoing->last || !field_is(name, "connection"))
            field_add(&outgoing->head, name, value);
        return NULL;
    }
    /* After an upgrade to anything else, such as h2c, requests would pass unread. */
    if ((field_is(name, "upgrade") && !outgoing->websocket) ||
        (outgoing->credential && field_is(name, "authorization")) ||
        (mask->hidden.count && field_is_among(name, defeat_masking)))
        return NULL;

    AUTO_BUFFER struct buffer sent = { 0 };
    bool substituted =
        (field_is(name, "authorization") && add_basic_with_secrets(origin, value, mask, &sent)) ||
        add_with_secrets(origin, value, &sent);
    if (substituted && !origin->confidential)
        return in_the_clear;
    field_add(&outgoing->head, name, buffer_text(&sent));
    return NULL;
}

/* Only this header gets such a credential, since servers seldom store or show it. A server would
 * refuse the placeholder even where it asks for no login, so that is not sent in its place. */
static const char *add_host_credential(const struct http_origin *origin,
                                       const struct http_fields *headers, struct outgoing *outgoing,
                                       struct mask *mask)
{
    const char *value = fields_get(headers, "authorization");
    if (!value || !origin->credentials)
        return NULL;
    AUTO_BUFFER struct buffer real = { 0 };
    AUTO(mask_release) struct mask unused = { 0 };
    outgoing->credential =
        host_credentials_substitute(origin->credentials, origin->host, origin->port, value, &real,
                                    origin->entitled ? mask : &unused);
    if (!outgoing->credential || !origin->entitled)
        return NULL;
    if (!origin->confidential)
        return in_the_clear;
    field_add(&outgoing->head, "Authorization", real.data);
    return NULL;
}

static bool asks_for_websocket(const struct http_message *request)
{
    return request->parser.method == HTTP_GET && !request->has_body &&
           fields_count(&request->headers, "upgrade") == 1 &&
           strcasecmp(fields_get(&request->headers, "upgrade"), "websocket") == 0;
}

/* A server that expects no body may leave it unread, and then take it for the next request. */
static bool body_is_unexpected(const struct http_message *request)
{
    unsigned method = request->parser.method;
    return request->has_body && (method == HTTP_GET || method == HTTP_HEAD ||
                                 method == HTTP_OPTIONS || method == HTTP_TRACE);
}

const char *rewrite_request(const struct http_origin *origin, const struct http_message *request,
                            struct outgoing *outgoing, struct mask *mask)
{
    const struct http_fields *headers = &request->headers;
    mask_release(mask);
    for (size_t i = 0; i < origin->secrets->count; i++) {
        const struct secret *secret = &origin->secrets->items[i];
        if (secret_is_for(secret, origin->host))
            mask_add_secret(mask, secret->value, secret->placeholder);
    }
    string_list_add(&outgoing->methods, http_method_str(request->parser.method));
    outgoing->websocket = asks_for_websocket(request);
    outgoing->last = body_is_unexpected(request);
    if (request->parser.method == HTTP_CONNECT)
        return "CONNECT would carry requests that cannot be read";

    const char *fault = add_request_line(origin, request, outgoing);
    if (!fault && fields_count(headers, "host") != 1)
        fault = "the request must have exactly one Host header";
    fault = fault ?: add_host_credential(origin, headers, outgoing, mask);
    for (size_t i = 0; i < headers->names.count && !fault; i++)
        fault =
            add_header(origin, headers->names.items[i], headers->values.items[i], outgoing, mask);
    if (mask->hidden.count)
        field_add(&outgoing->head, "Accept-Encoding", "identity");
    if (outgoing->last)
        field_add(&outgoing->head, "Connection", "close");
    buffer_add_text(&outgoing->head, "\r\n");
    return fault;
}

void rewrite_trailers(const struct http_message *request, struct buffer *out)
{
    buffer_add_text(out, "0\r\n");
    for (size_t i = 0; i < request->trailers.names.count; i++) {
        const char *name = request->trailers.names.items[i];
        if (!field_is_among(name, method_overrides) && !field_is_among(name, path_overrides) &&
            !field_is_among(name, host_names) && !field_is_among(name, framing) &&
            !field_is_among(name, defeat_masking))
            field_add(out, name, request->trailers.values.items[i]);
    }
    buffer_add_text(out, "\r\n");
}

void outgoing_release(struct outgoing *outgoing)
{
    buffer_release(&outgoing->path);
    buffer_release(&outgoing->head);
    string_list_release(&outgoing->methods);
    *outgoing = (struct outgoing){ 0 };
}
