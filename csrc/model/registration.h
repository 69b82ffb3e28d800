/* A registration: how to take apart and rebuild the instances of exactly one class. Immutable. */
#ifndef FT_REGISTRATION_H
#define FT_REGISTRATION_H

#include "model/key_order.h"

typedef struct {
    PyObject *name;      /* borrowed from `storage` */
    Py_ssize_t position; /* among the data fields followed by the static ones */
    Py_ssize_t offset;   /* of its slot, or 0 if it has none */
    _Atomic(unsigned)
        approved[4]; /* the tags of classes that `watch` needs to see no more; the only part that changes */
} ft_field;

/* `_native.pyi` describes the fields that Python sees. The optional ones hold None. */
typedef struct {
    ft_detail base; /* its size is the length of `declared` */
    int kind;
    PyTypeObject *cls;
    PyObject *flatten, *unflatten, *flatten_with_keys;
    PyObject *fields, *static_fields, *storage, *init_names, *guard, *watch;
    PyObject *serialized_name, *bad_result, *shortcut, *shortcut_aux, *shortcut_unless, *shortcut_then;
    char subclasses, compare_aux, call_class, direct, always_guard, entries;
    bool has_slots, has_dict; /* where a dataclass's fields are */
    PyObject *path_keys;      /* a GetAttrKey for each of `fields` */
    PyObject *itself;         /* see `derived` in registration.c */
    PyObject *weakrefs;
    PyObject *getattribute;    /* the class's when it was registered, or NULL */
    _Atomic(uint64_t) checked; /* the class's tag when `direct` was last checked, doubled, plus whether it held */
    uint32_t *by_name;         /* a hash set of indices in `declared`, plus one; at most half full */
    size_t name_mask;
    ft_field declared[];
} ft_registration;

bool ft_check_fields(ft_registration *registration);

/* Whether a dataclass's fields may be read and set where they are stored: no descriptor or __getattribute__ stands
 * before them, and none has been added since it was registered. May wait for a lock. */
FT_INLINE bool ft_fields_are_direct(ft_registration *registration)
{
    /* Relaxed, since the one word is all that the check has to say. */
    uint64_t checked = atomic_load_explicit(&registration->checked, memory_order_relaxed);
    bool current = checked >> 1 && checked >> 1 == ft_type_tag(registration->cls);
    return FT_LIKELY(current) ? checked & 1 : ft_check_fields(registration);
}

/* The field of this name, or NULL. Runs no Python code. */
const ft_field *ft_find_field(ft_registration *registration, PyObject *name);

/* Whether nodes of the two line up child by child, or -1. */
int ft_registration_equal(ft_registration *a, ft_registration *b);

int ft_registration_setup(PyObject *module);

#endif
