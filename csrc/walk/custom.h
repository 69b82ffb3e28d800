/* Reading a custom node, through its own functions. */
#ifndef FT_CUSTOM_H
#define FT_CUSTOM_H

#include "model/registration.h"
#include "runtime/vector.h"

/* Appends the children. Calls the flatten function, or the keyed one if `keys` is not NULL; `*keys` then gets a tuple
 * with a key for each child. Returns the aux data, as a node stores it. */
PyObject *ft_read_custom(ft_registration *registration, PyObject *object, Py_ssize_t most, ft_refs *out,
                         PyObject **keys);

FT_INLINE bool ft_has_own_keys(ft_kind kind, PyObject *detail)
{
    return kind == FT_CUSTOM && ((ft_registration *)detail)->flatten_with_keys != Py_None;
}

#endif
