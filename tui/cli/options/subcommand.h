/* subcommand.h - the descriptor of a subcommand, and argument parsing. Each commands/cmd_NAME.c
 * defines `const struct subcommand cmd_NAME`, and the Makefile lists them all. Parsing, help, the
 * manual and completion are generated from these. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

enum subcommand_group {
    GROUP_HIDDEN,
    GROUP_RUNS,
    GROUP_ANSWERS,
    GROUP_HISTORY,
    GROUP_UNDO,
    GROUP_SET_UP,
};

struct option_spec {
    const char *name;  /* without the dashes; NULL ends a list */
    const char *value; /* its name in help, such as "RUN" or "wait|deny|allow"; NULL for a flag */
    const char *help;
    char letter;
};

struct arguments {
    const struct subcommand *subcommand;
    struct string_list operands;
    struct string_list names;  /* the options in the order given, */
    struct string_list values; /* and each one's value */
};

struct subcommand {
    const char *name;
    const char *operands; /* for the usage line */
    const char *summary;
    const char *details; /* more help, in lines of at most 80 columns; may be NULL */
    enum subcommand_group group;
    const struct option_spec *options;
    size_t min_operands;
    size_t max_operands;
    bool takes_command; /* options end at the first operand, and a usage error exits 125 */

    /* Whether rest[0] is an operand even if it looks like an option, given the operands before it.
     * May be NULL. */
    bool (*is_operand)(const struct string_list *before, char *const *rest);

    /* Returns the exit status, or -errno with the error filled: that is printed and exits 1, or 125
     * where the subcommand takes a command. */
    int (*run)(const struct arguments *arguments, struct error *error);
};

#define ANY_NUMBER ((size_t)-1)

/* All of them, ending with NULL. */
extern const struct subcommand *const subcommands[];

/* Parses argv, whose first word is the subcommand's name, and runs it. Returns the exit status. */
int subcommand_main(const struct subcommand *subcommand, int argc, char **argv);

/* Reports a usage error and returns the exit status for it. */
int arguments_refuse(const struct arguments *arguments, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool arguments_flag(const struct arguments *arguments, const char *name);

/* The last value given, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
void arguments_values(const struct arguments *arguments, const char *name,
                      struct string_list *values);
