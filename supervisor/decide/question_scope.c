#include "supervisor/decide/question_scope.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/process/procfs.h"

#include <ctype.h>

enum { MAX_OPERANDS = 64, MANY_OPERANDS = 8, RANDOM_LENGTH = 6, MKTEMP_LENGTH = 10 };

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && !text_equal(word, *words))
        words++;
    return *words;
}

static bool is_recursive(const struct string_list *argv)
{
    static const char *const always[] = { "find", "tar", "rg", "ag", "rsync", "unzip", NULL };
    static const char *const with_option[] = { "rm",    "cp",   "grep", "chmod", "chown",
                                               "chgrp", "diff", "zip",  NULL };
    const char *program = argv->count ? path_name(argv->items[0]) : "";
    if (is_one_of(program, always))
        return true;
    for (size_t i = 1; i < argv->count && is_one_of(program, with_option); i++) {
        const char *word = argv->items[i];
        if (text_equal(word, "--recursive") ||
            (word[0] == '-' && word[1] != '-' && strpbrk(word, program[1] == 'p' ? "rRa" : "rR")))
            return true;
    }
    return false;
}

static void add_operands(const struct command *command, struct string_list *paths)
{
    for (size_t i = 1; i < command->argv.count && paths->count < MAX_OPERANDS; i++) {
        const char *word = command->argv.items[i];
        if (!word[0] || word[0] == '-' || strlen(word) >= PATH_MAX)
            continue;
        AUTO_FREE char *written = path_clean(command->cwd, word);
        string_list_give(paths, io_real_path(written));
    }
}

static bool are_siblings(const char *a, const char *b)
{
    size_t length = (size_t)(path_name(a) - a);
    return length == (size_t)(path_name(b) - b) && strncmp(a, b, length) == 0;
}

char *scope_folder(const struct command *command, const char *path)
{
    bool recursive = is_recursive(&command->argv);
    if (!recursive && command->argv.count <= MANY_OPERANDS)
        return NULL;
    AUTO_STRINGS struct string_list operands = { 0 };
    add_operands(command, &operands);
    for (size_t i = 0; i < operands.count; i++) {
        const char *operand = operands.items[i];
        if (recursive ? !path_within(path, operand) : !text_equal(path, operand))
            continue;
        size_t siblings = 0;
        for (size_t j = 0; j < operands.count; j++)
            siblings += are_siblings(operand, operands.items[j]);
        if (siblings >= MANY_OPERANDS)
            return path_parent(operand);
        if (!text_equal(path, operand))
            return string_copy(operand);
    }
    return NULL;
}

bool scope_removes_tree(const struct command *command, const char *folder)
{
    const struct string_list *argv = &command->argv;
    if (!argv->count || !text_equal(path_name(argv->items[0]), "rm") || !is_recursive(argv))
        return false;
    AUTO_STRINGS struct string_list operands = { 0 };
    add_operands(command, &operands);
    return string_list_contains(&operands, folder);
}

bool scope_edits_in_place(const struct command *command, const char *path)
{
    static const char *const editors[] = { "sed", "perl", NULL };
    const struct string_list *argv = &command->argv;
    if (!argv->count || !is_one_of(path_name(argv->items[0]), editors))
        return false;
    bool in_place = false;
    for (size_t i = 1; i < argv->count; i++) {
        const char *word = argv->items[i];
        /* After -f comes a script, which is only read. */
        if (text_equal(word, "-f") || text_starts(word, "--file"))
            return false;
        in_place |= text_starts(word, "--in-place") ||
                    (word[0] == '-' && word[1 + strspn(word + 1, "0Ealnprsuwz")] == 'i');
    }
    if (!in_place)
        return false;
    AUTO_STRINGS struct string_list operands = { 0 };
    add_operands(command, &operands);
    return string_list_contains(&operands, path);
}

bool scope_prints_file(const struct command *command, const char *path)
{
    static const char *const printers[] = { "cat", "head", "tail", "sed", NULL };
    if (command->writable || !command->argv.count ||
        !is_one_of(path_name(command->argv.items[0]), printers) ||
        scope_edits_in_place(command, path))
        return false;
    AUTO_STRINGS struct string_list operands = { 0 };
    add_operands(command, &operands);
    return string_list_contains(&operands, path);
}

/* True for a suffix like mkstemp's, a pid or a hash; false for ordinary file extensions. */
static bool looks_random(const char *text)
{
    size_t digits = 0;
    size_t capitals = 0;
    size_t length = 0;
    for (; isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-';
         length++) {
        digits += isdigit((unsigned char)text[length]) != 0;
        capitals += isupper((unsigned char)text[length]) != 0;
    }
    return !text[length] && length >= RANDOM_LENGTH && (digits || capitals);
}

/* A run's own pids are small, so only their value tells a shell's $$ from a version number. */
static bool is_own_pid(const struct command *command, const char *text)
{
    if (!isdigit((unsigned char)text[0]) || text[strspn(text, "0123456789")])
        return false;
    struct thread_status status;
    for (int depth = 0; command && depth < 2; depth++, command = command->parent)
        if (procfs_status(command->pid, &status) == 0 &&
            status.inner_process == strtol(text, NULL, 10))
            return true;
    return false;
}

/* The length of the name without its temporary ending; all of it if there is none. */
static size_t stem_length(const struct command *command, const char *name)
{
    static const char *const markers[] = { ".tmp", ".temp", ".lock", ".new", ".part",
                                           ".swp", ".swpx", ".swx",  "~" };
    const char *last = strrchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        const char *marker = strstr(name, markers[i]);
        const char *rest = marker ? marker + strlen(markers[i]) : NULL;
        if (rest && (rest[strspn(rest, ".-_0123456789")] == '\0' || looks_random(rest) ||
                     (last >= rest && looks_random(last + 1))))
            return (size_t)(marker - name);
    }
    bool varies = last && last != name && (looks_random(last + 1) || is_own_pid(command, last + 1));
    return varies ? (size_t)(last - name) : strlen(name);
}

/* Whether the text could be random, whatever its letters. */
static bool is_long_word(const char *text, size_t least)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]))
        length++;
    return !text[length] && length >= least;
}

static bool is_like_seds(const char *name)
{
    return text_starts(name, "sed") && strlen(name) == 3 + RANDOM_LENGTH &&
           is_long_word(name + 3, RANDOM_LENGTH);
}

/* As sed, perl, mktemp and Python's tempfile make them: no part of it is another file's name. */
static bool is_made_up(const char *name)
{
    if (is_like_seds(name))
        return looks_random(name + 3);
    if (text_starts(name, "XX"))
        return strlen(name) == strlen("XX") + RANDOM_LENGTH && !strchr(name, '.');
    if (text_starts(name, "tmp."))
        return looks_random(name + 4) || is_long_word(name + 4, MKTEMP_LENGTH);
    return text_starts(name, "tmp") && strlen(name) >= 3 + RANDOM_LENGTH && !strchr(name, '.');
}

/* The name's last dot, if what follows it could be random; else NULL. */
static const char *long_ending(const char *name)
{
    const char *last = strrchr(name, '.');
    return last && last != name && is_long_word(last + 1, RANDOM_LENGTH) ? last : NULL;
}

/* One in 200 of mkstemp's names has only small letters, like `notes.backup`. Then only the way in
 * which the file is made tells them apart. */
static bool is_from_mkstemp(const struct request *request)
{
    const char *name = path_name(request->target);
    return request->like_mkstemp && (is_like_seds(name) || long_ending(name));
}

bool scope_is_temporary(const struct command *command, const struct request *request)
{
    const char *name = path_name(request->target);
    return stem_length(command, name) < strlen(name) || is_made_up(name) ||
           is_from_mkstemp(request);
}

bool scope_is_random(const struct request *request)
{
    const char *name = path_name(request->target);
    const char *ending = name + stem_length(NULL, name);
    return is_made_up(name) || is_from_mkstemp(request) ||
           strpbrk(ending, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}

char *scope_final_path(const struct command *command, const char *path)
{
    const char *name = path_name(path);
    int folder = (int)(name - path);
    int stem = (int)stem_length(command, name);
    if (!name[stem] && long_ending(name))
        stem = (int)(long_ending(name) - name);
    bool has_stem = stem > (name[0] == '.' ? 2 : 0) && name[stem] && !is_made_up(name);
    if (has_stem) {
        /* rsync and editors hide theirs behind a dot. */
        AUTO_FREE char *shown = string_format("%.*s%.*s", folder, path, stem - 1, name + 1);
        if (name[0] == '.' && access(shown, F_OK) == 0)
            return TAKE(shown);
        return memory_copy(path, (size_t)folder + (size_t)stem);
    }
    AUTO_STRINGS struct string_list operands = { 0 };
    add_operands(command, &operands);
    const char *only = NULL;
    for (size_t i = 0; i < operands.count; i++) {
        if (!are_siblings(operands.items[i], path) || access(operands.items[i], F_OK) < 0)
            continue;
        if (only)
            return NULL;
        only = operands.items[i];
    }
    return string_copy(only);
}

bool scope_is_narrow(const char *folder, const char *home)
{
    return path_name(folder) != folder + 1 && !path_within(home, folder);
}
