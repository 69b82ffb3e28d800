#include "walk/ancestors.h"

#include "runtime/upcalls.h"
#include "walk/custom.h"
#include "walk/paths.h"

/* The keys of a custom node that was read without them, for an error message. */
static PyObject *read_own_keys(ft_registration *registration, PyObject *container, Py_ssize_t arity)
{
    ft_refs children;
    FT_VECTOR_INIT(&children);
    PyObject *keys = NULL, *aux = ft_read_custom(registration, container, arity, &children, &keys);
    Py_XDECREF(aux);
    ft_refs_free(&children);
    return keys;
}

static PyObject *frame_key(ft_walk *walk, Py_ssize_t depth, bool reread)
{
    ft_frame *frame = &walk->frames.at[depth];
    const ft_node *node = &walk->draft.nodes.at[frame->node];
    PyObject *detail = walk->draft.refs.at[node->detail], *keys = Py_XNewRef(frame->own_keys);
    if (!keys && reread && ft_has_own_keys(node->kind, detail) &&
        !(keys = read_own_keys((ft_registration *)detail, frame->container, node->arity)) && PyErr_Occurred()) {
        return NULL;
    }
    Py_ssize_t unvisited = (depth + 1 < walk->frames.size ? frame[1].floor : walk->pending.size) - frame->floor;
    PyObject *key = ft_child_key(node, walk->draft.refs.at, keys, node->arity - unvisited - 1);
    Py_XDECREF(keys);
    return key;
}

static PyObject *path_to(ft_walk *walk, Py_ssize_t depth, bool reread)
{
    ft_refs keys;
    FT_VECTOR_INIT(&keys);
    while (keys.size < depth && ft_refs_push(&keys, frame_key(walk, keys.size, reread)) == 0) {
    }
    PyObject *path = keys.size == depth ? ft_refs_pop_tuple(&keys, 0) : NULL;
    ft_refs_free(&keys);
    return path;
}

PyObject *ft_ancestors_path(ft_walk *walk, Py_ssize_t depth)
{
    return path_to(walk, depth, true);
}

FT_COLD void ft_ancestors_blame(ft_walk *walk)
{
    PyObject *kind = PyErr_Occurred();
    if (!walk->frames.size || (kind != PyExc_ValueError && kind != PyExc_TypeError && kind != PyExc_ImportError)) {
        return;
    }
    PyObject *error = PyErr_GetRaisedException(), *path = ft_ancestors_path(walk, walk->frames.size);
    PyObject *noted = path ? FT_UPCALL(walk->registry, FT_BLAME_NODE, error, path) : NULL;
    PyObject *later = noted ? NULL : PyErr_GetRaisedException();
    if (later && later != error) {
        PyException_SetContext(later, Py_NewRef(error));
    }
    PyErr_SetRaisedException(later ? later : Py_NewRef(error));
    Py_DECREF(error);
    Py_XDECREF(noted);
    Py_XDECREF(path);
}

/* If a custom node fails to give its keys, the path has flat indices, and that failure is the cause. */
static int raise_cycle(ft_walk *walk, Py_ssize_t first, Py_ssize_t again)
{
    PyObject *path = path_to(walk, again, true), *cause = NULL, *error = NULL;
    if (!path && PyErr_ExceptionMatches(PyExc_Exception) && !PyErr_ExceptionMatches(PyExc_TimeoutError)) {
        cause = PyErr_GetRaisedException();
        path = path_to(walk, again, false);
    }
    if (path) {
        error = FT_UPCALL(walk->registry, FT_EXPLAIN_CYCLE, path, first, Py_TYPE(walk->frames.at[first].container));
        Py_DECREF(path);
    }
    if (error && cause && PyExceptionInstance_Check(error)) {
        PyException_SetCause(error, Py_NewRef(cause));
    }
    Py_XDECREF(cause);
    return ft_raise(error);
}

int ft_ancestors_check(ft_walk *walk)
{
    size_t capacity = 16;
    while (capacity < 2 * (size_t)walk->frames.size) {
        capacity *= 2;
    }
    uint32_t *seen = PyMem_Calloc(capacity, sizeof(uint32_t)); /* a hash set of depths, plus one */
    if (!seen) {
        PyErr_NoMemory();
        return -1;
    }
    Py_ssize_t depth = 0, first = -1;
    for (; first < 0 && depth < walk->frames.size; depth++) {
        PyObject *container = walk->frames.at[depth].container;
        size_t i = (size_t)(ft_mix(0, (uintptr_t)container) >> 32) & (capacity - 1);
        while (seen[i] && walk->frames.at[seen[i] - 1].container != container) {
            i = (i + 1) & (capacity - 1);
        }
        first = (Py_ssize_t)seen[i] - 1;
        seen[i] = (uint32_t)depth + 1;
    }
    PyMem_Free(seen);
    return first < 0 ? 0 : raise_cycle(walk, first, depth - 1);
}
