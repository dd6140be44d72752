/* cutrace doctor runs small probes under the recorder, and judges by the traces that they leave.
 * What a probe prints about itself only explains a layer's absence. */
#pragma once

#include "tools/input/job.h"
#include "tools/output/print.h"
#include "trace/settings.h"

/* A probe prints each fact as a line: this, a key, a space and the value. */
#define FACT_MARK "cutrace-fact "

struct probe {
    VEC(struct note) facts;
    char *failure;            /* NULL if it ran to its end, or never ran */
    struct coverage coverage; /* of its trace; all zero if it left none */
};

struct examination {
    const char *interpreter; /* NULL if there is no Python */
    unsigned parts_off;
    struct probe driver, python, torch;
};

/* Makes the folder that the probes work in, and holds back signals until doctor_close. */
bool doctor_open(uint64_t timeout_us);
/* Runs `program`, which gets the embedded Python probe as its first argument if `is_python`. */
void doctor_run(struct probe *probe, const char *program, bool is_python, const char *argument);
void doctor_close(void);

/* NULL if the probe did not print it. */
const char *probe_fact(const struct probe *probe, const char *key);
void probe_free(struct probe *probe);

void doctor_describe_machine(struct buffer *out, const struct examination *examination);
void doctor_judge_layers(struct buffer *out, const struct examination *examination);
void doctor_note_frameworks(struct buffer *out, const struct examination *examination);
/* The CUTRACE_* variables and the folder for traces. */
void doctor_note_settings(struct buffer *out);

/* Appends a finding and, unless `fix` is NULL, its remedy on the next line, `indent` columns in. */
__attribute__((format(printf, 4, 5))) void doctor_say(struct buffer *out, int indent,
                                                      const char *fix, const char *format, ...);
