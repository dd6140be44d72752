/* cutrace, a flight recorder for GPU memory. A program needs nothing from here to be traced. */
#ifndef CUTRACE_H
#define CUTRACE_H

#define CUTRACE_VERSION "0.1.0"

#endif
