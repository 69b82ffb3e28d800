#include "api/methods.h"

#include "api/lazy_paths.h"
#include "api/records.h"
#include "model/children.h"
#include "walk/build.h"
#include "walk/match.h"
#include "walk/paths.h"
#include "walk/read.h"

/* A method's one argument, given by position or as `keyword`. Borrowed. */
FT_INLINE PyObject *only_argument(const char *method, const char *keyword, PyObject *const *args, Py_ssize_t count,
                                  PyObject *names)
{
    if (count + (names ? PyTuple_GET_SIZE(names) : 0) != 1 ||
        (!count && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, 0), keyword) != 0)) {
        return PyErr_Format(PyExc_TypeError, "%s() takes one argument, %s", method, keyword);
    }
    return args[0];
}

PyObject *ft_unflatten(ft_treedef *self, PyObject *iterable)
{
    ft_refs leaves;
    FT_VECTOR_INIT(&leaves);
    PyObject *tree = NULL;
    if (ft_read_iterable(iterable, self->leaf_count, &leaves) == 0) {
        if (leaves.size == self->leaf_count) {
            tree = ft_build(self, &leaves);
        } else {
            bool counted =
                leaves.size < self->leaf_count || PyList_CheckExact(iterable) || PyTuple_CheckExact(iterable);
            PyErr_Format(PyExc_ValueError, "Too %s leaves for the treedef: expected %u, got %s%zd",
                         leaves.size < self->leaf_count ? "few" : "many", self->leaf_count, counted ? "" : "at least ",
                         leaves.size);
        }
    }
    ft_refs_free(&leaves);
    return tree;
}

static PyObject *unflatten(ft_treedef *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    PyObject *iterable = only_argument("unflatten", "leaves", args, count, names);
    return iterable ? ft_unflatten(self, iterable) : NULL;
}

static PyObject *flatten_up_to(ft_treedef *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    PyObject *tree = only_argument("flatten_up_to", "tree", args, count, names);
    if (!tree) {
        return NULL;
    }
    ft_refs out;
    FT_VECTOR_INIT(&out);
    PyObject *result = ft_match(self, tree, 1, &out) == 0 ? ft_refs_pop_list(&out, 0) : NULL;
    ft_refs_free(&out);
    return result;
}

static PyObject *children(ft_treedef *self, PyObject *Py_UNUSED(unused))
{
    return ft_children(self);
}

static PyObject *child(ft_treedef *self, PyObject *argument)
{
    Py_ssize_t index = PyNumber_AsSsize_t(argument, NULL);
    if (index == -1 && PyErr_Occurred()) {
        return NULL;
    }
    return ft_child(self, index < 0 ? index + self->nodes[0].arity : index);
}

static PyObject *records(ft_treedef *self, PyObject *args)
{
    Py_ssize_t most = PY_SSIZE_T_MAX;
    return PyArg_ParseTuple(args, "|n:_records", &most) ? ft_records(self, most) : NULL;
}

static PyObject *paths(ft_treedef *self, PyObject *args, PyObject *kwargs)
{
    static char *names[] = {"wanted", "tree", "of_nodes", "bare", NULL};
    PyObject *wanted = NULL, *tree = NULL, *result = NULL;
    int of_nodes = 0, bare = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O!$Opp:_paths", names, &PyTuple_Type, &wanted, &tree, &of_nodes,
                                     &bare)) {
        return NULL;
    }
    ft_refs own_keys;
    FT_VECTOR_INIT(&own_keys);
    if (!tree || ft_match_own_keys(self, tree, &own_keys) == 0) {
        const ft_refs *keys = bare ? NULL : &own_keys;
        result = wanted ? ft_some_paths(self, keys, wanted, !of_nodes) : ft_leaf_paths(self, keys);
    }
    ft_refs_free(&own_keys);
    return result;
}

static PyObject *lazy_paths(ft_treedef *self, PyObject *tree)
{
    ft_refs own_keys;
    FT_VECTOR_INIT(&own_keys);
    PyObject *result = ft_match_own_keys(self, tree, &own_keys) == 0 ? ft_lazy_paths_new(self, &own_keys) : NULL;
    ft_refs_free(&own_keys);
    return result;
}

PyMethodDef ft_treedef_methods[] = {
    {"unflatten", FT_METHOD(unflatten), METH_FASTCALL | METH_KEYWORDS,
     "unflatten($self, leaves)\n--\n\nBuild a tree from any iterable of leaves."},
    {"flatten_up_to", FT_METHOD(flatten_up_to), METH_FASTCALL | METH_KEYWORDS,
     "flatten_up_to($self, tree)\n--\n\nList what `tree` has at each of this treedef's leaves."},
    {"children", FT_METHOD(children), METH_NOARGS,
     "children($self, /)\n--\n\nList the treedefs of the root's children."},
    {"_child", FT_METHOD(child), METH_O, NULL},
    {"_lazy_paths", FT_METHOD(lazy_paths), METH_O, NULL},
    {"_records", FT_METHOD(records), METH_VARARGS, NULL},
    {"_paths", FT_METHOD(paths), METH_VARARGS | METH_KEYWORDS, NULL},
    {0},
};
