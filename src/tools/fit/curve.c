#include "tools/fit/curve.h"

#include "core/pytorch/conf.h"

#include <math.h>

/* The lowest and highest powers, simplest first. */
static const struct form {
    size_t lowest, highest;
} forms[] = {{0, 0}, {1, 1}, {2, 2}, {3, 3}, {4, 4}, {0, 1}, {1, 2}, {0, 2}};

/* By Newton's divided differences, through points that are far apart. */
static struct curve interpolate(const struct points *points, struct form form)
{
    size_t degree = form.highest - form.lowest, last = points->count - 1;
    const size_t chosen[] = {last, 0, last / 2};
    double x[COUNT_OF(chosen)], y[COUNT_OF(chosen)];
    for (size_t i = 0; i < COUNT_OF(chosen); i++) {
        x[i] = points->sizes[chosen[i]];
        y[i] = points->bytes[chosen[i]] / pow(x[i], (double)form.lowest);
    }
    double slope = degree ? (y[1] - y[0]) / (x[1] - x[0]) : 0;
    double bend = degree > 1 ? ((y[2] - y[0]) / (x[2] - x[0]) - slope) / (x[2] - x[1]) : 0;
    const double terms[] = {y[0] - slope * x[0] + bend * x[0] * x[1], slope - bend * (x[0] + x[1]),
                            bend};
    struct curve curve = {0};
    memcpy(curve.terms + form.lowest, terms, (degree + 1) * sizeof *terms);
    return curve;
}

static bool passes_through(const struct curve *curve, const struct points *points)
{
    double tolerance = points->are_rounded ? BLOCK_GRAIN - 1 : 0.25;
    for (size_t i = 0; i < points->count; i++)
        if (fabs(curve_at(curve, points->sizes[i]) - points->bytes[i]) > tolerance)
            return false;
    return true;
}

bool curve_fit(struct curve *curve, const struct points *points)
{
    for (const struct form *form = forms; form < forms + COUNT_OF(forms); form++) {
        /* Two blocks that are paired by mistake may well differ by the square of their sizes. */
        if (points->count < max_u64(form->highest - form->lowest + 2, form->highest > 1 ? 3 : 0))
            continue;
        *curve = interpolate(points, *form);
        /* No block shrinks for ever. */
        if (curve->terms[form->highest] > 0 && passes_through(curve, points))
            return true;
    }
    return false;
}

struct curve curve_above(const struct points *points)
{
    const double *sizes = points->sizes, *bytes = points->bytes;
    size_t last = points->count - 1;
    double ratio = bytes[0] / sizes[0], slope = last ? 0 : ratio;
    bool bends_up = last > 1;
    for (size_t i = 1; i <= last; i++) {
        bends_up &= bytes[i] / sizes[i] > ratio;
        ratio = fmax(ratio, bytes[i] / sizes[i]);
        slope = fmax(slope, (bytes[i] - bytes[i - 1]) / (sizes[i] - sizes[i - 1]));
    }
    slope = fmin(slope, ratio);
    struct curve curve = {0};
    double power = bends_up ? round(log(bytes[last] / bytes[0]) / log(sizes[last] / sizes[0])) : 1;
    if (power > 1) {
        power = fmin(power, POWERS - 1);
        curve.terms[(size_t)power] = bytes[last] / pow(sizes[last], power);
    } else {
        curve.terms[0] = fmax(0, bytes[last] - slope * sizes[last]);
        curve.terms[1] = slope;
    }
    return curve;
}
