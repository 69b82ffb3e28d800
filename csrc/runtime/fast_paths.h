/* The tests that decide `ft_fast` at import. Each tries one assumption about CPython on sample objects, and compares
 * the outcome with what the public API says. FREETREE_FAST_PATHS=0 in the environment fails them all. */
#ifndef FT_FAST_PATHS_H
#define FT_FAST_PATHS_H

#include "runtime/platform.h"

int ft_fast_paths_setup(void);

/* A dict from each one's name to whether it is in use. */
PyObject *ft_fast_paths_report(void);

#endif
