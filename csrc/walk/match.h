/* The matcher: reads a tree down to the leaves of a treedef, by the treedef's own rules. */
#ifndef FT_MATCH_H
#define FT_MATCH_H

#include "model/treedef.h"

/* Appends what `tree` has at each of the treedef's leaves. This only detects a mismatch; the treedef's
 * `_explain_mismatch` method words the error, about tree number `tree_index`. */
int ft_match(ft_treedef *treedef, PyObject *tree, Py_ssize_t tree_index, ft_refs *out);

/* Collects the `own_keys` of paths.h from `tree`, as far as it matches. */
int ft_match_own_keys(ft_treedef *treedef, PyObject *tree, ft_refs *own_keys);

#endif
