#include "tui/cli/options/subcommand.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/outside/protocol.h"
#include "tui/terminal/exit_status.h"

#include <getopt.h>
#include <stdarg.h>
#include <sys/prctl.h>

enum { FIRST_OPTION = 256, PARSED = -1, OPERAND = 1, OPTION_COLUMN = 28 };

static const struct option_spec help_option = { "help", NULL, "show this help", 'h' };

static size_t count_options(const struct subcommand *subcommand)
{
    size_t count = 0;
    while (subcommand->options && subcommand->options[count].name)
        count++;
    return count;
}

/* The subcommand's own options, and after them --help. */
static const struct option_spec *option_at(const struct subcommand *subcommand, size_t index)
{
    return index < count_options(subcommand) ? &subcommand->options[index] : &help_option;
}

static void print_help(const struct subcommand *subcommand)
{
    printf("Usage: gatehouse %s [OPTIONS]%s%s\n\n%s\n", subcommand->name,
           subcommand->operands ? " " : "", subcommand->operands ? subcommand->operands : "",
           subcommand->summary);
    if (subcommand->details)
        printf("\n%s\n", subcommand->details);
    puts("\nOptions:");
    for (size_t i = 0; i <= count_options(subcommand); i++) {
        const struct option_spec *option = option_at(subcommand, i);
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
        width += printf("--%s %s", option->name, option->value ? option->value : "");
        if (width >= OPTION_COLUMN)
            putchar('\n');
        printf("%*s%s\n", width < OPTION_COLUMN ? OPTION_COLUMN - width : OPTION_COLUMN, "",
               option->help);
    }
}

int arguments_refuse(const struct arguments *arguments, const char *format, ...)
{
    struct error error;
    va_list values;
    va_start(values, format);
    vsnprintf(error.message, sizeof error.message, format, values);
    va_end(values);
    error_print(&error);
    fprintf(stderr, "Try 'gatehouse %s --help'.\n", arguments->subcommand->name);
    return arguments->subcommand->takes_command ? EXIT_RUN_FAILURE : EXIT_USAGE;
}

/* getopt_long, except that the subcommand can claim the next word as an operand. */
static int next_code(const struct arguments *arguments, int argc, char **argv, const char *letters,
                     const struct option *longs)
{
    const struct subcommand *subcommand = arguments->subcommand;
    if (!subcommand->is_operand || !arguments->operands.count || optind >= argc ||
        !subcommand->is_operand(&arguments->operands, argv + optind))
        return getopt_long(argc, argv, letters, longs, NULL);
    optarg = argv[optind++];
    return OPERAND;
}

/* Returns PARSED, or the status to exit with. */
static int parse(struct arguments *arguments, int argc, char **argv)
{
    const struct subcommand *subcommand = arguments->subcommand;
    size_t count = count_options(subcommand) + 1;
    AUTO_FREE struct option *longs = memory_new((count + 1) * sizeof *longs);
    AUTO_BUFFER struct buffer letters = { 0 };
    buffer_add_text(&letters, subcommand->takes_command ? "+:" : "-:");
    for (size_t i = 0; i < count; i++) {
        const struct option_spec *option = option_at(subcommand, i);
        int code = option->letter ? option->letter : FIRST_OPTION + (int)i;
        longs[i] = (struct option){ option->name, option->value != NULL, NULL, code };
        if (option->letter)
            buffer_add_format(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    optind = 0;
    for (int code; (code = next_code(arguments, argc, argv, letters.data, longs)) != -1;) {
        if (code == OPERAND) {
            string_list_add(&arguments->operands, optarg);
            continue;
        }
        if (code == ':')
            return arguments_refuse(arguments, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt && !text_starts(argv[optind - 1], "--"))
            return arguments_refuse(arguments, "unknown option -%c", optopt);
        if (code == '?')
            return arguments_refuse(arguments, "unknown option %s", argv[optind - 1]);
        if (code == help_option.letter) {
            print_help(subcommand);
            return 0;
        }
        size_t i = 0;
        while (longs[i].val != code)
            i++;
        string_list_add(&arguments->names, longs[i].name);
        string_list_add(&arguments->values, longs[i].has_arg ? optarg : "");
    }
    for (int i = optind; i < argc; i++)
        string_list_add(&arguments->operands, argv[i]);
    if (arguments->operands.count < subcommand->min_operands)
        return arguments_refuse(arguments, "%s needs %s", subcommand->name, subcommand->operands);
    if (arguments->operands.count > subcommand->max_operands)
        return arguments_refuse(arguments, "unexpected argument %s",
                                arguments->operands.items[subcommand->max_operands]);
    return PARSED;
}

/* The kernel does not know this prctl, and fails it with EINVAL. A supervisor tries to read it. */
static bool is_inside_run(void)
{
    return prctl(OUTSIDE_PRCTL, NULL, 0, 0, 0) < 0 && errno == EFAULT;
}

int subcommand_main(const struct subcommand *subcommand, int argc, char **argv)
{
    struct arguments arguments = { .subcommand = subcommand };
    struct error error = { "failed" };
    int status = parse(&arguments, argc, argv);
    if (status == PARSED)
        status = subcommand->run(&arguments, &error);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0)
        status = error_errno(&error, errno, "cannot write the output");
    if (status < 0) {
        error_print(&error);
        if (status == -EACCES && is_inside_run())
            notice_print("that command works only outside a run, and this is inside one");
        status = subcommand->takes_command ? EXIT_RUN_FAILURE : EXIT_FAILURE;
    }
    string_list_release(&arguments.operands);
    string_list_release(&arguments.names);
    string_list_release(&arguments.values);
    return status;
}

bool arguments_flag(const struct arguments *arguments, const char *name)
{
    return string_list_contains(&arguments->names, name);
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    for (size_t i = arguments->names.count; i-- > 0;)
        if (text_equal(arguments->names.items[i], name))
            return arguments->values.items[i];
    return NULL;
}

void arguments_values(const struct arguments *arguments, const char *name,
                      struct string_list *values)
{
    for (size_t i = 0; i < arguments->names.count; i++)
        if (text_equal(arguments->names.items[i], name))
            string_list_add(values, arguments->values.items[i]);
}
