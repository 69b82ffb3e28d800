/* The entries of a dict, and the attributes of an instance, read where CPython keeps them.
 *
 * PyDict_Next costs more for each item than all else that a walk does with it, and asking an instance for its
 * __dict__ makes one for good. But the layouts are private, so these functions decline unless the interpreter is
 * the very release that they were compiled against, and every caller can do without them. */
#ifndef FT_ENTRIES_H
#define FT_ENTRIES_H

#include "runtime/platform.h"

/* A dict's borrowed items, in order: the `i`th are `keys[i * stride]` and `values[i * stride]`. */
typedef struct {
    PyObject *const *keys, *const *values;
    Py_ssize_t count, stride;
} ft_items;

/* Points `items` at the dict's own table, if that has no gaps. The caller holds the dict's critical section. */
bool ft_dict_entries(PyObject *dict, ft_items *items);

enum { FT_MOST_INLINE = 32 };

/* Writes the borrowed attributes of an instance that keeps them inline and has no __dict__ yet. Returns how many,
 * at most FT_MOST_INLINE, or -1 for any other object. The caller holds the object's critical section. */
int ft_inline_attributes(PyObject *object, PyObject **names, PyObject **values);

#endif
