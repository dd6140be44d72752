/* Opens the folder for traces safely, although other users may be able to put links in its path. */
#pragma once

#include <errno.h>

/* The path leads through someone else's link, in a folder where others can put one. */
#define FOLDER_UNTRUSTED_LINK (-ELOOP)

/* Opens a folder for the *at calls, and creates what is missing of it. Returns the descriptor, or
 * -errno. */
int folder_open(const char *path);
const char *folder_reason(int error);
