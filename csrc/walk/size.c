#include "walk/size.h"

#include "walk/custom.h"
#include "walk/read.h"

enum { NODES_PER_STEP = 64, MOST_STEPS = 1 << 18, STEPS_TO_REMEMBER = 4 };

typedef struct {
    PyObject *address; /* its key in `sizes`; a strong reference */
    Py_ssize_t floor;  /* the size of `pending` below its children */
    Py_ssize_t count;  /* before its children */
} Shared;

typedef struct {
    ft_walk *walk;
    PyObject *is_leaf; /* borrowed, or NULL */
    Py_ssize_t count;  /* the fewest nodes that the tree can have */
    Py_ssize_t steps;  /* that are left */
    PyObject *sizes;   /* a dict: a shared container's address -> the nodes below it, or None while it is open */
    ft_refs kept;      /* those containers, so that no other gets such an address */
    ft_refs pending;
    FT_VECTOR(Shared, 8) open;
} Scout;

static int read_values(ft_walk *walk, PyObject *dict, ft_refs *out)
{
    int status;
    Py_BEGIN_CRITICAL_SECTION(dict);
    ft_items items;
    if ((status = ft_peek_items(dict, &walk->keys, &walk->values, &items)) == 0) {
        ft_keep_column(items.values, items.count, items.stride, &walk->values);
    }
    Py_END_CRITICAL_SECTION();
    return status < 0 ? -1 : ft_refs_defer(&walk->values, 0, out);
}

static int read_registered(Scout *scout, ft_registration *registration, PyObject *object)
{
    ft_refs *out = &scout->pending;
    if (registration->kind == FT_CUSTOM) {
        PyObject *aux = ft_read_custom(registration, object, scout->steps, out, NULL);
        Py_XDECREF(aux);
        return aux ? 0 : -1;
    }
    if (ft_read_dataclass(registration, object, out) < 0) {
        return -1;
    }
    ft_refs_truncate(out, out->size - PyTuple_GET_SIZE(registration->static_fields));
    return 0;
}

/* Counts a container's children, and makes them pending unless they are too many to look at. */
static int open_container(Scout *scout, const ft_type_entry *entry, PyObject *object)
{
    ft_refs *out = &scout->pending;
    Py_ssize_t start = out->size;
    int status;
    if (entry->kind == FT_DATACLASS || entry->kind == FT_CUSTOM) {
        PyObject *registration;
        status = PyWeakref_GetRef(entry->detail, &registration);
        status = status > 0 ? read_registered(scout, (ft_registration *)registration, object) : status;
        Py_XDECREF(registration);
    } else {
        Py_ssize_t length =
            FT_HAS_KEY_ORDER(entry->kind) ? PyDict_GET_SIZE(object) : FT_PEEK(((PyVarObject *)object)->ob_size);
        if (length > scout->steps) {
            scout->count += length;
            return 0;
        }
        status = FT_HAS_KEY_ORDER(entry->kind) ? read_values(scout->walk, object, out)
                 : entry->kind == FT_LIST      ? ft_read_list(object, out)
                 : entry->kind == FT_DEQUE     ? ft_read_deque(object, out, NULL)
                                               : ft_read_tuple(object, out);
    }
    scout->count += out->size - start;
    return status;
}

/* Returns 1 if the container has been met before, and counts it. Otherwise starts to measure it. */
static int recall(Scout *scout, PyObject *object)
{
    PyObject *address = PyLong_FromVoidPtr(object), *size = NULL;
    int known = address ? PyDict_GetItemRef(scout->sizes, address, &size) : -1;
    if (size == Py_None) {
        scout->steps = 0; /* a cycle, which the walk will explain */
    } else if (size) {
        scout->count += PyLong_AsSsize_t(size);
    } else if (known == 0 && PyDict_SetItem(scout->sizes, address, Py_None) == 0 &&
               ft_refs_push(&scout->kept, Py_NewRef(object)) == 0 && FT_RESERVE(&scout->open, 1) == 0) {
        scout->open.at[scout->open.size++] = (Shared){Py_NewRef(address), scout->pending.size, scout->count};
        scout->steps -= STEPS_TO_REMEMBER;
    } else {
        known = -1;
    }
    Py_XDECREF(address);
    Py_XDECREF(size);
    return known;
}

/* A class that the cache does not know counts as a leaf's. Nothing here adds to the cache, so its entries stay put. */
static int visit(Scout *scout, PyObject *object)
{
    const ft_type_entry *entry = ft_cache_find_type(scout->walk->cache, Py_TYPE(object));
    if (!entry || entry->kind <= FT_NONE || (entry->kind == FT_CUSTOM && !scout->walk->repeats)) {
        return 0;
    }
    /* With no reference but its parent's and the scout's, it can come again only inside that parent. */
    int done = Py_REFCNT(object) > 2 ? recall(scout, object) : 0;
    if (!done && scout->is_leaf) {
        PyObject *answer = PyObject_CallOneArg(scout->is_leaf, object);
        done = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
    }
    return done < 0 ? -1 : done || Py_TYPE(object) != entry->type ? 0 : open_container(scout, entry, object);
}

static int close_finished(Scout *scout)
{
    int status = 0;
    while (status == 0 && scout->open.size && scout->open.at[scout->open.size - 1].floor >= scout->pending.size) {
        Shared shared = scout->open.at[--scout->open.size];
        PyObject *size = PyLong_FromSsize_t(scout->count - shared.count);
        status = size ? PyDict_SetItem(scout->sizes, shared.address, size) : -1;
        Py_XDECREF(size);
        Py_DECREF(shared.address);
    }
    return status;
}

/* Whether the tree is surely too large, or -1. */
static int is_too_large(ft_walk *walk, PyObject *is_leaf)
{
    Scout scout = {walk, is_leaf, walk->count, Py_MIN(walk->count / NODES_PER_STEP, MOST_STEPS), .sizes = PyDict_New()};
    FT_VECTOR_INIT(&scout.kept);
    FT_VECTOR_INIT(&scout.pending);
    FT_VECTOR_INIT(&scout.open);
    Py_ssize_t limit = walk->registry->max_nodes, unseen = walk->pending.size;
    int status = scout.sizes ? 0 : -1;
    while (status == 0 && scout.count <= limit && scout.steps-- > 0 && (scout.pending.size || unseen)) {
        PyObject *object =
            scout.pending.size ? scout.pending.at[--scout.pending.size] : Py_NewRef(walk->pending.at[--unseen]);
        status = visit(&scout, object) < 0 ? -1 : close_finished(&scout);
        Py_DECREF(object);
    }
    while (scout.open.size) {
        Py_DECREF(scout.open.at[--scout.open.size].address);
    }
    FT_VECTOR_FREE(&scout.open);
    ft_refs_free(&scout.pending);
    ft_refs_free(&scout.kept);
    Py_XDECREF(scout.sizes);
    if (status < 0 && ft_error_is_ordinary()) { /* the walk will meet it in its place, if at all */
        PyErr_Clear();
        return 0;
    }
    return status < 0 ? -1 : scout.count > limit;
}

int ft_size_check(ft_walk *walk)
{
    /* What is_leaf says of one path tells nothing about another. */
    if (walk->is_leaf && (!walk->repeats || walk->options & FT_WALK_PREDICATE_PATHS)) {
        return 0;
    }
    /* It may keep state, so it gets no extra call unless the tree would be too large without it. */
    int too_large = is_too_large(walk, NULL);
    if (too_large > 0 && walk->is_leaf) {
        too_large = is_too_large(walk, walk->is_leaf);
    }
    return too_large > 0 ? ft_registry_refuse_size(walk->registry) : too_large;
}
