/* error.h - the error convention. A function returns 0 or -errno and describes the failure in its
 * caller's struct error; only the outermost caller prints it. Any thread. */
#pragma once

struct error {
    char message[2048];
};

/* Sets "MESSAGE: strerror(code)". Takes either sign of code and returns the negative one. */
int error_errno(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Like error_errno, for a message that names the cause itself. */
int error_message(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts "CONTEXT: " before the message that is already there. Returns -code. */
int error_prefix(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Prints "gatehouse: MESSAGE" on standard error, made safe for a terminal. */
void error_print(const struct error *error);

/* The same for a warning or an announcement. */
void notice_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A notice for each line of text, which may be NULL. An indented line continues the one above. */
void notice_print_lines(const char *text);
