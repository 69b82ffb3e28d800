/* What the flat names of a treedef's leaves depend on, as plain values: equal labels mean equal names.
 *
 * Unlike treedefs, labels tell the keys 1, 1.0 and True apart, include custom nodes' own keys, and keep no object of
 * the user's alive. `_core/flat_names.py` remembers names by them. */
#ifndef FT_LABELS_H
#define FT_LABELS_H

#include "model/treedef.h"

/* A pair. Its first item is bytes with three uint32 for each node: its arity, its first leaf, and an index in the
 * second item. That is a tuple of tuples, which hold an exact str or int for each child; children past the end of one
 * are numbered. `own_keys` is as in walk/paths.h, and `key_value` unwraps those that are of other classes than ours. */
PyObject *ft_labels(ft_treedef *treedef, const ft_refs *own_keys, PyObject *key_value);

#endif
