/* `cutrace doctor` says which layers will be recorded on this machine. It runs small programs, the
 * probes, under the recorder. A layer counts as recorded only if a probe's trace holds it, and what
 * a probe prints only explains why not. */
#pragma once

#include "base/text.h"
#include "tools/input/job.h"
#include "tools/output/print.h"
#include "trace/settings.h"

/* Both return an exit status. `python` is NULL for the one on PATH. */
int doctor_command(const char *python, uint64_t timeout_us);
/* The probe of the driver and NVML, which is this program run again with --probe-driver. */
int doctor_probe_driver(void);

/* A probe prints each fact as a line: this, a key, a space and the value. */
#define FACT_PREFIX "cutrace-fact "

struct probe {
    char *output;
    VEC(struct note) facts;   /* they point into `output` */
    char *failure;            /* NULL if it ran to its end, or never ran */
    struct coverage coverage; /* of its trace; all zero if it left none */
    enum walk_state walk;
};

struct probes {
    const char *interpreter; /* NULL if there is no Python */
    struct probe driver, python, torch;
};

/* Makes the folder that the probes work in, and blocks signals until probes_end. */
bool probes_begin(uint64_t timeout_us);
/* Runs try_python.py with `python`, or if that is NULL this program's doctor command. */
void probe_run(struct probe *probe, const char *python, const char *argument);
void probes_end(void);

/* NULL if the probe did not print it. */
const char *probe_fact(const struct probe *probe, const char *key);
void probe_free(struct probe *probe);

void doctor_describe_machine(struct text *out, const struct probes *probes);
void doctor_judge_layers(struct text *out, const struct probes *probes);
void doctor_add_notes(struct text *out, const struct probes *probes);

/* Appends a finding and, unless `fix` is NULL, its remedy on the next line, `indent` columns in. */
PRINTF(4)
void doctor_add_finding(struct text *out, int indent, const char *fix, const char *format, ...);
