#include "runtime/entries.h"

#if FT_KNOWN_INTERNALS

#define Py_BUILD_CORE
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>

FT_INLINE_ACROSS_FILES bool ft_dict_entries(PyObject *dict, ft_items *items)
{
    PyDictKeysObject *table = ((PyDictObject *)dict)->ma_keys;
    Py_ssize_t count = PyDict_GET_SIZE(dict);
    if (Py_Version != PY_VERSION_HEX || ((PyDictObject *)dict)->ma_values || table->dk_nentries != count) {
        return false;
    }
    if (DK_IS_UNICODE(table)) {
        PyDictUnicodeEntry *first = DK_UNICODE_ENTRIES(table);
        *items = (ft_items){&first->me_key, &first->me_value, count, sizeof *first / sizeof(PyObject *)};
    } else {
        PyDictKeyEntry *first = DK_ENTRIES(table);
        *items = (ft_items){&first->me_key, &first->me_value, count, sizeof *first / sizeof(PyObject *)};
    }
    return true;
}

/* Until it has a __dict__, every change to an instance is made under its own lock. The class's table of names only
 * grows, in place, and a name is there before any value for it. */
FT_INLINE_ACROSS_FILES int ft_inline_attributes(PyObject *object, PyObject **names, PyObject **values)
{
    _Static_assert(SHARED_KEYS_MAX_SIZE <= FT_MOST_INLINE, "an instance's attributes must fit");
    PyTypeObject *type = Py_TYPE(object);
    if (Py_Version != PY_VERSION_HEX || !(type->tp_flags & Py_TPFLAGS_INLINE_VALUES) ||
        _PyObject_GetManagedDict(object) || !_PyObject_InlineValues(object)->valid) {
        return -1;
    }
    PyDictValues *own = _PyObject_InlineValues(object);
    const PyDictUnicodeEntry *entries = DK_UNICODE_ENTRIES(((PyHeapTypeObject *)type)->ht_cached_keys);
    const uint8_t *order = get_insertion_order_array(own);
    PyObject *const *stored = own->values;
    int count = own->size;
    for (int i = 0; i < count; i++) {
        names[i] = entries[order[i]].me_key;
        values[i] = stored[order[i]];
    }
    return count;
}

#else

bool ft_dict_entries(PyObject *Py_UNUSED(dict), ft_items *Py_UNUSED(items))
{
    return false;
}

int ft_inline_attributes(PyObject *Py_UNUSED(object), PyObject **Py_UNUSED(names), PyObject **Py_UNUSED(values))
{
    return -1;
}

#endif
