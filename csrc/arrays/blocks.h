/* The native parts of `split`: finding large arrays, choosing where new ones get their memory, and filling them. */
#ifndef FT_BLOCKS_H
#define FT_BLOCKS_H

#include "runtime/state.h"

extern PyMethodDef ft_block_functions[];

#endif
