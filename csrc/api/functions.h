/* The module's functions. Python passes every argument by position; `_native.pyi` names them. */
#ifndef FT_FUNCTIONS_H
#define FT_FUNCTIONS_H

#include "walk/walker.h"

/* How `align` and `map` line trees up. */
enum {
    FT_PLAIN = 0,
    FT_WITH_PATH = FT_WALK_KEYED,
    FT_IS_LEAF_TAKES_PATH = FT_WALK_KEYED | FT_WALK_PREDICATE_PATHS,
    FT_KEEP_HOLES = FT_WALK_HOLES,
    FT_NO_PATHS = 8,
    FT_KEYS_ONLY = FT_WALK_KEYED | FT_NO_PATHS, /* collect custom nodes' own keys, for `align_labelled` */
    FT_LAZY_PATHS = 16,                         /* a deep tree's paths come as in lazy_paths.h, not as a tuple */
    FT_STRICT = 32, /* the other trees must have the first one's structure, not just start with it */
    FT_EVERY_MODE = 63,
};

extern PyMethodDef ft_functions[];

#endif
