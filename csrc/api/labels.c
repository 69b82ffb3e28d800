#include "api/labels.h"

#include "walk/custom.h"

FT_INLINE PyObject *label_of(PyObject *value)
{
    if (FT_LIKELY(PyUnicode_CheckExact(value) || PyLong_CheckExact(value))) {
        return Py_NewRef(value);
    }
    PyObject *text = PyObject_Str(value);
    PyObject *exact = text ? PyUnicode_FromObject(text) : NULL;
    Py_XDECREF(text);
    return exact;
}

static PyObject *unwrap(PyObject *key, PyObject *key_value)
{
    for (size_t kind = 0; kind < Py_ARRAY_LENGTH(ft.key_types); kind++) {
        if (Py_TYPE(key) == ft.key_types[kind]) {
            return PyMember_GetOne((const char *)key, Py_TYPE(key)->tp_members);
        }
    }
    return PyObject_CallOneArg(key_value, key);
}

/* The labels of a key order, or of a tuple of path keys. The tuple is made last, because `str` can run any code. */
static PyObject *child_labels(PyObject *keys, PyObject *key_value)
{
    ft_key_order *key_order = PyTuple_Check(keys) ? NULL : (ft_key_order *)keys;
    ft_refs labels;
    FT_VECTOR_INIT(&labels);
    int status = FT_RESERVE(&labels, Py_SIZE(keys));
    for (Py_ssize_t i = 0; status == 0 && i < Py_SIZE(keys); i++) {
        PyObject *unwrapped = key_order ? NULL : unwrap(PyTuple_GET_ITEM(keys, i), key_value);
        PyObject *value = key_order ? key_order->keys[key_order->order[i]] : unwrapped;
        status = ft_refs_push(&labels, value ? label_of(value) : NULL);
        Py_XDECREF(unwrapped);
    }
    PyObject *result = status == 0 ? ft_refs_pop_tuple(&labels, 0) : NULL;
    ft_refs_free(&labels);
    return result;
}

PyObject *ft_labels(ft_treedef *treedef, const ft_refs *own_keys, PyObject *key_value)
{
    ft_refs tuples;
    FT_VECTOR_INIT(&tuples);
    tuples.at[tuples.size++] = Py_NewRef(ft.empty_tuple);
    PyObject *result = NULL, *shape = PyBytes_FromStringAndSize(NULL, treedef->node_count * sizeof(uint32_t[3]));
    uint32_t *shared = PyMem_Calloc(treedef->ref_count + 1, sizeof(uint32_t)); /* for each detail, its tuple */
    if (!shape || (!shared && !PyErr_NoMemory())) {
        goto done;
    }
    for (Py_ssize_t i = 0, keyed_nodes = 0; i < treedef->node_count; i++) {
        const ft_node *node = &treedef->nodes[i];
        PyObject *detail = treedef->refs[node->detail], *keys = NULL;
        uint32_t row[3] = {node->arity, node->first_leaf, shared[node->detail]};
        if (ft_has_own_keys(node->kind, detail) && keyed_nodes < own_keys->size) {
            keys = own_keys->at[keyed_nodes++];
            row[2] = (uint32_t)tuples.size;
        } else if (node->detail && !row[2]) {
            keys = FT_HAS_KEY_ORDER(node->kind) ? detail : ((ft_registration *)detail)->path_keys;
            row[2] = shared[node->detail] = (uint32_t)tuples.size;
        }
        memcpy(PyBytes_AS_STRING(shape) + i * sizeof row, row, sizeof row);
        if ((keys && ft_refs_push(&tuples, child_labels(keys, key_value)) < 0) ||
            (FT_UNLIKELY((i + 1) % FT_SIGNAL_INTERVAL == 0) && ft_check_signals() < 0)) {
            goto done;
        }
    }
    PyObject *all = ft_refs_pop_tuple(&tuples, 0);
    result = all ? PyTuple_Pack(2, shape, all) : NULL;
    Py_XDECREF(all);
done:
    PyMem_Free(shared);
    Py_XDECREF(shape);
    ft_refs_free(&tuples);
    return result;
}
