/* A treedef: an immutable flat array of a tree's containers, in the order a walk meets them.
 *
 * Leaves take no space. Each node records how many leaves come before it, so after `n` leaves the next thing
 * in the tree is the next node if its `first_leaf` is `n`, and another leaf if not. */
#ifndef FT_TREEDEF_H
#define FT_TREEDEF_H

#include "model/registry.h"
#include "runtime/vector.h"

typedef struct {
    uint32_t arity;
    uint32_t first_leaf;
    uint32_t kind : 4;
    uint32_t detail : 28; /* in `refs`: its key order or registration, or 0 */
    uint32_t aux;         /* in `refs`: aux data, static fields, default factory, maxlen or attributes */
} ft_node;

/* How many nodes and leaves come before some subtree. */
typedef struct {
    uint32_t node, leaf;
} ft_place;

typedef struct {
    PyObject_VAR_HEAD
    ft_registry *registry;
    PyObject *weakrefs;
    _Atomic(Py_hash_t) hash;          /* or FT_NO_HASH until it is asked for */
    _Atomic(ft_place *) child_places; /* where each child of the root starts; made on demand */
    uint32_t node_count, leaf_count, ref_count;
    PyObject **refs; /* what the nodes share; refs[0] is None */
    ft_node nodes[]; /* ends with a sentinel whose `first_leaf` is never reached */
} ft_treedef;

/* How many of the `wanted` things that follow the first `leaf` leaves are leaves, given the next node. */
FT_INLINE uint32_t ft_leaf_run(const ft_node *next, uint32_t leaf, uint32_t wanted)
{
    return Py_MIN(wanted, next->first_leaf - leaf);
}

/* A node's place in the tree with leaves counted too, which is how Python refers to it. */
FT_INLINE Py_ssize_t ft_position(const ft_treedef *treedef, const ft_node *node)
{
    return node - treedef->nodes + node->first_leaf;
}

/* A dataclass's aux data is the tuple of its static values, except that a lone one is stored bare: that is the
 * usual case, and a tuple for it would be a quarter of the cost of flattening. Python always sees a tuple. */
FT_INLINE bool ft_aux_is_bare(ft_kind kind, PyObject *detail)
{
    return kind == FT_DATACLASS && PyTuple_GET_SIZE(((ft_registration *)detail)->static_fields) == 1;
}

/* The static values of a dataclass, given where its aux data is stored. */
FT_INLINE PyObject *const *ft_static_values(ft_registration *registration, PyObject *const *aux)
{
    return ft_aux_is_bare(FT_DATACLASS, (PyObject *)registration) ? aux : ((PyTupleObject *)*aux)->ob_item;
}

/* A node whose registration has `entries` stores the pair (aux data, a tuple of path entries or None). */
FT_INLINE bool ft_has_entries(ft_kind kind, PyObject *detail)
{
    return kind == FT_CUSTOM && ((ft_registration *)detail)->entries;
}

/* A treedef in the making. */
typedef struct {
    FT_VECTOR(ft_node, 16) nodes;
    ft_refs refs;
} ft_draft;

FT_INLINE void ft_draft_init(ft_draft *draft)
{
    FT_VECTOR_INIT(&draft->nodes);
    FT_VECTOR_INIT(&draft->refs);
    draft->refs.at[draft->refs.size++] = Py_NewRef(Py_None);
}

FT_INLINE void ft_draft_free(ft_draft *draft)
{
    FT_VECTOR_FREE(&draft->nodes);
    ft_refs_free(&draft->refs);
}

/* Steals `object`, and returns its index in `refs`, or -1. NULL counts as a failure already reported. */
Py_ssize_t ft_draft_keep(ft_draft *draft, PyObject *object);

enum { FT_NO_HASH = -1 };

Py_hash_t ft_draft_hash(const ft_draft *draft, Py_ssize_t leaf_count);
Py_hash_t ft_treedef_hash(ft_treedef *treedef);

/* Moves the draft's references into a new treedef. */
ft_treedef *ft_draft_finish(ft_draft *draft, ft_registry *registry, Py_ssize_t leaf_count, Py_hash_t hash);

/* Whether `aux` equals the aux data of `node`, or -1 with an error that says where. */
int ft_treedef_aux_equal(ft_treedef *treedef, const ft_node *node, PyObject *aux);

int ft_treedef_equal(ft_treedef *a, ft_treedef *b);

/* The methods come from the floors above this file. */
int ft_treedef_setup(PyObject *module, PyMethodDef *methods);

#endif
