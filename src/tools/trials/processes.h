/* The processes that this one has started, and the files that they are writing. */
#pragma once

#include "base/ordmap.h"

typedef VEC(uint64_t) pid_list;

/* Replaces `pids` by all live descendants. Orphans count, if this process is their subreaper. */
void descendants_list(pid_list *pids);
bool pids_have(const pid_list *pids, uint64_t pid);
void pids_signal(const pid_list *pids, int number);

/* Tells a save from a log, which stays open and grows slowly. */
struct file_watch {
    const char *own_folder; /* whose files do not count; a real path */
    struct ordmap files;    /* of struct open_file, by device and inode */
};

/* Looks at the descendants' files again, and says whether one may be part of a save. */
bool file_watch_sees_save(struct file_watch *watch);
