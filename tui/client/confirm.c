#include "tui/client/confirm.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

__attribute__((format(printf, 2, 0))) static enum confirmation
ask(const char *choices, const char *format, va_list values)
{
    char reply[64] = "";
    tcflush(STDIN_FILENO, TCIFLUSH);
    vprintf(format, values);
    printf(" %s ", choices);
    fflush(stdout);
    if (!fgets(reply, sizeof reply, stdin))
        puts("");
    reply[strcspn(reply, " \r\n")] = 0;
    if (strcasecmp(reply, "y") == 0 || strcasecmp(reply, "yes") == 0)
        return CONFIRM_YES;
    return strcasecmp(reply, "p") == 0 || strcasecmp(reply, "pick") == 0 ? CONFIRM_PICK
                                                                         : CONFIRM_NO;
}

bool confirm(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    enum confirmation reply = ask("[y/N]", format, values);
    va_end(values);
    return reply == CONFIRM_YES;
}

enum confirmation confirm_list(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    enum confirmation reply = ask("[y]es, [p]ick, [N]o:", format, values);
    va_end(values);
    return reply;
}
