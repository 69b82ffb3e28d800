#include "walk/match.h"

#include "runtime/upcalls.h"
#include "walk/custom.h"
#include "walk/read.h"

typedef struct {
    ft_treedef *treedef;
    ft_refs *out;
    ft_refs *own_keys;    /* or NULL */
    ft_refs keys, values; /* scratch space for one dict */
    const char *problem;  /* the kind of mismatch, once there is one */
    PyObject *got;        /* and what was there instead */
} Matcher;

/* Steals `got`. Returns -1, which without an exception means a mismatch. */
static int mismatch(Matcher *matcher, const char *problem, PyObject *got)
{
    matcher->problem = got ? problem : NULL;
    matcher->got = got;
    return -1;
}

/* Places the values of a dict whose keys come in another order, or are only equal to the key order's. */
static int place_by_key(Matcher *matcher, ft_key_order *key_order)
{
    Py_ssize_t count = matcher->keys.size, start = matcher->out->size;
    bool same = count == Py_SIZE(key_order);
    PyObject *positions = same ? ft_key_order_template(key_order) : NULL;
    if (same && !positions) {
        return -1;
    }
    for (Py_ssize_t i = 0; same && i < count; i++) {
        matcher->out->at[matcher->out->size++] = NULL;
    }
    for (Py_ssize_t i = 0; same && i < count; i++) {
        PyObject *position;
        if (PyDict_GetItemRef(positions, matcher->keys.at[i], &position) < 0) {
            return -1;
        }
        size_t index = position ? PyLong_AsSize_t(position) : SIZE_MAX;
        Py_XDECREF(position);
        if ((same = index < (size_t)count && !matcher->out->at[start + index])) {
            matcher->out->at[start + index] = Py_NewRef(matcher->values.at[i]);
        }
    }
    if (!same) {
        return mismatch(matcher, "keys", ft_refs_pop_tuple(&matcher->keys, 0));
    }
    ft_refs_truncate(&matcher->keys, 0);
    ft_refs_truncate(&matcher->values, 0);
    return 0;
}

FT_INLINE int read_dict(Matcher *matcher, ft_key_order *key_order, PyObject *dict)
{
    int fit = ft_read_dict_if_fits(dict, key_order, &matcher->keys, &matcher->values, matcher->out, true);
    return fit > 0 ? 0 : fit < 0 ? -1 : place_by_key(matcher, key_order);
}

/* For a registry that does not pair dicts, where an OrderedDict's order is part of its structure. */
static int read_in_order(Matcher *matcher, ft_key_order *key_order, PyObject *dict)
{
    int same = ft_read_ordered_dict(dict, &matcher->keys, &matcher->values) < 0
                   ? -1
                   : matcher->keys.size == Py_SIZE(key_order);
    for (Py_ssize_t i = 0; same > 0 && i < Py_SIZE(key_order); i++) {
        same = PyObject_RichCompareBool(key_order->keys[key_order->order[i]], matcher->keys.at[i], Py_EQ);
    }
    if (same == 0) {
        return mismatch(matcher, "keys", ft_refs_pop_tuple(&matcher->keys, 0));
    }
    if (same < 0 || FT_RESERVE(matcher->out, Py_SIZE(key_order)) < 0) {
        return -1;
    }
    ft_copy_refs(matcher->out->at + matcher->out->size, matcher->values.at, Py_SIZE(key_order));
    matcher->out->size += Py_SIZE(key_order);
    ft_refs_truncate(&matcher->keys, 0);
    ft_refs_truncate(&matcher->values, 0);
    return 0;
}

/* Steals `aux`. */
static int check_aux(Matcher *matcher, const ft_node *node, PyObject *aux)
{
    bool bare = ft_aux_is_bare(node->kind, matcher->treedef->refs[node->detail]);
    int equal = aux ? ft_treedef_aux_equal(matcher->treedef, node, bare ? PyTuple_GET_ITEM(aux, 0) : aux) : -1;
    if (equal == 0) {
        return mismatch(matcher, "aux", aux);
    }
    Py_XDECREF(aux);
    return equal < 0 ? -1 : 0;
}

static int read_dataclass(Matcher *matcher, const ft_node *node, ft_registration *registration, PyObject *object)
{
    ft_refs *out = matcher->out;
    Py_ssize_t start = out->size + node->arity, same = 0;
    if (ft_read_dataclass(registration, object, out) < 0) {
        return -1;
    }
    PyObject *const *own = ft_static_values(registration, matcher->treedef->refs + node->aux);
    while (start + same < out->size && out->at[start + same] == own[same]) {
        same++;
    }
    if (start + same < out->size) {
        return check_aux(matcher, node, ft_refs_pop_tuple(out, start));
    }
    ft_refs_truncate(out, start);
    return 0;
}

static int read_custom(Matcher *matcher, const ft_node *node, ft_registration *registration, PyObject *object)
{
    bool keyed = matcher->own_keys && ft_has_own_keys(FT_CUSTOM, (PyObject *)registration);
    Py_ssize_t start = matcher->out->size;
    PyObject *keys = NULL;
    PyObject *aux =
        ft_read_custom(registration, object, matcher->treedef->registry->max_nodes, matcher->out, keyed ? &keys : NULL);
    if (aux && keyed && ft_refs_push(matcher->own_keys, keys) < 0) {
        Py_CLEAR(aux);
    }
    if (aux && (matcher->own_keys || matcher->out->size - start != node->arity)) {
        Py_DECREF(aux); /* it does not matter for keys, and a wrong length says more */
        return 0;
    }
    return check_aux(matcher, node, aux);
}

static bool is_dict_kind(PyTypeObject *type)
{
    return type == &PyDict_Type || type == &PyODict_Type || type == ft.builtins[FT_DEFAULT_DICT] ||
           type == FT_FROZENDICT_TYPE;
}

FT_INLINE int read_children(Matcher *matcher, const ft_node *node, PyObject *object)
{
    void *detail = matcher->treedef->refs[node->detail];
    PyTypeObject *type = Py_TYPE(object);
    if (type != (FT_HAS_REGISTRATION(node->kind) ? ((ft_registration *)detail)->cls : ft.builtins[node->kind]) &&
        !(FT_HAS_KEY_ORDER(node->kind) && matcher->treedef->registry->pair_dicts && is_dict_kind(type))) {
        return mismatch(matcher, "type", Py_NewRef(type));
    }
    switch (node->kind) {
    case FT_NONE:
        return 0;
    case FT_TUPLE:
        return ft_read_tuple(object, matcher->out);
    case FT_LIST:
        return ft_read_list(object, matcher->out);
    case FT_DEQUE:
        return ft_read_deque(object, matcher->out, NULL);
    case FT_NAMEDTUPLE:
        return ft_read_namedtuple(detail, object, matcher->out);
    case FT_DATACLASS:
        return read_dataclass(matcher, node, detail, object);
    case FT_CUSTOM:
        return read_custom(matcher, node, detail, object);
    default:
        return node->kind == FT_ORDERED_DICT && !matcher->treedef->registry->pair_dicts
                   ? read_in_order(matcher, detail, object)
                   : read_dict(matcher, detail, object);
    }
}

/* As in the walker, children are read onto the end of `out`, and those that are not its leaves move to a
 * stack. */
static int run(ft_treedef *treedef, PyObject *tree, Py_ssize_t tree_index, ft_refs *out, ft_refs *own_keys)
{
    Matcher matcher;
    matcher.treedef = treedef;
    matcher.out = out;
    matcher.own_keys = own_keys;
    matcher.problem = NULL;
    matcher.got = NULL;
    ft_refs pending;
    FT_VECTOR_INIT(&matcher.keys);
    FT_VECTOR_INIT(&matcher.values);
    FT_VECTOR_INIT(&pending);
    ft_charge_stack(1);
    Py_ssize_t base = out->size;
    int status = ft_refs_push(&pending, Py_NewRef(tree));
    for (const ft_node *node = treedef->nodes; status == 0 && pending.size;) {
        PyObject *object = pending.at[--pending.size];
        Py_ssize_t start = out->size;
        if (node->first_leaf != start - base) {
            status = ft_refs_push(out, object);
            continue;
        }
        status = read_children(&matcher, node, object);
        if (status == 0 && out->size - start != node->arity) {
            status = mismatch(&matcher, "length", PyLong_FromSsize_t(out->size - start));
        }
        if (status == 0) {
            status = ft_refs_defer(out, start + ft_leaf_run(node + 1, node->first_leaf, node->arity), &pending);
            if (FT_UNLIKELY((++node - treedef->nodes) % FT_SIGNAL_INTERVAL == 0) && status == 0) {
                status = ft_check_signals();
            }
        } else if (matcher.problem && !own_keys) {
            ft_raise(FT_UPCALL(treedef, FT_EXPLAIN_MISMATCH, ft_position(treedef, node), matcher.problem, matcher.got,
                               object, tree, tree_index));
        }
        Py_DECREF(object);
    }
    Py_XDECREF(matcher.got);
    ft_refs_free(&matcher.keys);
    ft_refs_free(&matcher.values);
    ft_refs_free(&pending);
    ft_charge_stack(-1);
    return status;
}

int ft_match(ft_treedef *treedef, PyObject *tree, Py_ssize_t tree_index, ft_refs *out)
{
    return run(treedef, tree, tree_index, out, NULL);
}

int ft_match_own_keys(ft_treedef *treedef, PyObject *tree, ft_refs *own_keys)
{
    bool needed = false;
    for (const ft_node *node = treedef->nodes; !needed && node < treedef->nodes + treedef->node_count; node++) {
        needed = ft_has_own_keys(node->kind, treedef->refs[node->detail]);
    }
    if (needed) {
        ft_refs leaves;
        FT_VECTOR_INIT(&leaves);
        if (run(treedef, tree, 0, &leaves, own_keys) < 0 && PyErr_Occurred() && ft_error_is_ordinary()) {
            PyErr_Clear();
        }
        ft_refs_free(&leaves);
    }
    return PyErr_Occurred() ? -1 : 0;
}
