#include "walk/build.h"

#include "walk/shortcut.h"

FT_INLINE void release(PyObject **items, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_DECREF(items[i]);
    }
}

/* Moves the children into a new list or tuple, or releases them if there is none. */
FT_INLINE PyObject *fill(PyObject *sequence, PyObject **children, Py_ssize_t count)
{
    if (FT_UNLIKELY(!sequence)) {
        release(children, count);
        return NULL;
    }
    PyObject **items = PySequence_Fast_ITEMS(sequence);
    for (Py_ssize_t i = 0; i < count; i++) {
        items[i] = children[i];
    }
    return sequence;
}

/* Steals and returns `dict`, which may be NULL. */
static PyObject *set_attributes(PyObject *dict, PyObject *pairs)
{
    if (dict && pairs != Py_None) {
        PyObject *attributes = PyObject_GenericGetDict(dict, NULL);
        if (!attributes || PyDict_MergeFromSeq2(attributes, pairs, 1) < 0) {
            Py_CLEAR(dict);
        }
        Py_XDECREF(attributes);
    }
    return dict;
}

static PyObject *make_dict_subclass(ft_kind kind, ft_key_order *key_order, PyObject *aux, PyObject **values)
{
    if (kind == FT_ORDERED_DICT) {
        return set_attributes(ft_key_order_fill(key_order, PyODict_New(), values), aux);
    }
    return ft_key_order_fill(key_order, PyObject_CallOneArg((PyObject *)ft.builtins[kind], aux), values);
}

/* Steals `dict`, which may be NULL. */
static PyObject *freeze(PyObject *dict)
{
    PyObject *frozen = dict ? PyObject_CallOneArg((PyObject *)ft.builtins[FT_FROZEN_DICT], dict) : NULL;
    Py_XDECREF(dict);
    return frozen;
}

static PyObject *call_dataclass(ft_registration *registration, PyObject *const *children, PyObject *const *statics)
{
    Py_ssize_t count = PyTuple_GET_SIZE(registration->fields);
    FT_VECTOR(PyObject *, 16) args;
    FT_VECTOR_INIT(&args);
    if (FT_RESERVE(&args, Py_SIZE(registration)) < 0) {
        return NULL;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(registration); i++) {
        args.at[i] = i < count ? children[i] : statics[i - count];
    }
    PyObject *names = Py_SIZE(registration) ? registration->init_names : NULL;
    PyObject *object = PyObject_Vectorcall((PyObject *)registration->cls, args.at, 0, names);
    FT_VECTOR_FREE(&args);
    return object;
}

/* Borrowed. */
FT_INLINE PyObject *field_value(const ft_field *field, PyObject *const *children, Py_ssize_t count,
                                PyObject *const *statics)
{
    return field->position < count ? children[field->position] : statics[field->position - count];
}

/* Sets the fields as object.__setattr__ would, so that no hook of the class runs. */
FT_OUT_OF_LINE static PyObject *make_dataclass(ft_registration *registration, PyObject *const *children,
                                               PyObject *const *statics)
{
    Py_ssize_t count = PyTuple_GET_SIZE(registration->fields);
    const ft_field *fields = registration->declared;
    bool direct = ft_fields_are_direct(registration);
    PyObject *object = PyBaseObject_Type.tp_new(registration->cls, ft.empty_tuple, NULL);
    if (object && direct && !registration->has_slots && Py_SIZE(registration) <= FT_MOST_INLINE) {
        PyObject *names[FT_MOST_INLINE], *values[FT_MOST_INLINE];
        for (Py_ssize_t i = 0; i < Py_SIZE(registration); i++) {
            names[i] = fields[i].name;
            values[i] = field_value(&fields[i], children, count, statics);
        }
        if (FT_LIKELY(ft_set_inline_attributes(object, names, values, (int)Py_SIZE(registration)))) {
            return object;
        }
    }
    for (Py_ssize_t i = 0; object && i < Py_SIZE(registration); i++) {
        PyObject *value = field_value(&fields[i], children, count, statics);
        if (fields[i].offset && direct) {
            Py_XSETREF(*(PyObject **)((char *)object + fields[i].offset), Py_NewRef(value));
        } else if (PyObject_GenericSetAttr(object, fields[i].name, value) < 0) {
            Py_CLEAR(object);
        }
    }
    return object;
}

PyObject *ft_build_dataclass(ft_registration *registration, PyObject *const *children, PyObject *const *statics)
{
    return registration->call_class ? call_dataclass(registration, children, statics)
                                    : make_dataclass(registration, children, statics);
}

/* Calls a method of `object`, which it steals and returns, and which may be NULL. */
FT_OUT_OF_LINE static PyObject *finish(PyObject *object, PyObject *method)
{
    PyObject *result = object ? PyObject_CallMethodNoArgs(object, method) : NULL;
    if (!result) {
        Py_CLEAR(object);
    }
    Py_XDECREF(result);
    return object;
}

/* Steals `children`, a tuple or NULL. */
static PyObject *call_with(PyObject *function, PyObject *first, PyObject *second, PyObject *children)
{
    PyObject *args[] = {NULL, first, second};
    PyObject *result =
        children ? PyObject_Vectorcall(function, args + 1, 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL) : NULL;
    Py_XDECREF(children);
    return result;
}

/* Steals the children, on failure too. */
FT_INLINE PyObject *make(const ft_node *node, PyObject *const *refs, PyObject **children)
{
    Py_ssize_t count = node->arity;
    ft_registration *registration = (ft_registration *)refs[node->detail];
    PyObject *aux = refs[node->aux], *result, *const * statics;
    switch (node->kind) {
    case FT_NONE:
        Py_RETURN_NONE;
    case FT_TUPLE:
        return fill(PyTuple_New(count), children, count);
    case FT_LIST:
        return fill(ft_list_new(count), children, count);
    case FT_DICT:
        return ft_key_order_dict((ft_key_order *)refs[node->detail], children);
    case FT_FROZEN_DICT:
        return freeze(ft_key_order_dict((ft_key_order *)refs[node->detail], children));
    case FT_DEQUE:
        result = fill(PyTuple_New(count), children, count);
        return call_with((PyObject *)ft.builtins[FT_DEQUE], result, aux, result);
    case FT_NAMEDTUPLE:
        if (!registration->call_class) {
            return fill(ft_tuple_alloc(registration->cls, count), children, count);
        }
        result = PyObject_Vectorcall((PyObject *)registration->cls, children, count, NULL);
        break;
    case FT_CUSTOM:
        if (registration->shortcut == Py_None || !(statics = ft_shortcut_statics(registration, aux, children, count))) {
            result = fill(PyTuple_New(count), children, count);
            return call_with(registration->unflatten, registration->entries ? PyTuple_GET_ITEM(aux, 0) : aux, result,
                             result);
        }
        result = ft_build_dataclass((ft_registration *)registration->shortcut, children, statics);
        if (FT_UNLIKELY(registration->shortcut_then != Py_None)) {
            result = finish(result, registration->shortcut_then);
        }
        break;
    case FT_DATACLASS:
        result = ft_build_dataclass(registration, children, ft_static_values(registration, refs + node->aux));
        break;
    default:
        result = make_dict_subclass(node->kind, (ft_key_order *)refs[node->detail], aux, children);
    }
    release(children, count);
    return result;
}

typedef struct {
    const ft_node *node;
    Py_ssize_t base; /* where its children start on the stack */
} Frame;

PyObject *ft_build(ft_treedef *treedef, ft_refs *leaves)
{
    leaves->size = 0; /* from here on, this function owns the leaves from `leaf` on */
    if (!treedef->node_count) {
        return leaves->at[0];
    }
    uint32_t leaf = 0;
    ft_refs stack; /* finished subtrees, with room reserved for each open container's children */
    FT_VECTOR(Frame, 16) frames;
    FT_VECTOR_INIT(&stack);
    FT_VECTOR_INIT(&frames);
    PyObject *tree = NULL;
    ft_charge_stack(1);

    for (const ft_node *node = treedef->nodes, *end = node + treedef->node_count; node < end; node++) {
        if (ft_leaf_run(node + 1, leaf, node->arity) == node->arity) {
            leaf += node->arity;
            if (!(stack.at[stack.size++] = make(node, treedef->refs, leaves->at + node->first_leaf))) {
                goto done;
            }
        } else if (FT_RESERVE(&frames, 1) < 0 || FT_RESERVE(&stack, (Py_ssize_t)node->arity) < 0) {
            goto done;
        } else {
            frames.at[frames.size++] = (Frame){node, stack.size};
        }
        /* Take the leaves up to the next node, closing each container that they complete. */
        for (; frames.size; frames.size--) {
            Frame frame = frames.at[frames.size - 1];
            uint32_t missing = frame.node->arity - (uint32_t)(stack.size - frame.base);
            uint32_t run = ft_leaf_run(node + 1, leaf, missing);
            for (uint32_t i = 0; i < run; i++) {
                stack.at[stack.size++] = leaves->at[leaf++];
            }
            if (run < missing) {
                break;
            }
            stack.size = frame.base + 1;
            if (!(stack.at[frame.base] = make(frame.node, treedef->refs, stack.at + frame.base))) {
                goto done;
            }
        }
        if (FT_UNLIKELY((end - node) % FT_SIGNAL_INTERVAL == 0) && ft_check_signals() < 0) {
            goto done;
        }
    }
    tree = stack.at[--stack.size];
done:
    release(leaves->at + leaf, treedef->leaf_count - leaf);
    ft_refs_free(&stack);
    FT_VECTOR_FREE(&frames);
    ft_charge_stack(-1);
    return tree;
}
