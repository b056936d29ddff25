/* The input is git's arguments, a line for each. */
#include "policies/match/git_discard.h"
#include "share/base/memory.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = memory_copy(data, size);
    AUTO_STRINGS struct string_list argv = { 0 };
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    string_list_add(&argv, "git");
    for (char *rest = text, *word; (word = strsep(&rest, "\n"));)
        string_list_add(&argv, word);
    if (git_discard_parse(&argv, &discard) && discard.possible_source)
        git_discard_take_source(&discard);
    return 0;
}
