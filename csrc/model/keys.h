/* The four classes that key paths are made of. */
#ifndef FT_KEYS_H
#define FT_KEYS_H

#include "runtime/state.h"

typedef enum { FT_SEQUENCE_KEY, FT_DICT_KEY, FT_ATTRIBUTE_KEY, FT_FLAT_INDEX_KEY } ft_key_kind;

PyObject *ft_key_new(ft_key_kind kind, PyObject *value);
PyObject *ft_key_from_index(ft_key_kind kind, Py_ssize_t index);

int ft_keys_setup(PyObject *module);

#endif
