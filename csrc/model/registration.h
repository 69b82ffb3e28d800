/* A registration: how to take apart and rebuild the instances of exactly one class. Immutable. */
#ifndef FT_REGISTRATION_H
#define FT_REGISTRATION_H

#include "model/key_order.h"

typedef struct {
    PyObject *name;      /* borrowed from `storage` */
    Py_ssize_t position; /* among the data fields followed by the static ones */
    Py_ssize_t offset;   /* of its slot, or 0 if it has none */
} ft_field;

/* `_native.pyi` describes the fields that Python sees. The optional ones hold None. */
typedef struct {
    ft_detail base; /* its size is the length of `declared` */
    int kind;
    PyTypeObject *cls;
    PyObject *flatten, *unflatten, *flatten_with_keys;
    PyObject *fields, *static_fields, *storage, *init_names, *guard;
    PyObject *serialized_name, *bad_result, *shortcut, *shortcut_aux;
    char subclasses, compare_aux, call_class, direct, always_guard, entries;
    bool has_slots, has_dict; /* where a dataclass's fields are */
    PyObject *path_keys;      /* a GetAttrKey for each of `fields` */
    PyObject *itself;         /* see `derived` in registration.c */
    PyObject *weakrefs;
    ft_field declared[];
} ft_registration;

/* Whether nodes of the two line up child by child, or -1. */
int ft_registration_equal(ft_registration *a, ft_registration *b);

int ft_registration_setup(PyObject *module);

#endif
