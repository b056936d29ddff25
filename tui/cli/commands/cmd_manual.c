#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"

#include <string.h>

static void print_escaped(const char *text)
{
    for (; *text; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '`'  ? "\\(ga"
                             : *text == '~'  ? "\\(ti"
                             : *text == '^'  ? "\\(ha"
                                             : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
        if (*text == '\n')
            fputs("\\&", stdout);
    }
}

static void print_option(const struct option_spec *option)
{
    fputs(".TP\n\\fB", stdout);
    if (option->letter)
        printf("\\-%c, ", option->letter);
    fputs("\\-\\-", stdout);
    print_escaped(option->name);
    fputs("\\fR \\fI", stdout);
    print_escaped(option->value ?: "");
    fputs("\\fR\n\\&", stdout);
    print_escaped(option->help);
    putchar('\n');
}

static void print_subcommand(const struct subcommand *subcommand)
{
    printf(".SS \"%s ", subcommand->name);
    print_escaped(subcommand->operands ?: "");
    fputs("\"\n\\&", stdout);
    print_escaped(subcommand->summary);
    puts(".");
    if (subcommand->details) {
        /* Help with indented lines is a table or an example, and must not be filled. */
        fputs(strstr(subcommand->details, "  ") ? ".PP\n.nf\n\\&" : ".PP\n\\&", stdout);
        print_escaped(subcommand->details);
        puts("\n.fi");
    }
    for (const struct option_spec *option = subcommand->options; option && option->name; option++)
        print_option(option);
}

static int manual(const struct arguments *arguments, struct error *error)
{
    const char *rest = print_template_until("share/man/gatehouse.1.in", "@SUBCOMMANDS@\n");

    for (enum subcommand_group group = GROUP_RUNS; group <= GROUP_SET_UP; group++)
        for (const struct subcommand *const *at = subcommands; *at; at++)
            if ((*at)->group == group)
                print_subcommand(*at);
    fputs(rest, stdout);
    return 0;
}

const struct subcommand cmd_manual = {
    .name = "manual",
    .summary = "Print the source of gatehouse(1), with each subcommand's help in it",
    .group = GROUP_HIDDEN,
    .run = manual,
};
