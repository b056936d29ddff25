/* accounts.h - a system's files of users and groups. Each function writes them into `layer`, a tree
 * that gatehouse alone writes, and returns 0 or -errno. */
#pragma once

#include "share/base/string_list.h"

/* An image's files, with an entry for this user and this user's group. */
int accounts_add_user(const char *image, const char *layer, const char *home);

/* An /etc/shadow and /etc/gshadow for the host's accounts, with no passwords. useradd needs those
 * files, and the host's are never opened. */
int accounts_replace_shadow(const char *layer);

/* Each of the four files that the trees have, with the accounts that only the host has. */
int accounts_merge_host(const struct string_list *trees, const char *layer);
