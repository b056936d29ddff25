/* dpkg_version.h - orders Debian's version numbers, as section 5.6.12 of its policy manual does. */
#pragma once

/* Negative, zero or positive, as strcmp. Any text is accepted. */
int dpkg_version_compare(const char *one, const char *other);
