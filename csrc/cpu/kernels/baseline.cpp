// SSE2 on x86, NEON on Arm: what target.h chooses by default.
#include "cpu/kernels/compiled.h"
