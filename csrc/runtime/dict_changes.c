#include "runtime/dict_changes.h"

#if PY_VERSION_HEX < 0x030C0000

int ft_dict_follow(PyObject *Py_UNUSED(dict))
{
    return 0;
}

uint64_t ft_dict_stamp(PyObject *dict)
{
    return ((PyDictObject *)dict)->ma_version_tag;
}

#else

/* Of all followed dicts. Relaxed: whatever orders a change before a call orders its count too. */
static _Atomic(uint64_t) changes;

static int count_change(PyDict_WatchEvent Py_UNUSED(event), PyObject *Py_UNUSED(dict), PyObject *Py_UNUSED(key),
                        PyObject *Py_UNUSED(value))
{
    atomic_fetch_add_explicit(&changes, 1, memory_order_relaxed);
    return 0;
}

int ft_dict_follow(PyObject *dict)
{
    static int only_watcher = -1;
    int watcher, status;
    Py_BEGIN_CRITICAL_SECTION(&PyDict_Type); /* any one object's lock would do */
    watcher = only_watcher = only_watcher < 0 ? PyDict_AddWatcher(count_change) : only_watcher;
    Py_END_CRITICAL_SECTION();
    if (watcher < 0) {
        return -1;
    }
    Py_BEGIN_CRITICAL_SECTION(dict); /* a watcher is told before the change, under this lock */
    status = PyDict_Watch(watcher, dict);
    Py_END_CRITICAL_SECTION();
    return status;
}

uint64_t ft_dict_stamp(PyObject *Py_UNUSED(dict))
{
    return atomic_load_explicit(&changes, memory_order_relaxed);
}

#endif
