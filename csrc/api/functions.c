#include "api/functions.h"

#include "api/iterator.h"
#include "api/labels.h"
#include "api/lazy_paths.h"
#include "api/records.h"
#include "runtime/upcalls.h"
#include "walk/build.h"
#include "walk/flatten.h"
#include "walk/match.h"
#include "walk/paths.h"

#define FUNCTION(name) static PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)

/* A finished walk. */
typedef struct {
    ft_walk walk; /* its leaves are the result */
    ft_treedef *treedef;
    PyObject *paths; /* if they were asked for: a tuple, unless FT_LAZY_PATHS */
} Flat;

/* Paths come only from a keyed walk. All of a deep tree's can take far more room than the tree; SHORT_PATHS leaves
 * those out. */
typedef enum { LEAVES = 1, TREEDEF = 2, PATHS = 4, SHORT_PATHS = 8 } Wanted;

enum { FLAT_STACK_CHARGE = 4 };

static void flat_free(Flat *flat)
{
    ft_walk_free(&flat->walk);
    Py_XDECREF(flat->treedef);
    Py_XDECREF(flat->paths);
    ft_charge_stack(-FLAT_STACK_CHARGE);
}

/* `flat` must be freed whatever this returns. */
static int flatten_into(Flat *flat, ft_registry *registry, PyObject *tree, PyObject *is_leaf, unsigned options,
                        Wanted wanted)
{
    ft_walk *walk = &flat->walk;
    flat->treedef = NULL;
    flat->paths = NULL;
    ft_charge_stack(FLAT_STACK_CHARGE);
    ft_walk_init(walk, registry, tree, is_leaf, options);
    bool done = ft_walk_resume(walk) == 0 && ft_walk_run(walk, PY_SSIZE_T_MAX) == 0 &&
                (!(wanted & TREEDEF) || (flat->treedef = ft_walk_treedef(walk)));
    bool with_paths = (options & FT_KEYS_ONLY) == FT_WALK_KEYED;
    if (done && with_paths && wanted & (PATHS | SHORT_PATHS)) {
        if (!ft_walk_went_deep(walk) || (wanted & PATHS && !(options & FT_LAZY_PATHS))) {
            done = (flat->paths = ft_walk_paths(walk, flat->treedef));
        } else if (wanted & PATHS) {
            done = (flat->paths = ft_lazy_paths_new(flat->treedef, &walk->own_keys));
        }
    }
    ft_walk_pause(walk);
    return done ? 0 : -1;
}

/* Steals both, either of which may be NULL. */
static PyObject *pair_of(PyObject *first, PyObject *second)
{
    PyObject *pair = first && second ? PyTuple_New(2) : NULL;
    if (!pair) {
        Py_XDECREF(first);
        Py_XDECREF(second);
        return NULL;
    }
    PyTuple_SET_ITEM(pair, 0, first);
    PyTuple_SET_ITEM(pair, 1, second);
    return pair;
}

/* Checks the arguments that every tree function starts with: (registry, tree, is_leaf). Borrowed. */
static ft_registry *parse(const char *name, PyObject *const *args, Py_ssize_t count, Py_ssize_t expected)
{
    if (ft_check_arguments(name, count, expected) < 0) {
        return NULL;
    }
    if (args[2] != Py_None && !PyCallable_Check(args[2])) {
        PyErr_Format(PyExc_TypeError, "is_leaf must be a function or None, got %.100s", Py_TYPE(args[2])->tp_name);
        return NULL;
    }
    return ft_registry_from(args[0]);
}

/* The `mode` argument: a sum of the bits in functions.h. Returns -1 on error. */
static int parse_mode(PyObject *argument)
{
    long mode = PyLong_AsLong(argument);
    return mode == -1 && PyErr_Occurred() ? -1 : mode & FT_EVERY_MODE;
}

FT_INLINE PyObject *flatten_for(Wanted wanted, PyObject *const *args, Py_ssize_t count)
{
    ft_registry *registry = parse("flatten", args, count, 3);
    if (!registry) {
        return NULL;
    }
    Flat flat;
    PyObject *result = NULL;
    if (flatten_into(&flat, registry, args[1], args[2], 0, wanted) == 0) {
        result = wanted & LEAVES ? ft_refs_pop_list(&flat.walk.leaves, 0) : Py_NewRef(flat.treedef);
    }
    if (result && wanted == (LEAVES | TREEDEF)) {
        result = pair_of(result, Py_NewRef(flat.treedef));
    }
    flat_free(&flat);
    return result;
}

FUNCTION(flatten)
{
    return flatten_for(LEAVES | TREEDEF, args, count);
}

FUNCTION(leaves)
{
    return flatten_for(LEAVES, args, count);
}

FUNCTION(structure)
{
    return flatten_for(TREEDEF, args, count);
}

FUNCTION(opens)
{
    ft_registry *registry = ft_check_arguments("opens", count, 2) < 0 ? NULL : ft_registry_from(args[0]);
    if (!registry) {
        return NULL;
    }
    ft_walk walk;
    ft_walk_init(&walk, registry, args[1], Py_None, 0);
    int is_node = ft_walk_resume(&walk) < 0 ? -1 : ft_walk_opens(&walk, Py_TYPE(args[1]));
    ft_walk_free(&walk);
    return is_node < 0 ? NULL : PyBool_FromLong(is_node);
}

FUNCTION(iterate)
{
    ft_registry *registry = parse("iterate", args, count, 3);
    return registry ? ft_iterator_new(registry, args[1], args[2]) : NULL;
}

FUNCTION(flatten_with_path)
{
    ft_registry *registry = parse("flatten_with_path", args, count, 4);
    int takes_path = registry ? PyObject_IsTrue(args[3]) : -1;
    if (takes_path < 0) {
        return NULL;
    }
    Flat flat;
    ft_refs *leaves = &flat.walk.leaves;
    unsigned options = FT_WALK_KEYED | (takes_path ? FT_WALK_PREDICATE_PATHS : 0);
    int status = flatten_into(&flat, registry, args[1], args[2], options, TREEDEF | PATHS);
    for (Py_ssize_t i = 0; status == 0 && i < leaves->size; i++) {
        leaves->at[i] = pair_of(Py_NewRef(PyTuple_GET_ITEM(flat.paths, i)), leaves->at[i]);
        status = !leaves->at[i] ? -1 : (i + 1) % FT_SIGNAL_INTERVAL == 0 ? ft_check_signals() : 0;
    }
    PyObject *result = status == 0 ? pair_of(ft_refs_pop_list(leaves, 0), Py_NewRef(flat.treedef)) : NULL;
    flat_free(&flat);
    return result;
}

/* Appends the leaves of a tree whose structure must equal the first's. */
static int match_strictly(Flat *first, PyObject *tree, Py_ssize_t tree_index, ft_refs *out)
{
    ft_walk *walk = &first->walk;
    Flat flat;
    int equal =
        flatten_into(&flat, walk->registry, tree, walk->is_leaf ? walk->is_leaf : Py_None, walk->options, TREEDEF) < 0
            ? -1
            : ft_treedef_equal(first->treedef, flat.treedef);
    if (equal == 0) {
        ft_raise(FT_UPCALL(first->treedef, FT_EXPLAIN_UNEQUAL, flat.treedef, tree, tree_index));
    }
    int status = equal > 0 ? FT_RESERVE(out, flat.walk.leaves.size) : -1;
    if (status == 0) {
        ft_copy_words(out->at + out->size, flat.walk.leaves.at, flat.walk.leaves.size * sizeof(PyObject *));
        out->size += flat.walk.leaves.size;
        flat.walk.leaves.size = 0;
    }
    flat_free(&flat);
    return status;
}

/* Several trees, lined up leaf by leaf. */
typedef struct {
    Flat first;
    ft_refs others; /* the second tree's leaves, then the third's, ... */
    Py_ssize_t other_count;
} Columns;

static void columns_free(Columns *columns)
{
    flat_free(&columns->first);
    ft_refs_free(&columns->others);
}

/* Takes (registry, tree, is_leaf, rest, mode). Needs freeing only on success. */
static int columns_init(Columns *columns, const char *name, PyObject *const *args, Py_ssize_t count,
                        Py_ssize_t expected, Wanted paths)
{
    ft_registry *registry = parse(name, args, count, expected);
    int mode = registry ? parse_mode(args[4]) : -1;
    if (mode < 0) {
        return -1;
    }
    PyObject *rest = args[3];
    if (!PyTuple_Check(rest)) {
        PyErr_SetString(PyExc_TypeError, "the other trees must come as a tuple");
        return -1;
    }
    FT_VECTOR_INIT(&columns->others);
    columns->other_count = PyTuple_GET_SIZE(rest);
    int status = flatten_into(&columns->first, registry, args[1], args[2], mode & ~FT_STRICT, TREEDEF | paths);
    if (status == 0) {
        status = FT_RESERVE(&columns->others, columns->other_count * columns->first.walk.leaves.size);
    }
    for (Py_ssize_t i = 0; status == 0 && i < columns->other_count; i++) {
        PyObject *tree = PyTuple_GET_ITEM(rest, i);
        status = mode & FT_STRICT ? match_strictly(&columns->first, tree, i + 1, &columns->others)
                                  : ft_match(columns->first.treedef, tree, i + 1, &columns->others);
    }
    if (status < 0) {
        columns_free(columns);
    }
    return status;
}

/* With `labelled`, there is one more argument and one more result: see labels.h. */
static PyObject *align_trees(PyObject *const *args, Py_ssize_t count, bool labelled)
{
    Columns columns;
    if (columns_init(&columns, "align", args, count, 5 + labelled, PATHS) < 0) {
        return NULL;
    }
    Py_ssize_t size = columns.first.walk.leaves.size;
    ft_refs lists;
    FT_VECTOR_INIT(&lists);
    int status = 0;
    for (Py_ssize_t i = columns.other_count; status == 0 && i >= 0; i--) {
        status = ft_refs_push(&lists, i ? ft_refs_pop_list(&columns.others, (i - 1) * size)
                                        : ft_refs_pop_list(&columns.first.walk.leaves, 0));
    }
    PyObject *list = status == 0 ? ft_refs_pop_list(&lists, 0) : NULL, *result = NULL;
    Flat *first = &columns.first;
    PyObject *labels = list && labelled ? ft_labels(first->treedef, &first->walk.own_keys, args[5]) : NULL;
    if (list && (labels || !labelled) && PyList_Reverse(list) == 0) {
        result = PyTuple_Pack(3 + labelled, first->treedef, list, first->paths ? first->paths : Py_None, labels);
    }
    Py_XDECREF(labels);
    Py_XDECREF(list);
    ft_refs_free(&lists);
    columns_free(&columns);
    return result;
}

FUNCTION(align)
{
    return align_trees(args, count, false);
}

FUNCTION(align_labelled)
{
    return align_trees(args, count, true);
}

/* Has the treedef name the leaf in the current exception. Only an error that may be a signal handler's takes its place.
 */
FT_COLD static void blame_leaf(ft_treedef *treedef, Py_ssize_t index, PyObject *tree)
{
    PyObject *error = PyErr_GetRaisedException(), *result = FT_UPCALL(treedef, FT_BLAME_LEAF, error, index, tree);
    if (!result && !ft_error_is_ordinary() && !ft_error_is_exhaustion()) {
        PyObject *interruption = PyErr_GetRaisedException();
        if (interruption != error) {
            PyException_SetContext(interruption, Py_NewRef(error));
        }
        Py_SETREF(error, interruption);
    }
    Py_XDECREF(result);
    PyErr_Clear();
    PyErr_SetRaisedException(error);
}

/* Replaces each of the first tree's leaves with its result: all, or those in `chosen`, a tuple of their indices. */
FT_INLINE int apply(PyObject *function, Columns *columns, PyObject *tree, PyObject *chosen)
{
    /* A C function can be slow and never let the interpreter in, so check for signals far more often than elsewhere. */
    enum { CALLS_PER_CHECK = 64 };
    PyObject **leaves = columns->first.walk.leaves.at, *paths = columns->first.paths;
    bool with_path = (columns->first.walk.options & FT_KEYS_ONLY) == FT_WALK_KEYED;
    Py_ssize_t size = columns->first.walk.leaves.size, count = with_path + 1 + columns->other_count;
    ft_cursor cursor;
    ft_cursor_init(&cursor, columns->first.treedef, &columns->first.walk.own_keys);
    /* A Python function checks by itself, and needs none of the checks that PyObject_Vectorcall makes. */
    bool checks_itself = PyFunction_Check(function);
    vectorcallfunc call = checks_itself ? PyVectorcall_Function(function) : PyObject_Vectorcall;
    FT_VECTOR(PyObject *, 8) buffer;
    FT_VECTOR_INIT(&buffer);
    int status = FT_RESERVE(&buffer, 1 + count);
    PyObject **args = buffer.at + 1, **own = args + with_path;
    for (Py_ssize_t done = 0; status == 0 && done < (chosen ? PyTuple_GET_SIZE(chosen) : size); done++) {
        Py_ssize_t i = chosen ? PyLong_AsSsize_t(PyTuple_GET_ITEM(chosen, done)) : done;
        if (chosen && FT_UNLIKELY(i < 0 || i >= size)) {
            PyErr_SetString(PyExc_IndexError, "a chosen index is not that of a leaf");
            status = -1;
            break;
        }
        PyObject *made_path = NULL;
        if (with_path && !(args[0] = chosen  ? (made_path = PySequence_GetItem(paths, i)) /* they may be lazy */
                                     : paths ? PyTuple_GET_ITEM(paths, i)
                                             : (made_path = ft_cursor_next_path(&cursor)))) {
            status = -1;
            break;
        }
        own[0] = leaves[i];
        for (Py_ssize_t j = 0; j < columns->other_count; j++) {
            own[1 + j] = columns->others.at[j * size + i];
        }
        PyObject *result = call(function, args, count | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        Py_XDECREF(made_path);
        if (FT_UNLIKELY(!result)) {
            blame_leaf(columns->first.treedef, i, tree);
            status = -1;
            break;
        }
        Py_SETREF(leaves[i], result);
        if (!checks_itself && (done + 1) % CALLS_PER_CHECK == 0) {
            status = ft_check_signals();
        }
    }
    FT_VECTOR_FREE(&buffer);
    ft_cursor_free(&cursor);
    return status;
}

FUNCTION(map)
{
    Columns columns;
    if (count == 6 && !PyCallable_Check(args[5])) {
        return PyErr_Format(PyExc_TypeError, "the function comes first, then the trees, but got %.100s",
                            Py_TYPE(args[5])->tp_name);
    }
    if (columns_init(&columns, "map", args, count, 6, SHORT_PATHS) < 0) {
        return NULL;
    }
    PyObject *result = apply(args[5], &columns, args[1], NULL) == 0
                           ? ft_build(columns.first.treedef, &columns.first.walk.leaves)
                           : NULL;
    columns_free(&columns);
    return result;
}

/* Calls `choose(treedef, labels, paths)`, or without a `key_value` gives it the leaves in place of the labels. */
static PyObject *choose_leaves(Flat *flat, PyObject *key_value, PyObject *choose)
{
    PyObject *shown = key_value == Py_None ? ft_tuple_of(flat->walk.leaves.at, flat->walk.leaves.size)
                                           : ft_labels(flat->treedef, &flat->walk.own_keys, key_value);
    PyObject *paths = flat->paths ? flat->paths : Py_None;
    PyObject *indices = shown ? PyObject_CallFunctionObjArgs(choose, flat->treedef, shown, paths, NULL) : NULL;
    PyObject *chosen = indices ? PySequence_Tuple(indices) : NULL;
    Py_XDECREF(indices);
    Py_XDECREF(shown);
    return chosen;
}

FUNCTION(map_chosen)
{
    Columns columns;
    if (columns_init(&columns, "map_chosen", args, count, 8, PATHS) < 0) {
        return NULL;
    }
    PyObject *chosen = choose_leaves(&columns.first, args[6], args[7]), *result = NULL;
    if (chosen && apply(args[5], &columns, args[1], chosen) == 0) {
        result = ft_build(columns.first.treedef, &columns.first.walk.leaves);
    }
    Py_XDECREF(chosen);
    columns_free(&columns);
    return result;
}

FUNCTION(assemble)
{
    ft_registry *registry = ft_check_arguments("assemble", count, 2) < 0 ? NULL : ft_registry_from(args[0]);
    return registry ? (PyObject *)ft_assemble(registry, args[1]) : NULL;
}

FUNCTION(set_up)
{
    if (ft_check_arguments("set_up", count, 3) < 0 || !ft_registry_from(args[0])) {
        return NULL;
    }
    if (!PyType_Check(args[2]) || !PyType_IsSubtype((PyTypeObject *)args[2], &PyTuple_Type)) {
        return PyErr_Format(PyExc_TypeError, "a record must be a tuple");
    }
    /* A second copy of the package would register where no call looks. */
    if (ft.default_registry && ft.default_registry != args[0]) {
        return PyErr_Format(PyExc_ImportError, "freetree cannot be loaded twice in one process; do not reload its "
                                               "modules or remove them from sys.modules");
    }
    /* Calls borrow these, so they stay for good. */
    ft.default_registry = Py_NewRef(args[0]);
    ft.hole = Py_NewRef(args[1]);
    ft.record_type = (PyTypeObject *)Py_NewRef(args[2]);
    Py_RETURN_NONE;
}

static PyObject *is_ordinary(PyObject *Py_UNUSED(module), PyObject *error)
{
    return PyBool_FromLong(ft_is_ordinary((PyObject *)Py_TYPE(error)));
}

/* Only for the child of a fork, while it has one thread; see _base/forks.py. */
static PyObject *reset_lock(PyObject *Py_UNUSED(module), PyObject *object)
{
    FT_RESET_LOCK(object);
    Py_RETURN_NONE;
}

#define ENTRY(name) {#name, FT_METHOD(name), METH_FASTCALL, NULL}

PyMethodDef ft_functions[] = {
    ENTRY(flatten),
    ENTRY(leaves),
    ENTRY(structure),
    ENTRY(opens),
    ENTRY(iterate),
    ENTRY(flatten_with_path),
    ENTRY(align),
    ENTRY(align_labelled),
    ENTRY(map),
    ENTRY(map_chosen),
    ENTRY(assemble),
    ENTRY(set_up),
    {"is_ordinary", is_ordinary, METH_O, NULL},
    {"reset_lock", reset_lock, METH_O, NULL},
    {0},
};
