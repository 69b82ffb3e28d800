/* The type Pool. */
#ifndef FT_POOL_H
#define FT_POOL_H

#include "executor/types.h"

extern PyType_Spec ft_pool_spec;

#endif
