/* The releases that the stand-ins imitate. build-stand-ins sets them to an environment's own. */
#ifndef CUSIM_VERSIONS_H
#define CUSIM_VERSIONS_H

#include "../entry_points.h"

#ifndef CUSIM_RUNTIME_VERSION
#define CUSIM_RUNTIME_VERSION CUSIM_CUDA_VERSION
#endif
#define CUSIM_RUNTIME_MAJOR (CUSIM_RUNTIME_VERSION / 1000)

#ifndef CUSIM_CUDNN_MAJOR
#define CUSIM_CUDNN_MAJOR 9
#define CUSIM_CUDNN_MINOR 0
#endif

#ifndef CUSIM_NCCL_VERSION
#define CUSIM_NCCL_VERSION 22809
#endif

#endif
