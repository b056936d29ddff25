/* The guard, with the TLS hello and HTTP heads that it reads. */
#include "supervisor/net/connect/host_check.h"

#include <assert.h>
#include <string.h>

static enum guard_result feed(const char *bytes, size_t size, size_t piece, bool proxied,
                              struct buffer *out)
{
    struct address asked = address_v4(0x1d400102, 80);
    struct guard *guard = guard_new("good.example", &asked);
    if (proxied)
        guard_use_proxy(guard, "");
    enum guard_result result = GUARD_WATCHING;
    for (size_t at = 0; at < size; at += piece)
        result = guard_feed(guard, bytes + at, size - at < piece ? size - at : piece, out);
    guard_free(guard);
    return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    AUTO_BUFFER struct buffer whole = { 0 };
    AUTO_BUFFER struct buffer cut = { 0 };
    AUTO_BUFFER struct buffer proxied = { 0 };
    enum guard_result result = feed(bytes, size, size, false, &whole);
    assert(whole.length <= size && memcmp(buffer_text(&whole), bytes, whole.length) == 0);
    assert(result != GUARD_FINISHED || whole.length == size);

    /* Cutting the input up never gets more past the guard. */
    enum guard_result cut_result = feed(bytes, size, 1 + size % 7, false, &cut);
    assert(result != GUARD_REFUSED || cut_result == GUARD_REFUSED || size > 64 * 1024);

    assert(feed(bytes, size, size, true, &proxied) != GUARD_FINISHED);
    const char *url = strchr(buffer_text(&proxied), ' ');
    assert(proxied.length == 0 || strncmp(url, " http://good.example/", 21) == 0);
    return 0;
}
