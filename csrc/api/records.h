/* Treedefs as Python sees them: a list with a record (kind, arity, detail, aux) for every node and leaf, in the
 * order a walk meets them. Printing, pickling and the other formats are written in Python on top of this. */
#ifndef FT_RECORDS_H
#define FT_RECORDS_H

#include "model/treedef.h"

/* The first `most` records. */
PyObject *ft_records(ft_treedef *treedef, Py_ssize_t most);

/* The inverse, which checks everything. An item may also be a treedef, standing for all of its records. */
ft_treedef *ft_assemble(ft_registry *registry, PyObject *records);

#endif
