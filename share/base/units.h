/* units.h - clocks, and numbers, durations and sizes as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The wall clock counts from the epoch. The steady clock is monotonic. */
int64_t clock_wall_ms(void);
int64_t clock_steady_ms(void);

/* A whole decimal number from least to most. */
bool number_parse(const char *text, int64_t least, int64_t most, int64_t *value);

/* 90 (seconds), 500ms, 1.5s, 10m, 1h30m, 2d, 1w. */
bool duration_parse(const char *text, int64_t *ms);

/* 4096, 512K, 1.5G, 2GiB, 10MB; each unit is a power of 1024. */
bool size_parse(const char *text, int64_t *bytes);

/* Returned by value, so that `duration_label(ms).text` can be an argument of printf. */
struct label {
    char text[40];
};

struct label duration_label(int64_t ms);  /* 250ms, 41s, 9m22s, 3h05m, 2d04h */
struct label size_label(int64_t bytes);   /* 512B, 1.2M, 640M */
struct label time_label(int64_t wall_ms); /* RFC 3339 in UTC, with milliseconds */
