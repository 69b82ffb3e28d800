#include "api/records.h"

#include "walk/read.h"

static PyObject *make_record(ft_kind kind, uint32_t arity, PyObject *detail, PyObject *aux)
{
    ft_refs fields;
    FT_VECTOR_INIT(&fields);
    bool made = ft_refs_push(&fields, PyLong_FromLong(kind)) == 0 &&
                ft_refs_push(&fields, PyLong_FromUnsignedLong(arity)) == 0 &&
                ft_refs_push(&fields, Py_NewRef(detail)) == 0 &&
                ft_refs_push(&fields, ft_aux_is_bare(kind, detail) ? PyTuple_Pack(1, aux) : Py_NewRef(aux)) == 0;
    PyObject *record = made ? ft_tuple_alloc(ft.record_type, fields.size) : NULL;
    for (; record && fields.size; fields.size--) {
        PyTuple_SET_ITEM(record, fields.size - 1, fields.at[fields.size - 1]);
    }
    ft_refs_free(&fields);
    return record;
}

PyObject *ft_records(ft_treedef *treedef, Py_ssize_t most)
{
    ft_refs records;
    FT_VECTOR_INIT(&records);
    Py_ssize_t count = Py_MIN(most, (Py_ssize_t)treedef->node_count + treedef->leaf_count);
    PyObject *leaf = make_record(FT_LEAF, 0, Py_None, Py_None);
    int status = leaf ? 0 : -1;
    for (const ft_node *node = treedef->nodes; status == 0 && records.size < count;) {
        if (node->first_leaf != records.size - (node - treedef->nodes)) {
            status = ft_refs_push(&records, Py_NewRef(leaf));
        } else {
            PyObject *detail = treedef->refs[node->detail], *aux = treedef->refs[node->aux];
            status = ft_refs_push(&records, make_record(node->kind, node->arity, detail, aux));
            node++;
        }
        if (status == 0 && records.size % FT_SIGNAL_INTERVAL == 0) {
            status = ft_check_signals();
        }
    }
    PyObject *result = status == 0 ? ft_refs_pop_list(&records, 0) : NULL;
    Py_XDECREF(leaf);
    ft_refs_free(&records);
    return result;
}

static bool is_pair(PyObject *object)
{
    return PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == 2;
}

static bool are_pairs(PyObject *object)
{
    bool all = PyTuple_CheckExact(object);
    for (Py_ssize_t i = 0; all && i < PyTuple_GET_SIZE(object); i++) {
        all = is_pair(PyTuple_GET_ITEM(object, i));
    }
    return all;
}

static bool are_entries(PyObject *object, Py_ssize_t arity)
{
    return object == Py_None || (PyTuple_CheckExact(object) && PyTuple_GET_SIZE(object) == arity);
}

/* Why the builder or the matcher could not work with such a node, or NULL if they can. */
static const char *find_flaw(ft_kind kind, Py_ssize_t arity, PyObject *detail, PyObject *aux)
{
    ft_registration *registration = (ft_registration *)detail;
    if (FT_HAS_KEY_ORDER(kind)) {
        if (!Py_IS_TYPE(detail, ft.key_order_type) || Py_SIZE(detail) != arity) {
            return "a dict needs one key for each child";
        }
    } else if (FT_HAS_REGISTRATION(kind)) {
        if (!Py_IS_TYPE(detail, ft.registration_type) || registration->kind != (int)kind) {
            return "its class is registered as another kind of node";
        }
    } else if (detail != Py_None || (kind <= FT_NONE && arity)) {
        return "it has keys or children that its kind cannot have";
    }
    int overflow = 0;
    switch (kind) {
    case FT_CUSTOM:
        return !registration->entries || (is_pair(aux) && are_entries(PyTuple_GET_ITEM(aux, 1), arity))
                   ? NULL
                   : "it needs the pair of its aux data and None or an entry for each child";
    case FT_ORDERED_DICT:
        return aux == Py_None || are_pairs(aux) ? NULL : "its attributes must be None or a tuple of pairs";
    case FT_DATACLASS:
        return arity == PyTuple_GET_SIZE(registration->fields) && PyTuple_CheckExact(aux) &&
                       PyTuple_GET_SIZE(aux) == PyTuple_GET_SIZE(registration->static_fields)
                   ? NULL
                   : "its children and static values do not fit the class's fields";
    case FT_DEQUE:
        return aux == Py_None || (PyLong_CheckExact(aux) && PyLong_AsLongLongAndOverflow(aux, &overflow) >= arity)
                   ? NULL
                   : "a deque's maxlen must be None or at least its length";
    case FT_DEFAULT_DICT:
        return aux == Py_None || PyCallable_Check(aux) ? NULL : "a default factory must be callable or None";
    default:
        return kind == FT_FROZEN_DICT && !ft.builtins[kind] ? "frozendict needs Python 3.15"
               : aux != Py_None                             ? "it has aux data that its kind cannot have"
                                                            : NULL;
    }
}

typedef struct {
    ft_draft draft;
    Py_ssize_t leaves;
    Py_ssize_t open;         /* subtrees still expected */
    ft_treedef *spliced;     /* the last one, borrowed */
    Py_ssize_t spliced_refs; /* where its references start in the draft */
} Assembly;

static int add_record(Assembly *assembly, PyObject *record, Py_ssize_t index)
{
    int kind = -1;
    Py_ssize_t arity = -1;
    PyObject *detail, *aux;
    if (PyTuple_Check(record) && !PyArg_ParseTuple(record, "inOO", &kind, &arity, &detail, &aux)) {
        if (!ft_error_is_ordinary()) {
            return -1;
        }
        PyErr_Clear();
        kind = -1;
    }
    const char *flaw = kind < 0 || kind > FT_CUSTOM || arity < 0 || arity > FT_MOST_NODES
                           ? "it needs a known kind and a number of children"
                           : find_flaw(kind, arity, detail, aux);
    if (flaw) {
        PyErr_Format(PyExc_ValueError, "node %zd of the treedef is invalid: %s", index, flaw);
        return -1;
    }
    assembly->open += arity;
    if (kind == FT_LEAF) {
        assembly->leaves++;
        return 0;
    }
    ft_draft *draft = &assembly->draft;
    aux = ft_aux_is_bare(kind, detail) ? PyTuple_GET_ITEM(aux, 0) : aux;
    Py_ssize_t detail_ref = ft_draft_keep(draft, Py_NewRef(detail));
    Py_ssize_t aux_ref = detail_ref < 0 ? -1 : ft_draft_keep(draft, Py_NewRef(aux));
    if (aux_ref < 0 || FT_RESERVE(&draft->nodes, 1) < 0) {
        return -1;
    }
    draft->nodes.at[draft->nodes.size++] =
        (ft_node){(uint32_t)arity, (uint32_t)assembly->leaves, kind, (uint32_t)detail_ref, (uint32_t)aux_ref};
    return 0;
}

static int add_treedef(Assembly *assembly, ft_treedef *treedef)
{
    ft_draft *draft = &assembly->draft;
    if (treedef != assembly->spliced) {
        assembly->spliced = treedef;
        assembly->spliced_refs = draft->refs.size - 1;
        for (uint32_t i = 1; i < treedef->ref_count; i++) {
            if (ft_draft_keep(draft, Py_NewRef(treedef->refs[i])) < 0) {
                return -1;
            }
        }
    }
    if (FT_RESERVE(&draft->nodes, (Py_ssize_t)treedef->node_count) < 0) {
        return -1;
    }
    for (uint32_t i = 0; i < treedef->node_count; i++) {
        ft_node node = treedef->nodes[i];
        node.first_leaf += (uint32_t)assembly->leaves;
        node.detail += node.detail ? (uint32_t)assembly->spliced_refs : 0;
        node.aux += node.aux ? (uint32_t)assembly->spliced_refs : 0;
        draft->nodes.at[draft->nodes.size++] = node;
    }
    assembly->leaves += treedef->leaf_count;
    return 0;
}

static int add_all(Assembly *assembly, ft_registry *registry, const ft_refs *items)
{
    Py_ssize_t total = 0;
    for (Py_ssize_t i = 0; i < items->size; i++) {
        ft_treedef *treedef = (ft_treedef *)items->at[i];
        total += PyObject_TypeCheck(items->at[i], ft.treedef_type)
                     ? (Py_ssize_t)treedef->node_count + treedef->leaf_count
                     : 1;
        if (total > registry->max_nodes) {
            return ft_registry_refuse_size(registry);
        }
    }
    Py_ssize_t i = 0;
    for (; i < items->size && assembly->open > 0; i++, assembly->open--) {
        PyObject *item = items->at[i];
        if ((PyObject_TypeCheck(item, ft.treedef_type) ? add_treedef(assembly, (ft_treedef *)item)
                                                       : add_record(assembly, item, i)) < 0 ||
            ((i + 1) % FT_SIGNAL_INTERVAL == 0 && ft_check_signals() < 0)) {
            return -1;
        }
    }
    if (i < items->size || assembly->open) {
        PyErr_Format(PyExc_ValueError, "the treedef's nodes do not form one tree: there are too %s",
                     assembly->open ? "few" : "many");
        return -1;
    }
    return 0;
}

ft_treedef *ft_assemble(ft_registry *registry, PyObject *records)
{
    Assembly assembly = {.open = 1};
    ft_refs items;
    ft_draft_init(&assembly.draft);
    FT_VECTOR_INIT(&items);
    bool valid =
        ft_read_iterable(records, registry->max_nodes, &items) == 0 && add_all(&assembly, registry, &items) == 0;
    ft_treedef *treedef = valid ? ft_draft_finish(&assembly.draft, registry, assembly.leaves, FT_NO_HASH) : NULL;
    ft_draft_free(&assembly.draft);
    ft_refs_free(&items);
    return treedef;
}
