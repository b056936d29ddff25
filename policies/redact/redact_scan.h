/* redact_scan.h - the scanner's state, and the steps that its parts share. Internal to
 * policies/redact. Any thread.
 *
 * A hide function marks a secret and returns where scanning resumes. So does a scan function, or
 * NULL if it does not apply. A run chooses the text, so scanning must take linear time. */
#pragma once

#include "policies/redact/redact.h"

#include <stdint.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define KEY_BYTES LETTERS DIGITS "_-"
#define NAME_BYTES KEY_BYTES "."
#define BLANKS " \t\r\n"
#define VALUE_ENDS BLANKS "'\"`;&|<>()"

/* What an option's value is. A pair is USER:PASSWORD, and an assignment is NAME=SECRET. */
enum expected_value { EXPECT_NOTHING, EXPECT_SECRET, EXPECT_PAIR, EXPECT_ASSIGNMENT };

struct found_secret {
    const char *from;
    const char *to;
    bool document; /* a here-document's body */
};

enum { MAX_WAITING_DOCUMENTS = 8 };

struct here_document {
    const char *delimiter;
    size_t length;
    bool strips_tabs;
};

struct redact_scan {
    bool file; /* the text is a file's content, and not something for the history */

    /* These carry over from one word of an argv to the next. */
    uint64_t options; /* a bit for each row of program_options whose program has been named */
    bool setting;     /* the command has the word `set` */
    bool searching;   /* it is grep or the like */
    enum expected_value expected;

    /* These are for one text. */
    const char *text;
    bool one_value;      /* not a script: a leading NAME=VALUE takes all the text */
    struct buffer found; /* of struct found_secret, in any order */
    bool in_sql;         /* the statement has a keyword that can lead to PASSWORD */
    bool in_eval;        /* within eval '...', where a quote is written in several bytes */
    const char *echoed;  /* the arguments of the echo or printf that began this pipeline */
    struct here_document waiting[MAX_WAITING_DOCUMENTS]; /* their bodies follow this line */
    size_t waiting_count;
    unsigned unterminated; /* how often << had no terminator */
};

bool scan_is_word(const char *name, size_t length, const char *word);
const char *scan_skip_quote(const char *at);

const char *scan_hide(struct redact_scan *scan, const char *from, const char *to);
const char *scan_hide_value(struct redact_scan *scan, const char *from, const char *to,
                            enum expected_value what);

/* Hides a value in shell or JSON quoting. An unexpanded $VARIABLE or substitution is kept: it
 * holds no secret, and shows where the secret came from. */
const char *scan_hide_written(struct redact_scan *scan, const char *at, enum expected_value what);

/* The value of an option that ends at `at`: the next word here, or of the argv. */
const char *scan_hide_next(struct redact_scan *scan, const char *at, enum expected_value what);

/* A value that is in the same word as its name. */
const char *scan_hide_attached(struct redact_scan *scan, const char *name, const char *value,
                               enum expected_value what);
