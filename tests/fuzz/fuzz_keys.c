/* Input without a hotkey reaches the run whole, wherever it is cut. */
#include "tui/terminal/keys.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct keys keys = { 0 };
    size_t cut = data[0] % size;
    keys_feed(&keys, (const char *)data, cut);
    keys_feed(&keys, (const char *)data + cut, size - cut);
    keys_flush(&keys);
    if (keys.hotkey)
        assert(keys.input.length < size);
    else if (!memchr(data, ':', size)) /* a hotkey's release is dropped too, and needs a colon */
        assert(keys.input.length == size && memcmp(keys.input.data, data, size) == 0);
    keys_release(&keys);
    return 0;
}
