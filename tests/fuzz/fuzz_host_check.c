/* The host check, with the TLS hello and HTTP heads that it reads. */
#include "supervisor/helpers/relay/host_check.h"

#include <assert.h>
#include <string.h>

static enum host_check_result feed(const char *bytes, size_t size, size_t piece, bool proxied,
                                   struct buffer *out)
{
    struct ip_address asked = ip_address_v4(0x1d400102, 80);
    struct host_check *check = host_check_new("good.example", &asked);
    if (proxied)
        host_check_use_proxy(check, "");
    enum host_check_result result = HOST_CHECK_WATCHING;
    for (size_t at = 0; at < size; at += piece)
        result = host_check_feed(check, bytes + at, size - at < piece ? size - at : piece, out);
    host_check_free(check);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    AUTO_BUFFER struct buffer whole = { 0 };
    AUTO_BUFFER struct buffer cut = { 0 };
    AUTO_BUFFER struct buffer proxied = { 0 };
    enum host_check_result result = feed(bytes, size, size, false, &whole);
    assert(whole.length <= size && memcmp(buffer_text(&whole), bytes, whole.length) == 0);
    assert(result != HOST_CHECK_FINISHED || whole.length == size);

    /* Cutting the input up never gets more past the check. */
    enum host_check_result cut_result = feed(bytes, size, 1 + size % 7, false, &cut);
    assert(result != HOST_CHECK_REFUSED || cut_result == HOST_CHECK_REFUSED || size > 64 * 1024);

    assert(feed(bytes, size, size, true, &proxied) != HOST_CHECK_FINISHED);
    const char *url = strchr(buffer_text(&proxied), ' ');
    assert(proxied.length == 0 || strncmp(url, " http://good.example/", 21) == 0);
    return 0;
}
