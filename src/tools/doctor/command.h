/* `cutrace doctor`: says which layers will be recorded on this machine. It runs small programs, the
 * probes, under the recorder, and judges by the traces that they leave. */
#pragma once

#include <stdint.h>

/* Both return an exit status. `python` is NULL for the one on PATH. */
int doctor_command(const char *python, uint64_t timeout_us);
/* The probe of the driver and NVML, which is this program run again with --probe-driver. */
int doctor_probe_driver(void);
