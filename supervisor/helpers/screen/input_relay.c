#include "supervisor/helpers/screen/input_relay.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { READ_SIZE = 4096, RETRY_MS = 20 };

/* The control characters are not passed on: with the erase character set to `;`, the terminal would
 * edit a reply into something that the filter does not know. */
enum {
    INPUT_FLAGS = ICRNL | INLCR | IGNCR | IXON,
    OUTPUT_FLAGS = OPOST,
    LOCAL_FLAGS = ICANON | ISIG | IEXTEN | ECHO | ECHONL,
};

/* By ioctl, since the helper's filter must know the requests, and those of tcgetattr vary with the
 * C library. The kernel's struct is the start of the library's. */
static bool get_modes(int fd, struct termios *modes)
{
    *modes = (struct termios){ 0 };
    return ioctl(fd, TCGETS, modes) == 0;
}

/* A background job would see the modes of the shell's line editor. */
int input_relay_prepare(struct input_relay *relay)
{
    pid_t foreground = tcgetpgrp(relay->terminal);
    bool in_background = foreground > 0 && foreground != getpgrp();
    if (!get_modes(in_background ? relay->slave : relay->terminal, &relay->modes))
        return -errno;
    relay->modes.c_lflag |= EXTPROC;
    return ioctl(relay->slave, TCSETS, &relay->modes) < 0 ||
                   ioctl(relay->master, TIOCPKT, &(int){ 1 }) < 0
               ? -errno
               : 0;
}

static void copy_flags(tcflag_t *to, tcflag_t from, tcflag_t which)
{
    *to = (*to & ~which) | (from & which);
}

static void change_flags(tcflag_t *real, tcflag_t wanted, tcflag_t which, tcflag_t *changed,
                         tcflag_t *before)
{
    copy_flags(before, *real, which & ~*changed);
    *changed |= which;
    copy_flags(real, wanted, which);
}

/* Only what the run has changed is changed, since a pager may have set the rest. */
static void follow_modes(struct input_relay *relay)
{
    struct termios now, real, *last = &relay->modes, *changed = &relay->changed,
                              *before = &relay->before;
    if (!get_modes(relay->slave, &now) || !get_modes(relay->terminal, &real))
        return;
    change_flags(&real.c_iflag, now.c_iflag, (now.c_iflag ^ last->c_iflag) & INPUT_FLAGS,
                 &changed->c_iflag, &before->c_iflag);
    change_flags(&real.c_oflag, now.c_oflag, (now.c_oflag ^ last->c_oflag) & OUTPUT_FLAGS,
                 &changed->c_oflag, &before->c_oflag);
    change_flags(&real.c_lflag, now.c_lflag, (now.c_lflag ^ last->c_lflag) & LOCAL_FLAGS,
                 &changed->c_lflag, &before->c_lflag);
    ioctl(relay->terminal, TCSETS, &real);
    *last = now;
    last->c_lflag |= EXTPROC;
    if (!(now.c_lflag & EXTPROC))
        ioctl(relay->slave, TCSETS, last);
}

void input_relay_finish(struct input_relay *relay)
{
    const struct termios *changed = &relay->changed, *before = &relay->before;
    struct termios real;
    if (!(changed->c_iflag | changed->c_oflag | changed->c_lflag) ||
        !get_modes(relay->terminal, &real))
        return;
    copy_flags(&real.c_iflag, before->c_iflag, changed->c_iflag);
    copy_flags(&real.c_oflag, before->c_oflag, changed->c_oflag);
    copy_flags(&real.c_lflag, before->c_lflag, changed->c_lflag);
    ioctl(relay->terminal, TCSETS, &real);
}

/* A run that has made the terminal raw gets all input. Any other gets a line once it has read the
 * last, and none while another program, such as a pager, has the terminal raw. */
static bool may_take(const struct input_relay *relay)
{
    bool canonical = relay->modes.c_lflag & ICANON;
    struct termios real;
    if (relay->unsent.length || relay->read_failed)
        return false;
    if (!canonical && (relay->changed.c_lflag & ICANON))
        return true;
    return poll(&(struct pollfd){ relay->slave, POLLIN, 0 }, 1, 0) == 0 &&
           (!canonical || !get_modes(relay->terminal, &real) || (real.c_lflag & ICANON));
}

int input_relay_wait(struct input_relay *relay, struct pollfd *terminal)
{
    bool takes = may_take(relay);
    relay->read_failed = false;
    *terminal = (struct pollfd){ relay->terminal, takes ? POLLIN : 0, 0 };
    return takes ? -1 : RETRY_MS;
}

/* A program that is blocked in reading the terminal keeps this read from getting anything. */
static void take_input(struct input_relay *relay)
{
    char bytes[READ_SIZE];
    ssize_t size = read(relay->terminal, bytes, sizeof bytes);
    relay->read_failed = size < 0;
    if (size > 0)
        buffer_add(&relay->unsent, bytes,
                   clipboard_reply_remove(&relay->clipboard, bytes, (size_t)size));
    else if (size == 0 && (relay->modes.c_lflag & ICANON))
        buffer_add_byte(&relay->unsent, (char)relay->modes.c_cc[VEOF]);
}

bool input_relay_step(struct input_relay *relay, const struct pollfd *terminal)
{
    char packet[READ_SIZE];
    if (read(relay->master, packet, sizeof packet) > 0 && (packet[0] & TIOCPKT_IOCTL))
        follow_modes(relay);
    if (terminal->revents & ~POLLIN)
        return false;
    if (terminal->revents && may_take(relay))
        take_input(relay);
    ssize_t written =
        relay->unsent.length ? write(relay->master, relay->unsent.data, relay->unsent.length) : 0;
    buffer_drop(&relay->unsent, written < 0 ? 0 : (size_t)written);
    return true;
}
