/* What a trace says about its process and its GPUs, apart from memory. */
#pragma once

#include "recorder/capture/driver.h"
#include "recorder/python/stack.h"

struct process_facts {
    bool simulated, comes_first;
    int driver_version;
    enum python_support python;
    char python_version[32];
};

struct process_facts facts_gather(void);
void facts_record(const struct process_facts *facts);
/* Notices an interpreter that was loaded after recording began. */
void facts_look_for_python(void);

/* Describes a device to the trace, the first time that it is used. */
void facts_describe_device(int device);
/* Records the device's free memory: at each of its first calls, then at most once a second. */
void facts_sample_device(int device);
