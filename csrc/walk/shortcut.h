/* A custom node that is a plain record of fields, read and rebuilt without calling its functions.
 *
 * `_native.pyi` gives the rules. Whatever they do not cover is declined, and left to the functions. */
#ifndef FT_SHORTCUT_H
#define FT_SHORTCUT_H

#include "model/registration.h"
#include "runtime/vector.h"

/* Appends the children and returns the aux data. NULL with no exception declines, and appends nothing. */
PyObject *ft_shortcut_read(ft_registration *registration, PyObject *object, ft_refs *out);

/* Where in `aux` the shortcut's static values are, or NULL to decline. */
PyObject *const *ft_shortcut_statics(ft_registration *registration, PyObject *aux, PyObject *const *children,
                                     Py_ssize_t count);

#endif
