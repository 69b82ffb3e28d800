/* The C half of Registry: its options, its table and store, and the walker's way to look a class up. */
#ifndef FT_REGISTRY_H
#define FT_REGISTRY_H

#include "model/registration.h"
#include "runtime/dict_changes.h"

#include "core/table.h" /* after Python.h, which must come before any system header */

/* Node counts and positions fit in 32 bits with room to add two of them. */
#define FT_MOST_NODES INT32_MAX

typedef struct ft_registry {
    PyObject_HEAD
    struct ft_registry *parent; /* borrowed from `above`, or NULL */
    struct ft_registry *above;  /* the parent, or else a registry that a resolver borrows from; or NULL */
    ft_table *table;            /* class address -> id; Python writes it through cffi */
    PyObject *registrations;    /* a dict, id -> registration; ids are never reused */
    struct ft_store *store;
    PyTypeObject *treedef_type;
    _Atomic(PyObject *) followed; /* another library's dict of node types, which a resolver reads; or NULL */
    Py_ssize_t max_depth, max_nodes;
    unsigned builtins; /* a bit for each built-in kind that is a node */
    ft_dict_order dict_order;
    char pair_dicts; /* the kinds of dict match one another, key by key; otherwise an OrderedDict's order counts */
} ft_registry;

typedef struct {
    ft_kind kind;
    ft_registration *registration; /* a strong reference, for the kinds that have one */
    PyObject *signs;               /* NULL, or for a leaf that may yet become a node, a strong reference to its tuple */
} ft_classification;

/* A strong reference to the registration of exactly `type`, here or in an ancestor: 1 if there is one, 0 or -1. */
int ft_registry_find(ft_registry *registry, PyTypeObject *type, ft_registration **found);

/* Decides what instances of `type` are. May run Python code. */
int ft_registry_classify(ft_registry *registry, PyTypeObject *type, ft_classification *classification);

/* Whether a leaf's class must be classified again, or -1. Another library announces no registration, so each sign is
 * either its own test, to be called with the class, or the name of its module, which is not imported yet. */
int ft_signs_show(PyObject *signs, PyTypeObject *type);

#define FT_CHANGING UINT64_MAX

/* A number that differs after any change to the registry or those above it, or FT_CHANGING during one. */
FT_INLINE uint64_t ft_registry_version(ft_registry *registry)
{
    uint64_t sum = 0, odd = 0;
    for (; registry; registry = registry->above) {
        uint64_t version = ft_table_version(registry->table);
        sum += version;
        odd |= version & 1;
        PyObject *followed = atomic_load_explicit(&registry->followed, memory_order_acquire); /* of its watching */
        if (FT_UNLIKELY(followed)) {
            sum += ft_mix(0, ft_dict_stamp(followed) + 1);
        }
    }
    return odd ? FT_CHANGING : sum;
}

/* Checks a `registry=` argument, where None is the default registry. Borrowed. */
ft_registry *ft_registry_from(PyObject *argument);

int ft_registry_refuse_size(ft_registry *registry);

int ft_registry_setup(PyObject *module);

#endif
