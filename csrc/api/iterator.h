/* tree_iter: a walk that stops whenever it has a leaf. */
#ifndef FT_ITERATOR_H
#define FT_ITERATOR_H

#include "model/registry.h"

PyObject *ft_iterator_new(ft_registry *registry, PyObject *tree, PyObject *is_leaf);

int ft_iterator_setup(PyObject *module);

#endif
