/* PyTorch's two reports. The device is c10::Device: its type, then its index, a byte each. */
#pragma once

#include <stdint.h>

#define REPORT_TENSOR "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

void report_tensor(uint64_t address, int64_t size, uint64_t allocated, uint64_t reserved,
                   uint16_t device) __asm__(REPORT_TENSOR);
void report_oom(int64_t size, uint64_t allocated, uint64_t reserved,
                uint16_t device) __asm__("_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
