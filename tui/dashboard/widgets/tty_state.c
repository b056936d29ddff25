#include "tui/dashboard/widgets/tty_state.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/dashboard/widgets/draw.h"
#include "tui/dashboard/widgets/keyboard.h"

#include <curses.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

/* Bracketed paste, and reports of the mouse's buttons in decimal. */
#define MODES_ON "\033[?2004h\033[?1000h\033[?1006h"
#define MODES_OFF "\033[?1006l\033[?1000l\033[?2004l"
#define TITLE_PUSH "\033[22;2t"
#define TITLE_POP "\033[23;2t"

static const int awaited[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH };
static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };

static void emit(const char *sequence)
{
    io_write_all(STDOUT_FILENO, sequence, strlen(sequence));
}

/* The kernel's console and real VT terminals would print a title as text. */
static bool has_title(void)
{
    return !text_starts(termname(), "linux") && !text_starts(termname(), "vt");
}

static void restore_terminal(void)
{
    if (isendwin())
        return;
    emit(has_title() ? MODES_OFF TITLE_POP : MODES_OFF);
    endwin();
}

/* endwin is not async-signal-safe, but the process is dying anyway, and the user's shell needs its
 * terminal modes back. */
static void on_crash(int number)
{
    restore_terminal();
    raise(number);
}

static void follow_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    tty_state_redraw();
}

static void claim_terminal(struct tty_state *tty)
{
    emit(has_title() ? MODES_ON TITLE_PUSH : MODES_ON);
    tty->title_count = -1;
    follow_size();
}

/* A signal that the caller blocks or ignores is left alone, except SIGWINCH. */
static bool is_ours(const struct tty_state *tty, int number)
{
    return number == SIGWINCH ||
           (!sigismember(&tty->old_mask, number) && tty->old_actions[number].sa_handler != SIG_IGN);
}

/* curses installs handlers of its own, so the caller's are noted first. */
static void take_signals(struct tty_state *tty)
{
    sigset_t set;
    sigemptyset(&set);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &tty->old_actions[number]);
    pthread_sigmask(SIG_BLOCK, NULL, &tty->old_mask);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        if (is_ours(tty, awaited[i]))
            sigaddset(&set, awaited[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    tty->signal_fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
}

static void give_back_signals(struct tty_state *tty)
{
    fd_close(&tty->signal_fd);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaction(awaited[i], &tty->old_actions[awaited[i]], NULL);
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &tty->old_actions[crashes[i]], NULL);
    sigaction(SIGPIPE, &tty->old_actions[SIGPIPE], NULL);
    pthread_sigmask(SIG_SETMASK, &tty->old_mask, NULL);
}

static int start_curses(struct tty_state *tty, struct error *error)
{
    tty->screen = newterm(NULL, stdout, stdin);
    if (tty->screen && tigetstr("cup"))
        return 0;
    if (tty->screen) {
        endwin();
        delscreen(tty->screen);
    }
    return error_message(error, ENOTTY,
                         "cannot draw on a terminal of type '%s'; try TERM=xterm-256color",
                         getenv("TERM") ?: "");
}

int tty_state_open(struct tty_state *tty, struct error *error)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_message(error, ENOTTY,
                             "the dashboard needs a terminal; scripts can use `gatehouse pending`, "
                             "`allow` and `deny`");
    take_signals(tty);
    int result = tty->signal_fd < 0 ? error_errno(error, errno, "cannot wait for signals")
                                    : start_curses(tty, error);
    if (result < 0) {
        give_back_signals(tty);
        return result;
    }
    struct sigaction crash = { .sa_handler = on_crash, .sa_flags = SA_RESETHAND };
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        sigaction(crashes[i], &crash, NULL);
    draw_set_up_colours();
    keyboard_set_up();
    claim_terminal(tty);
    return 0;
}

void tty_state_close(struct tty_state *tty)
{
    restore_terminal();
    delscreen(tty->screen);
    give_back_signals(tty);
}

void tty_state_leave(struct tty_state *tty)
{
    restore_terminal();
}

void tty_state_return(struct tty_state *tty)
{
    refresh();
    claim_terminal(tty);
}

int tty_state_next_signal(struct tty_state *tty)
{
    struct signalfd_siginfo signal;
    if (read(tty->signal_fd, &signal, sizeof signal) != sizeof signal)
        return 0;
    /* While it was stopped, a shell may have set its own modes. */
    if (signal.ssi_signo == SIGCONT && !isendwin())
        reset_prog_mode();
    if (signal.ssi_signo == SIGWINCH || signal.ssi_signo == SIGCONT)
        follow_size();
    return (int)signal.ssi_signo;
}

void tty_state_announce(struct tty_state *tty, size_t waiting, bool may_ring)
{
    if (tty->title_count == (long)waiting)
        return;
    if (tty->title_count == 0 && may_ring)
        beep();
    tty->title_count = (long)waiting;
    AUTO_FREE char *title = waiting ? string_format("\033]2;(%zu waiting) gatehouse\a", waiting)
                                    : string_copy("\033]2;gatehouse\a");
    if (has_title())
        emit(title);
}

void tty_state_redraw(void)
{
    clearok(curscr, true);
}
