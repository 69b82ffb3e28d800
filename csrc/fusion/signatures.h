/* Sorts the calls of a map into groups that one trace of the function can serve. */
#ifndef FT_FUSION_SIGNATURES_H
#define FT_FUSION_SIGNATURES_H

#include "runtime/state.h"

extern PyMethodDef ft_signature_functions[];

#endif
