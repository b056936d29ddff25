/* parse_pattern.c - ?, [a-z] and {a,b} in the words of a rule.
 *
 * They are patterns in `ask`, `deny` and `decline`, where matching more is safe. In an `allow`
 * they are plain characters, since names such as [id] are common and a grant must not cover more
 * than it names. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

enum { MAX_EXPANDED_MB = 8, MAX_BRACE_DEPTH = 16, MAX_SET_SIZE = 256 };

/* Offsets in a word of an opening and a closing bracket. */
struct span {
    size_t open;
    size_t close;
};

static bool has_at(const struct policy_token *word, size_t at, char syntax)
{
    return word->text[at] == syntax && word->quoting[at] != QUOTING_ESCAPED;
}

/* The offset of the ] that closes a set which opens at that offset, or 0 if none opens there. */
static size_t set_end(const struct policy_token *word, size_t open)
{
    if (!has_at(word, open, '['))
        return 0;
    const char *text = word->text;
    size_t first = open + 1 + (text[open + 1] == '!' || text[open + 1] == '^');
    for (size_t at = first; text[at] && text[at] != '/' && at < open + MAX_SET_SIZE; at++) {
        struct ip_network address;
        if (at > first && has_at(word, at, ']'))
            return ip_network_parse((struct glob){ text + open, at - open }, &address) ? 0 : at;
    }
    return 0;
}

/* Whether the text starts like {1..9} or {a..z}. */
static bool is_sequence(const char *text)
{
    const char *at = text + 1;
    while (isalnum((unsigned char)*at))
        at++;
    if (at == text + 1 || !text_starts(at, "..") || !isalnum((unsigned char)at[2]))
        return false;
    for (at += 2; isalnum((unsigned char)*at);)
        at++;
    return *at == '}';
}

/* Finds the first {a,b} to close. Returns 1 if there is one, or else 0 or an error. */
static int find_braces(const struct policy_token *word, struct span *found, struct error *error)
{
    struct {
        size_t at;
        bool has_comma;
    } open[MAX_BRACE_DEPTH];
    size_t depth = 0;
    for (size_t at = 0; word->text[at]; at++) {
        if (has_at(word, at, '{')) {
            if (depth == MAX_BRACE_DEPTH)
                return error_message(error, EINVAL, "braces nest more than %d deep",
                                     MAX_BRACE_DEPTH);
            if (is_sequence(word->text + at))
                return error_message(
                    error, EINVAL,
                    "braces take no range; write [1-3] or {1,2,3}, or \\{ for a plain brace");
            open[depth].at = at;
            open[depth++].has_comma = false;
        } else if (depth && has_at(word, at, ',')) {
            open[depth - 1].has_comma = true;
        } else if (depth && has_at(word, at, '}') && open[--depth].has_comma) {
            *found = (struct span){ open[depth].at, at };
            return 1;
        }
    }
    if (depth && open[depth - 1].has_comma && !word->quoted)
        return error_message(error, EINVAL, "a { is never closed; write {a,b} without spaces");
    return 0;
}

/* Sets the word's globs from its text, with *, ? and sets as wildcards. */
static int compile(struct policy_builder *builder, struct policy_token *word, struct arena *memory)
{
    AUTO_BUFFER struct buffer glob = { 0 };
    for (size_t at = 0; word->text[at]; at++) {
        size_t end = set_end(word, at);
        if (end && memmem(word->text + at + 1, end - at, "[:", 2))
            return builder_error(builder, "a set takes no class such as [:digit:]; write [0-9]");
        if (!end && !has_at(word, at, '?')) {
            buffer_add_byte(&glob, has_at(word, at, '*') ? 0 : word->text[at]);
            continue;
        }
        buffer_add(&glob, (const char[]){ GLOB_SET, 0 }, 2);
        buffer_add(&glob, word->text + at + 1, end ? end - at - 1 : 0);
        buffer_add_byte(&glob, GLOB_SET);
        at = end ?: at;
    }
    word->glob = (struct glob){ arena_copy(memory, buffer_text(&glob), glob.length), glob.length };
    word->loose = word->glob;
    return 0;
}

/* A rule whose words are being expanded. */
struct expansion {
    struct policy_builder *builder;
    struct rule *rule;
    rule_parser *parse;
    struct policy_token *words;
    size_t count;
};

static int parse_expanded(const struct expansion *expansion)
{
    AUTO(arena_release) struct arena memory = { 0 };
    struct policy_token *words = arena_new(&memory, expansion->count * sizeof *words);
    size_t count = 0;
    for (size_t i = 0; i < expansion->count; i++) {
        words[count] = expansion->words[i];
        /* As in a shell, an empty choice leaves no word. */
        if (!*words[count].text && !words[count].quoted)
            continue;
        if (compile(expansion->builder, &words[count++], &memory) < 0)
            return -EINVAL;
    }
    return expansion->parse(expansion->builder, expansion->rule, words, count);
}

/* A copy of a word's text or quoting, with the braces replaced by the choice inside them. */
static char *splice_choice(const char *bytes, size_t size, struct span braces, struct span choice)
{
    struct buffer out = { 0 };
    buffer_add(&out, bytes, braces.open);
    buffer_add(&out, bytes + choice.open + 1, choice.close - choice.open - 1);
    buffer_add(&out, bytes + braces.close + 1, size - braces.close - 1);
    return buffer_take(&out);
}

/* Parses the rule once for each choice in the words from index on. Every step counts as a copy of
 * the line against the policy's limit, which also bounds the depth of the recursion. */
static int expand_from(const struct expansion *expansion, size_t index)
{
    struct policy_builder *builder = expansion->builder;
    struct span braces = { 0 };
    int result = 0;
    while (index < expansion->count &&
           (result = find_braces(&expansion->words[index], &braces, builder->error)) == 0)
        index++;
    if (result <= 0)
        return result < 0 ? result : parse_expanded(expansion);

    const struct policy_token whole = expansion->words[index];
    size_t size = strlen(whole.text);
    struct span choice = { braces.open, braces.open + 1 };
    for (; result >= 0 && choice.close <= braces.close; choice.close++) {
        if (choice.close < braces.close && !has_at(&whole, choice.close, ','))
            continue;
        builder->expanded_size += strlen(expansion->rule->text);
        if (builder->expanded_size > (size_t)MAX_EXPANDED_MB << 20) {
            result = builder_error(builder, "braces expand to more than %d MB", MAX_EXPANDED_MB);
            break;
        }
        AUTO_FREE char *text = splice_choice(whole.text, size, braces, choice);
        AUTO_FREE char *quoting = splice_choice(whole.quoting, size, braces, choice);
        expansion->words[index].text = text;
        expansion->words[index].quoting = quoting;
        result = expand_from(expansion, index);
        choice.open = choice.close;
    }
    expansion->words[index] = whole;
    return result;
}

static bool has_syntax(const struct policy_token *word)
{
    for (const char *at = word->text; (at = strpbrk(at, "?[{")); at++)
        if (has_at(word, (size_t)(at - word->text), *at))
            return true;
    return false;
}

int parse_with_patterns(struct policy_builder *builder, struct rule *rule, rule_parser *parse,
                        const struct policy_token *words, size_t count)
{
    bool guard = rule->verdict != VERDICT_ALLOW, has_patterns = false;
    for (size_t i = 0; i < count; i++) {
        bool patterned = guard && has_syntax(&words[i]);
        if (strchr(words[i].text, GLOB_SET) && (patterned || glob_is_wild(words[i].loose)))
            return builder_error(builder, "a word with the byte \\x01 takes no wildcard");
        has_patterns |= patterned;
    }
    /* A name may really have braces, so the words count as written too, if they are valid so. */
    int as_written = parse(builder, rule, words, count);
    if (!has_patterns)
        return as_written;
    AUTO_FREE struct policy_token *copy = memory_copy(words, count * sizeof *words);
    int expanded = expand_from(&(struct expansion){ builder, rule, parse, copy, count }, 0);
    /* A rule saved from an answer holds whatever the run chose, and must not fail later runs. */
    return rule->id > 0 && as_written == 0 ? 0 : expanded;
}

void parse_warn_of_pattern(struct policy_builder *builder, const struct rule *rule,
                           const struct policy_token *word, bool sets_too)
{
    if (rule->verdict != VERDICT_ALLOW || rule->id > 0 || !builder->warnings)
        return;
    struct span braces;
    struct error ignored;
    bool found =
        find_braces(word, &braces, &ignored) > 0 && word->quoting[braces.open] == QUOTING_BARE;
    for (size_t at = 0; sets_too && word->text[at]; at++)
        found |= word->quoting[at] == QUOTING_BARE && (word->text[at] == '?' || set_end(word, at));
    if (found)
        builder_warn(builder, rule,
                     "is not a pattern: in an `allow`, ?, [ and { are plain characters. Write a "
                     "line for each name, or quote this one");
}
