#include "runtime/fast_paths.h"

#include "runtime/entries.h"
#include "runtime/state.h"

ft_fast_paths ft_fast;

/* Each sample is a pair: an object, and a tuple of what the public API finds in it. The dicts have both kinds of entry
 * and two widths of index; the deque spans several blocks; the rest are out of their first order. */
static const char SAMPLES[] = "from _collections import OrderedDict, deque\n"
                              "dicts = [{key(n): [n] for n in range(size)} for key in (str, int) for size in (2, 90)]\n"
                              "dicts = [(d, (*d, *d.values(), d.__sizeof__())) for d in dicts]\n"
                              "class Plain: pass\n"
                              "Plain().a = None\n"
                              "plain, b, a = Plain(), [1], [2]\n"
                              "plain.b, plain.a = b, a\n"
                              "instances = [(plain, ('b', 'a', b, a))]\n"
                              "ring = deque(range(150))\n"
                              "ring.rotate(9)\n"
                              "deques = [(ring, tuple(ring))]\n"
                              "moved, marked = OrderedDict(a=1, b=2, c=3), OrderedDict(a=1, b=2)\n"
                              "moved.move_to_end('a')\n"
                              "marked.note = None\n"
                              "ordered = [(moved, tuple(moved)), (marked, (vars(marked), *marked))]\n";

/* A test returns whether the sample passed. It may leave an exception, which then fails the import. */
typedef bool Test(PyObject *sample, PyObject **expected, Py_ssize_t count);

static bool reads_dict(PyObject *dict, PyObject **expected, Py_ssize_t count)
{
    Py_ssize_t size = count / 2;
    ft_items items;
    bool same = ft_dict_layout_fits(dict, PyLong_AsSsize_t(expected[count - 1])) && ft_dict_entries(dict, &items);
    for (Py_ssize_t i = 0; same && i < size; i++) {
        same = items.keys[i * items.stride] == expected[i] && items.values[i * items.stride] == expected[size + i];
    }
    return same;
}

/* The copy must find every key, and grow as any dict does. */
static bool copies_dict(PyObject *dict, PyObject **expected, Py_ssize_t count)
{
    PyObject *empty = PyDict_New(), *other = PyDict_New(), *copy = NULL;
    bool same = empty && other && ((PyDictObject *)empty)->ma_keys == ((PyDictObject *)other)->ma_keys &&
                PyObject_GC_IsTracked(empty) && (copy = ft_dict_like(dict, expected + count / 2, NULL));
    for (Py_ssize_t i = 0; copy && i < count / 2; i++) {
        Py_INCREF(expected[count / 2 + i]);
    }
    same = same && PyObject_RichCompareBool(dict, copy, Py_EQ) > 0 && PyDict_SetItem(copy, Py_None, Py_None) == 0 &&
           PyDict_DelItem(copy, Py_None) == 0 && PyObject_RichCompareBool(dict, copy, Py_EQ) > 0;
    Py_XDECREF(empty);
    Py_XDECREF(other);
    Py_XDECREF(copy);
    return same;
}

static bool reads_instance(PyObject *object, PyObject **expected, Py_ssize_t count)
{
    int size = (int)count / 2;
    PyObject *names[FT_MOST_INLINE], *values[FT_MOST_INLINE];
    return ft_instance_layout_fits(object, expected + size, size) &&
           ft_inline_attributes(object, names, values) == size && memcmp(names, expected, size * sizeof *names) == 0;
}

/* The new instance must show the attributes in its __dict__, and count as having one from then on. */
static bool writes_instance(PyObject *object, PyObject **expected, Py_ssize_t count)
{
    int size = (int)count / 2;
    PyObject *made = PyBaseObject_Type.tp_new(Py_TYPE(object), ft.empty_tuple, NULL), *dict = NULL, *name, *value;
    PyObject *names[FT_MOST_INLINE], *values[FT_MOST_INLINE];
    bool same = made && ft_set_inline_attributes(made, expected, expected + size, size) &&
                (dict = PyObject_GenericGetDict(made, NULL)) && PyDict_Size(dict) == size &&
                ft_inline_attributes(made, names, values) < 0;
    for (Py_ssize_t i = 0, position = 0; same && i < size; i++) {
        same = PyDict_Next(dict, &position, &name, &value) && name == expected[i] && value == expected[size + i];
    }
    Py_XDECREF(dict);
    Py_XDECREF(made);
    return same;
}

typedef struct {
    PyObject **next, **end;
    PyObject *type; /* which may come first */
} Expectation;

enum { AS_EXPECTED = 1, UNEXPECTED };

static int expect(PyObject *item, void *arg)
{
    Expectation *expectation = arg;
    bool is_type = item == expectation->type;
    expectation->type = NULL;
    if (!is_type && item != *expectation->next++) {
        return UNEXPECTED;
    }
    return expectation->next == expectation->end ? AS_EXPECTED : 0;
}

static bool traverses_ordered_dict(PyObject *dict, PyObject **expected, Py_ssize_t count)
{
    return Py_TYPE(dict)->tp_traverse(dict, expect, &(Expectation){expected, expected + count, NULL}) == AS_EXPECTED;
}

static bool traverses_deque(PyObject *deque, PyObject **expected, Py_ssize_t count)
{
    Expectation expectation = {expected, expected + count, (PyObject *)Py_TYPE(deque)};
    return Py_SIZE(deque) == count && Py_TYPE(deque)->tp_traverse(deque, expect, &expectation) == AS_EXPECTED;
}

/* A critical section sets the object's own mutex, and leaves it zero. */
static bool locks(PyObject *object, PyObject **Py_UNUSED(expected), Py_ssize_t Py_UNUSED(count))
{
    int inside;
    Py_BEGIN_CRITICAL_SECTION(object);
    inside = FT_LOCK_BITS(object);
    Py_END_CRITICAL_SECTION();
    return inside == 1 && FT_LOCK_BITS(object) == 0;
}

#define PATH(name) #name, &ft_fast.name

static const struct {
    const char *name;
    bool *in_use;
    const bool *needs; /* an earlier one, or NULL */
    const char *samples;
    Test *test;
} PATHS[] = {
    {PATH(read_dicts), NULL, "dicts", reads_dict},
    {PATH(copy_dicts), &ft_fast.read_dicts, "dicts", copies_dict},
    {PATH(read_attributes), &ft_fast.read_dicts, "instances", reads_instance},
    {PATH(write_attributes), &ft_fast.read_attributes, "instances", writes_instance},
    {PATH(traverse_deques), NULL, "deques", traverses_deque},
    {PATH(traverse_ordered_dicts), NULL, "ordered", traverses_ordered_dict},
    {PATH(object_locks), NULL, "deques", locks},
};

enum { PATH_COUNT = sizeof PATHS / sizeof *PATHS };

int ft_fast_paths_setup(void)
{
    const char *setting = getenv("FREETREE_FAST_PATHS");
    if (setting && strcmp(setting, "0") == 0) {
        return 0;
    }
    PyObject *globals = Py_BuildValue("{ss}", "__name__", "freetree._native");
    Py_XDECREF(globals ? PyRun_String(SAMPLES, Py_file_input, globals, globals) : NULL);
    for (size_t i = 0; i < PATH_COUNT && !PyErr_Occurred(); i++) {
        PyObject *samples = PyDict_GetItemString(globals, PATHS[i].samples);
        bool *in_use = PATHS[i].in_use;
        /* The code under test declines unless this is set. No call can reach it before the import is over. */
        *in_use = samples && (!PATHS[i].needs || *PATHS[i].needs);
        for (Py_ssize_t j = 0; *in_use && j < PyList_GET_SIZE(samples); j++) {
            PyObject **pair = PySequence_Fast_ITEMS(PyList_GET_ITEM(samples, j));
            *in_use = PATHS[i].test(pair[0], PySequence_Fast_ITEMS(pair[1]), PyTuple_GET_SIZE(pair[1]));
        }
    }
    ft_fast.copy_dicts &= !FT_COUNTS_ALL_REFERENCES;
    Py_XDECREF(globals);
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *ft_fast_paths_report(void)
{
    PyObject *report = PyDict_New();
    for (size_t i = 0; report && i < PATH_COUNT; i++) {
        if (PyDict_SetItemString(report, PATHS[i].name, *PATHS[i].in_use ? Py_True : Py_False) < 0) {
            Py_CLEAR(report);
        }
    }
    return report;
}
