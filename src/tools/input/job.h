/* Groups the traces at a PATH into jobs, and picks one job's processes. */
#pragma once

#include "tools/input/trace.h"

/* One process, as the header of its trace tells of it. */
struct member {
    char *path;
    struct identity identity;
    struct summary summary;
    bool has_summary;
    enum ending ending;
    uint64_t file_size;
    uint64_t neighbours_kill_ns; /* when a process of its job and host last saw an OOM kill, or 0 */
};

struct job {
    VEC(struct member) members; /* by rank, then by start */
    size_t other_jobs;          /* in the same folder */
    uint64_t absent_ranks;      /* of its world size, those with no trace there */
};

struct job_request {
    const char *path;
    const char *name;    /* NULL for the newest job */
    uint64_t rank;       /* UNKNOWN for all */
    uint64_t pid;        /* 0 for all */
    bool takes_previous; /* the job before that one, if there is any */
};

/* Reads headers only. Appends a line to `complaints` for each file that it cannot use, and
 * returns false, with a line that says why, if nothing is left. */
bool job_find(struct job *job, const struct job_request *request, struct buffer *complaints);
/* Appends such a line. */
void job_complain(struct buffer *complaints, const char *path, const char *problem);
/* Brings up to date the rows of processes that left no final summary. */
void job_refresh(struct job *job);
/* Whether it got past its last failure. */
bool member_went_on(const struct member *member);
/* The first to fail, one that went on coming after any that did not; or else the one with the
 * highest peak. */
const struct member *job_principal(const struct job *job);
/* The first to start. */
const struct member *job_earliest(const struct job *job);
void job_free(struct job *job);
