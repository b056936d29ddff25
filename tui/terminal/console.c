#include "tui/terminal/console.h"

#include <poll.h>

bool console_is_foreground(void)
{
    /* Job control applies only to the controlling terminal, and this fails on any other. */
    pid_t group = tcgetpgrp(STDIN_FILENO);
    return group < 0 || group == getpgrp();
}

struct winsize console_size(void)
{
    struct winsize size = { 0 };
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size;
}

void console_take(struct console *console)
{
    if (!console_is_foreground()) {
        console->raw = false;
        return;
    }
    if (!console->raw && tcgetattr(STDIN_FILENO, &console->modes) < 0) {
        console->gone = true;
        return;
    }
    struct termios raw = console->modes;
    cfmakeraw(&raw);
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    console->raw = true;
}

void console_give_back(struct console *console)
{
    console_announce(console, 0, false);
    if (console->raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &console->modes);
    console->raw = false;
}

void console_write(struct console *console, const char *bytes, size_t size)
{
    while (size && !console->gone) {
        ssize_t written = write(STDOUT_FILENO, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = STDOUT_FILENO, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            console->gone = true;
        }
    }
}

void console_announce(struct console *console, size_t waiting, bool ring)
{
    if (console->mid_sequence || (waiting == console->announced && !console->retitled))
        return;
    AUTO_BUFFER struct buffer out = { 0 };
    if (!console->announced)
        buffer_add_text(&out, ring ? "\a\033[22;2t" : "\033[22;2t");
    if (waiting) {
        buffer_add_format(&out, "\033]2;gatehouse: %zu waiting (Ctrl-] to answer)\033\\", waiting);
    } else {
        /* The empty title is for terminals that have no title stack. */
        buffer_add_format(&out, "\033]2;\033\\\033[23;2t%s", buffer_text(&console->title));
        buffer_release(&console->title);
    }
    console_write(console, out.data, out.length);
    console->announced = waiting;
    console->retitled = false;
}

void console_note_title(struct console *console, const char *sequence, size_t size)
{
    if (!console->announced)
        return;
    buffer_release(&console->title);
    buffer_add(&console->title, sequence, size);
    console->retitled = true;
}
