/* The walker's way with a dict: find or make the key order of its keys, and put its values in that order.
 *
 * Both functions append the values to the walk's leaves, and return the key order's index in the draft, or -1. */
#ifndef FT_DICTS_H
#define FT_DICTS_H

#include "walk/walker.h"

Py_ssize_t ft_walk_dict(ft_walk *walk, PyObject *dict);
Py_ssize_t ft_walk_ordered_dict(ft_walk *walk, PyObject *dict);

#endif
