/* The type Stream. */
#ifndef FT_STREAM_H
#define FT_STREAM_H

#include "executor/types.h"

extern PyType_Spec ft_stream_spec;

#endif
