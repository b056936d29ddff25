/* A program of the build: prints the C table that prebuilt.h declares. */
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/prebuilt.h"

#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { API_WITH_NOTIFY = 5 };

static void print_row(const struct filter_options *options, const struct buffer *program)
{
    printf("{ { .landlock = %d, .flat = %d, .walled = %d, .trap_forks = %d },\n", options->landlock,
           options->flat, options->walled, options->trap_forks);
    puts("(const struct sock_filter[]){");
    const struct sock_filter *code = (const void *)program->data;
    for (size_t i = 0; i < program->length / sizeof *code; i++)
        printf("{ %#x, %u, %u, %#x },\n", code[i].code, code[i].jt, code[i].jf, code[i].k);
    printf("}, %zu },\n", program->length);
}

/* One row for each Landlock version that changes the program, oldest first. */
static int print_rows(struct filter_options options, struct error *error)
{
    AUTO_BUFFER struct buffer last = { 0 };
    for (options.landlock = 1; options.landlock <= LANDLOCK_WITH_UNIX; options.landlock++) {
        AUTO_BUFFER struct buffer program = { 0 };
        int result = filter_build(&options, &program, error);
        if (result < 0)
            return result;
        if (last.data && last.length == program.length &&
            memcmp(last.data, program.data, last.length) == 0)
            continue;
        print_row(&options, &program);
        buffer_release(&last);
        buffer_add(&last, program.data, program.length);
    }
    return 0;
}

int main(void)
{
    /* Else libseccomp would ask the kernel that builds, which need not be the one that runs. */
    seccomp_api_set(API_WITH_NOTIFY);
    puts("#include \"supervisor/sandbox/prebuilt.h\"");
    puts("const struct prebuilt_filter prebuilt_filters[] = {");
    for (unsigned bits = 0; bits < 8; bits++) {
        struct filter_options options = { .flat = bits & 1,
                                          .walled = bits & 2,
                                          .trap_forks = bits & 4 };
        struct error error;
        if (print_rows(options, &error) < 0) {
            fprintf(stderr, "%s\n", error.message);
            return EXIT_FAILURE;
        }
    }
    puts("{ .code = NULL } };");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
