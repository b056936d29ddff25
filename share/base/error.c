#include "share/base/error.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 4, 0))) static int
describe(struct error *error, int code, const char *cause, const char *format, va_list arguments)
{
    struct error next;
    vsnprintf(next.message, sizeof next.message, format, arguments);
    size_t length = strlen(next.message);
    if (cause)
        snprintf(next.message + length, sizeof next.message - length, ": %.1900s", cause);
    *error = next;
    return code ? -abs(code) : -EIO;
}

int error_errno(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = describe(error, code, strerror(abs(code)), format, arguments);
    va_end(arguments);
    return result;
}

int error_message(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = describe(error, code, NULL, format, arguments);
    va_end(arguments);
    return result;
}

int error_prefix(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int result = describe(error, code, error->message, format, arguments);
    va_end(arguments);
    return result;
}

void error_print(const struct error *error)
{
    AUTO_FREE char *safe = text_safe(error->message);
    fprintf(stderr, "gatehouse: %s\n", safe);
}

void notice_print(const char *format, ...)
{
    struct error notice;
    va_list arguments;
    va_start(arguments, format);
    describe(&notice, 0, NULL, format, arguments);
    va_end(arguments);
    error_print(&notice);
}

void notice_print_lines(const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *safe = text_safe(line);
        if (*line)
            fprintf(stderr, "%s%s\n", *line == ' ' ? "" : "gatehouse: ", safe);
    }
}
