/* A key order: the keys of a dict, the order of its leaves, and what rebuilds it quickly. Immutable. */
#ifndef FT_KEY_ORDER_H
#define FT_KEY_ORDER_H

#include "runtime/entries.h"
#include "runtime/state.h"

/* Key orders and registrations both start like this, so that a treedef can hash either. */
typedef struct {
    PyObject_VAR_HEAD
    uint64_t hash;
} ft_detail;

typedef enum {
    FT_ORDER_SORTED,        /* leaves in sorted order; the rebuilt dict keeps its insertion order */
    FT_ORDER_INSERTION,     /* both in insertion order */
    FT_ORDER_SORTED_ALWAYS, /* both in sorted order, as in JAX */
} ft_dict_order;

typedef struct {
    ft_detail base; /* its size is the number of keys */
    ft_dict_order dict_order;
    bool plain;                    /* all its keys are */
    atomic_bool has_built;         /* a dict */
    _Atomic(PyObject *) template;  /* made on demand */
    _Atomic(PyObject *) path_keys; /* made on demand */
    PyObject *weakrefs, *itself;   /* see ft_key_order_weakly */
    uint32_t *order;               /* leaf position -> index in `keys` */
    uint32_t *rank;                /* the inverse */
    PyObject *keys[];              /* in insertion order */
} ft_key_order;

/* A plain key is one that the store may keep: comparing, hashing and freeing it run no user code. */
FT_INLINE bool ft_key_is_plain(PyObject *key)
{
    return PyUnicode_CheckExact(key) || PyLong_CheckExact(key) || PyBytes_CheckExact(key);
}

bool ft_plain_keys_equal(PyObject *a, PyObject *b);

/* Whether one key can stand in for the other. Runs no user code. */
FT_INLINE bool ft_same_key(PyObject *a, PyObject *b)
{
    return FT_LIKELY(a == b) || ft_plain_keys_equal(a, b);
}

/* Whether the keys can stand in for the key order's, one by one. Runs no user code. */
FT_INLINE bool ft_items_fit(ft_items items, ft_key_order *key_order)
{
    if (items.count != Py_SIZE(key_order)) {
        return false;
    }
    for (Py_ssize_t i = 0; i < items.count; i++) {
        if (!ft_same_key(items.keys[i * items.stride], key_order->keys[i])) {
            return false;
        }
    }
    return true;
}

/* `registry._order_keys` decides the order of keys that do not simply sort. `hint` is NULL, or a permutation that
 * is likely to sort them. */
ft_key_order *ft_key_order_new(PyObject *const *keys, Py_ssize_t count, ft_dict_order dict_order, PyObject *registry,
                               const uint32_t *hint);

/* A weak reference to a plain key order that no other thread has seen yet. With `lingers`, the key order refers to
 * itself, which keeps it until the collector next finds no other use for it, or its maker clears `itself`. */
PyObject *ft_key_order_weakly(ft_key_order *key_order, bool lingers);

/* Whether the keys are equal in leaf order, or -1. */
int ft_key_order_equal(ft_key_order *a, ft_key_order *b);

/* Sets `dict[key]` for every key, given the values in leaf order. Steals and returns `dict`, which may be NULL. */
PyObject *ft_key_order_fill(ft_key_order *key_order, PyObject *dict, PyObject *const *values);

/* A new dict, given the values in leaf order. Steals them, on failure too. */
PyObject *ft_key_order_dict(ft_key_order *key_order, PyObject *const *values);

/* A dict from each key to its leaf position, in the order of a rebuilt dict. Borrowed. */
PyObject *ft_key_order_template(ft_key_order *key_order);

/* A tuple of DictKeys in leaf order. Borrowed. */
PyObject *ft_key_order_path_keys(ft_key_order *key_order);

int ft_key_order_setup(PyObject *module);

#endif
