#include "policies/match/argv.h"

#include "policies/match/command_forms.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* has_operands keeps its states in 64 bits. A cluster is a group of short options, such as -rf. */
enum { MAX_OPERANDS = 63, MAX_CLUSTER = 3 };

bool argv_is_interpreter(const char *name)
{
    static const char *const names[] = { "sh",   "bash",    "dash",   "zsh",  "ksh",    "ash",
                                         "fish", "python",  "pypy",   "node", "nodejs", "deno",
                                         "bun",  "ruby",    "perl",   "php",  "lua",    "tclsh",
                                         "pwsh", "Rscript", "busybox" };
    size_t length = strcspn(name, "0123456789");
    if (name[length + strspn(name + length, "0123456789.")])
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strlen(names[i]) == length && strncmp(names[i], name, length) == 0)
            return true;
    return false;
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1];
}

bool argv_may_be_value(const struct string_list *argv, size_t index)
{
    const char *before = argv->items[index - 1];
    return is_option(before) && !strchr(before, '=') && !text_equal(before, "--") &&
           !text_equal(before, "--no-pager");
}

size_t argv_find_script(const struct string_list *argv)
{
    size_t found = 0;
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        bool reads_input = text_equal(word, "-") || text_starts(word, "/dev/") ||
                           (text_equal(word, "-s") && text_ends(argv->items[0], "sh"));
        if (reads_input)
            return found;
        bool is_subcommand = text_equal(word, "run") || text_equal(word, "eval");
        if (is_option(word) || (i == 1 && (is_subcommand || argv_is_interpreter(word))))
            continue;
        found = i;
        if (!argv_may_be_value(argv, i) || text_equal(argv->items[i - 1], "-m"))
            break;
    }
    return found;
}

static bool word_matches(struct glob word, const char *argument)
{
    if (redact_hash_present(word.bytes))
        return redact_hash_matches(word.bytes, argument);
    return glob_matches(word, argument, strlen(argument));
}

bool argv_begins(const struct string_list *argv, size_t first, const struct clause *clause)
{
    if (argv->count < first + clause->word_count)
        return clause->word_count == 0;
    for (size_t i = 0; i < clause->word_count; i++)
        if (!word_matches(clause->words[i], argv->items[first + i]))
            return false;
    return true;
}

static bool has_letter(const struct string_list *argv, size_t first, char letter)
{
    for (size_t i = first; i < argv->count; i++) {
        const char *word = argv->items[i];
        if (is_option(word) && word[1] != '-' && strchr(word + 1, letter))
            return true;
    }
    return false;
}

/* Programs take --ha for --hard, and -fr or -r -f for -rf. */
static bool has_option(const struct string_list *argv, size_t first, struct glob option)
{
    bool is_long = option.bytes[1] == '-';
    for (size_t i = first; i < argv->count; i++) {
        const char *word = argv->items[i];
        size_t name = strcspn(word, "=");
        if (word_matches(option, word) || glob_matches(option, word, name))
            return true;
        if (is_long && name > 2 && !word[name] && !strchr(option.bytes, '=') &&
            text_starts(option.bytes, word))
            return true;
    }
    if (is_long || option.size > 1 + MAX_CLUSTER || glob_is_wild(option))
        return false;
    for (size_t i = 1; i < option.size; i++)
        if (!has_letter(argv, first, option.bytes[i]))
            return false;
    return true;
}

/* We cannot know which options take a value: in `git -C dir push`, dir may be a value or the
 * subcommand. So both readings are followed, as in an NFA. Bit k of `reached` means that some
 * reading has matched the first k operands. */
static bool has_operands(const struct string_list *argv, size_t first, const struct glob *operands,
                         size_t count, bool anywhere)
{
    uint64_t reached = 1;
    for (size_t i = first; i < argv->count && reached && !(reached >> count); i++) {
        const char *word = argv->items[i];
        /* +nightly picks a toolchain. */
        bool skippable = anywhere || is_option(word) || *word == '+' || argv_may_be_value(argv, i);
        uint64_t next = skippable ? reached : 0;
        for (size_t k = 0; k < count && !is_option(word); k++)
            if (reached >> k & 1 && word_matches(operands[k], word))
                next |= 2ULL << k;
        reached = next;
    }
    return reached >> count;
}

static bool resembles(const struct string_list *argv, size_t first, const struct clause *clause,
                      bool anywhere)
{
    if (argv_begins(argv, first, clause))
        return true;
    struct glob operands[MAX_OPERANDS];
    size_t count = 0;
    for (size_t i = 0; i < clause->word_count; i++) {
        struct glob word = clause->words[i];
        if (word.size > 1 && word.bytes[0] == '-') {
            if (!has_option(argv, first, word))
                return false;
        } else if (count < MAX_OPERANDS) {
            operands[count++] = word;
        }
    }
    return has_operands(argv, first, operands, count, anywhere);
}

bool argv_resembles(const struct string_list *argv, size_t first, const struct clause *clause)
{
    return resembles(argv, first, clause, false);
}

bool argv_has_tasks(const struct string_list *argv, size_t first, const struct clause *clause)
{
    return resembles(argv, first, clause, true);
}

bool argv_continues(const struct string_list *allowed, const struct string_list *next)
{
    if (!allowed->count || next->count < allowed->count)
        return false;
    size_t added = next->count - allowed->count;
    for (size_t i = 1; i < allowed->count; i++)
        if (!text_equal(allowed->items[i], next->items[added + i]))
            return false;
    return text_equal(command_usual_name(path_name(allowed->items[0])),
                      command_usual_name(path_name(next->items[added]))) &&
           (!added || argv_is_interpreter(path_name(next->items[0])));
}
