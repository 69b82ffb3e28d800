/* The paths of a treedef's leaves as a sequence that makes each when it is asked for, in time that follows its length.
 * All of a deep tree's paths at once take room that grows as the square of its depth. */
#ifndef FT_LAZY_PATHS_H
#define FT_LAZY_PATHS_H

#include "model/treedef.h"

/* `own_keys` is as in walk/paths.h. */
PyObject *ft_lazy_paths_new(ft_treedef *treedef, const ft_refs *own_keys);

int ft_lazy_paths_setup(PyObject *module);

#endif
