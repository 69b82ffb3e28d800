/* Everything of the package's Python that C calls by itself, rather than being given it by a call or a registration.
 * C detects; Python decides the rare cases and words the errors. A dialect overrides the methods on its own registry
 * and treedef classes.
 *
 * Each row is a method's name and the Py_BuildValue format of its arguments. */
#ifndef FT_UPCALLS_H
#define FT_UPCALLS_H

#include "runtime/platform.h"

/* On a registry. */

/* (cls) -> the registration of a class that has no exact one; None for a leaf; or its signs, for a leaf for now */
#define FT_RESOLVE "_meet", "(O)"
/* (keys) -> their indices in leaf order, for keys that do not simply sort */
#define FT_ORDER_KEYS "_order_keys", "(O)"
/* (path, depth at which the container first came, its class) -> exception */
#define FT_EXPLAIN_CYCLE "_explain_cycle", "(OnO)"
/* (exception, path) -> None, having noted on the exception the path of the node that was refused */
#define FT_BLAME_NODE "_blame_node", "(OO)"

/* On a treedef. */

/* (position, kind of mismatch, what was found, subtree, tree, tree's index) -> exception */
#define FT_EXPLAIN_MISMATCH "_explain_mismatch", "(nsOOOn)"
/* (unequal treedef, its tree, tree's index) -> exception */
#define FT_EXPLAIN_UNEQUAL "_explain_unequal", "(OOn)"
/* (position, what == raised) -> exception */
#define FT_EXPLAIN_UNCOMPARABLE "_explain_uncomparable", "(nO)"
/* (exception, leaf's index, tree) -> None, having noted the leaf's path on the exception */
#define FT_BLAME_LEAF "_blame_leaf", "(OnO)"

/* On a stream. */

/* (items' failures, source's error, items fed, job's error, cancelled, collect) -> what it ends with, or None */
#define FT_EXPLAIN_END "_explain", "(OOKOOO)"

/* Returns a new reference, or NULL. Any Python code may run. */
#define FT_UPCALL(receiver, row, ...) PyObject_CallMethod((PyObject *)(receiver), row, __VA_ARGS__)

#endif
