/* The entries of a dict, and the attributes of an instance, read and written where CPython keeps them.
 *
 * PyDict_Next costs more for each item than all else that a walk does with it, inserting keys one by one is most of a
 * rebuild, and asking an instance for its __dict__ makes one for good. But the layouts are private, so these functions
 * decline unless they have passed their tests on the running interpreter, and every caller can do without them. */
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

/* A new dict with a copy of the model's table, whose `i`th value is `values[places[i]]`, or `values[i]` if `places`
 * is NULL. Steals the values if it succeeds. Only if `ft_fast.copy_dicts`, and for a model that has keys, never lost
 * one, and that nobody can change. */
PyObject *ft_dict_like(PyObject *model, PyObject *const *values, const uint32_t *places);

enum { FT_MOST_INLINE = 32 };

/* Writes the borrowed attributes of an instance that keeps them inline and has no __dict__ yet. Returns how many,
 * at most FT_MOST_INLINE, or -1 for any other object. The caller holds the object's critical section. */
int ft_inline_attributes(PyObject *object, PyObject **names, PyObject **values);

/* Gives its attributes to a new instance that no other thread has seen, if its class has room for these distinct,
 * interned names. Returns whether it did. */
bool ft_set_inline_attributes(PyObject *object, PyObject *const *names, PyObject *const *values, int count);

/* For the tests at import. They compare what the layouts imply with what public calls say, and follow no pointer
 * before the sizes around it have agreed. */
bool ft_dict_layout_fits(PyObject *dict, Py_ssize_t size_of);
bool ft_instance_layout_fits(PyObject *object, PyObject *const *values, int count);

#endif
