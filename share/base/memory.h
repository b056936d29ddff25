/* memory.h - allocation that cannot fail: without memory the process aborts, and a run dies with
 * its supervisor. Callers bound whatever a run can make large. Any thread. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

/* Zeroed. */
void *memory_new(size_t size) ALLOCATES;
void *memory_resize(void *array, size_t count, size_t size) ALLOCATES;

/* Copies size bytes and adds a NUL. */
void *memory_copy(const void *bytes, size_t size) ALLOCATES;

/* NULL for NULL. */
char *string_copy(const char *text);
char *string_format(const char *format, ...) __attribute__((format(printf, 1, 2))) ALLOCATES;
