/* join.h - what `gatehouse exec` asks of a live sandbox.
 *
 * Init forks the command, which is then confined as the run's own was. A seccomp filter cannot be
 * entered from outside, so it installs one more, and the broker serves that listener too. The
 * request goes from the client straight to that child, on a SOCK_SEQPACKET socket that the
 * supervisor passes on unread. */
#pragma once

#include <stdbool.h>
#include <sys/ioctl.h>
#include <termios.h>

/* It comes with these descriptors. */
enum { JOIN_STDIN, JOIN_STDOUT, JOIN_STDERR, JOIN_WORDS, JOIN_FDS };

/* The strings of the file JOIN_WORDS, each ending with a NUL. An empty one keeps the run's own
 * value. With no arguments the command is the run's shell. */
enum { JOIN_CWD, JOIN_TERM, JOIN_ARGUMENTS };

struct join_request {
    bool terminal_streams[3]; /* these get a new pty in place of the descriptor that is sent */
    struct winsize size;
    bool has_modes;
    struct termios modes;
};
