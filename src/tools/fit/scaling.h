/* The largest trial's blocks, each with the curve that its counterparts in the other trials give
 * it. That is the job at any size. */
#pragma once

#include "tools/fit/curve.h"
#include "tools/fit/trial.h"

/* Why a curve is only a guess. */
enum doubt {
    DOUBT_NONE,
    DOUBT_NO_CURVE, /* the block's sizes follow none */
    DOUBT_COUNT,    /* its site has more or fewer blocks at another size */
    DOUBT_VARIES,   /* its site's blocks differ from step to step */
    DOUBTS,
};

/* A sum over rows, which takes scratch memory for a moment just after its result is made. */
struct reduction {
    uint64_t columns; /* 0 if the block is no such result */
    uint32_t item_size;
    uint32_t input; /* a request */
};

/* The blocks of one site that have one curve. */
struct scaled_request {
    struct curve curve;
    uint32_t site;
    enum doubt doubt;
    double guessed;    /* the part of its bytes that the doubt is about */
    bool is_workspace; /* cuDNN's, which makes do with less when memory is short */
    struct reduction sum;
    /* Of a kept result, or else 0: the bytes of them all, and those before it for each unit of
     * size. */
    double whole, before;
};

struct scaling {
    struct trial *trial;
    VEC(struct scaled_request) requests;
    VEC(uint32_t) request_of; /* for each of the trial's blocks */
    struct curve leak;        /* what each step leaves behind, in a trial that was cut */
    uint32_t leak_stack;      /* of most of that */
};

/* pairing.h fills it, then this, then doubts.h. */
void scaling_find_workspaces(struct scaling *scaling);
void scaling_free(struct scaling *scaling);

/* Of the request's sum; 0 if it takes none. */
double scratch_bytes(const struct scaling *scaling, const struct scaled_request *request,
                     uint64_t size);

enum counted { ALL_REQUESTS, CERTAIN_REQUESTS };

struct peak {
    double bytes;
    size_t change;  /* the one that reaches it */
    double scratch; /* the part of the bytes that a sum takes then */
};

/* The most that is alive at once at `size`, with no rounding and none of cuDNN's workspaces. */
struct peak scaling_peak(const struct scaling *scaling, uint64_t size, enum counted counted);

/* Whether most that grows has another dimension first, where a batch size would be. */
bool size_is_length(const struct scaling *scaling);

typedef VEC(uint32_t) index_list;

/* The blocks that are alive just after a change. */
index_list scaling_alive(const struct scaling *scaling, size_t change);

static inline const struct scaled_request *request_of(const struct scaling *scaling, size_t block)
{
    return &scaling->requests.items[scaling->request_of.items[block]];
}

static inline bool request_grows(const struct scaled_request *request)
{
    return curve_at(&request->curve, 4) != curve_at(&request->curve, 2);
}

static inline double request_bytes(const struct scaled_request *request, uint64_t size)
{
    double bytes = curve_at(&request->curve, (double)size);
    double left = request->whole - request->before * (double)size;
    bytes = request->whole > 0 && left < bytes ? left : bytes;
    return bytes < 1 ? 1 : bytes < (double)LARGEST_SIZE ? bytes : (double)LARGEST_SIZE;
}
