#include "audit/store/entry.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memory_copy(data, size);
    AUTO_FREE char *redacted = redact_text(text);
    assert(text_equal(redacted, text) || strstr(redacted, REDACTED));
    free(redact_policy(text));
    AUTO_FREE struct redact_span *spans = NULL;
    size_t count = redact_find(text, &spans);
    for (size_t i = 0; i < count; i++)
        assert(spans[i].start + spans[i].length <= (i + 1 < count ? spans[i + 1].start : size));

    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_STRINGS struct string_list clean = { 0 };
    AUTO_STRINGS struct string_list back = { 0 };
    string_list_add_block(&argv, text, size);
    redact_words(&argv, &clean);
    AUTO_FREE char *line = shell_join(&argv);
    entry_unquote(line, &back);
    assert(clean.count == argv.count && back.count == argv.count);
    for (size_t i = 0; i < argv.count; i++) {
        assert(text_equal(back.items[i], argv.items[i]));
        if (text_equal(clean.items[i], argv.items[i]))
            continue;
        AUTO_FREE char *sealed =
            redact_hash_add(argv.items[i], clean.items[i], (const unsigned char *)"saltsalt");
        assert(redact_hash_matches(sealed, argv.items[i]) && !redact_hash_matches(sealed, sealed));
    }
    entry_unquote(text, &back);
    return 0;
}
