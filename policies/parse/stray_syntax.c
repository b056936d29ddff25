/* stray_syntax.c - finds what would silently keep a rule from matching: typographic characters
 * pasted from a page, and shell code. Quoting says that such a character is meant. */
#include "policies/parse/parse_internal.h"

#include "share/base/memory.h"
#include "share/base/text.h"

/* The caller frees each description. */
static char *find_look_alike(const struct rule *rule, const struct policy_token *word)
{
    /* Files' names often have real dashes and ellipses. */
    bool is_name = rule->kind != KIND_EXEC || strchr(word->text, '/');
    for (size_t at = 0; word->text[at]; at++) {
        uint32_t character;
        if (word->quoting[at] != QUOTING_BARE ||
            !text_decode(word->text + at, strnlen(word->text + at, 4), &character))
            continue;
        const char *what = token_look_alike(character);
        if (what && !(is_name && (token_is_dash(character) || character == 0x2026)))
            return string_format("has %s (U+%04X); type it again, or quote it if it is meant", what,
                                 character);
    }
    return NULL;
}

static char *find_shell_code(const struct rule *rule, const struct policy_token *word, bool first)
{
    const char *text = word->text, *bar = strchr(text, '|');
    if (first && bar && word->quoting[bar - text] == QUOTING_BARE)
        return string_copy(
            "has a |, which does not mean `or`; write a line for each, or quote it if it is meant");
    const char *group = strstr(text, "$(") ?: strstr(text, "!(");
    if (group && word->quoting[group + 1 - text] == QUOTING_BARE)
        return string_format(
            "has the shell's %.2s...), which is not expanded; quote it if it is meant", group);
    if (rule->kind != KIND_EXEC || word->quoted || !*text)
        return NULL;
    if (!text[strspn(text, "|&<>")])
        return string_format(
            "has the shell's %.8s, which no program sees; name one program and its words", text);
    if (strcasecmp(text, "--by=agent") == 0)
        return string_copy("has --by=agent; write --by agent, or quote it if it is the program's");
    if (text[1] && text_ends(text, ";"))
        return string_copy(
            "has the shell's ;, which no program sees; write a line for each command");
    if (first && strchr(text, '=') && !strchr(text, '/'))
        return string_copy("starts with a variable; name the program and its words alone");
    return NULL;
}

int stray_syntax_check(struct policy_builder *builder, const struct rule *rule,
                       const struct policy_token *words, size_t count)
{
    /* A saved rule must not fail later runs, and a saved `allow` mostly quotes a real request. */
    bool saved = rule->id > 0, guard = rule->verdict != VERDICT_ALLOW;
    if (rule->shipped || (saved && !guard))
        return 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *fault =
            find_look_alike(rule, &words[i]) ?: find_shell_code(rule, &words[i], i == 0);
        if (fault && guard && !saved)
            return builder_error(builder, "the rule %s", fault);
        if (fault) {
            builder_warn(builder, rule, "%s", fault);
            break;
        }
    }
    return 0;
}
