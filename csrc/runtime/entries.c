#include "runtime/entries.h"

#if FT_KNOWN_INTERNALS

#define Py_BUILD_CORE
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>

FT_INLINE ft_items items_of(PyDictKeysObject *table)
{
    if (DK_IS_UNICODE(table)) {
        PyDictUnicodeEntry *first = DK_UNICODE_ENTRIES(table);
        return (ft_items){&first->me_key, &first->me_value, table->dk_nentries, sizeof *first / sizeof(PyObject *)};
    }
    PyDictKeyEntry *first = DK_ENTRIES(table);
    return (ft_items){&first->me_key, &first->me_value, table->dk_nentries, sizeof *first / sizeof(PyObject *)};
}

FT_INLINE_ACROSS_FILES bool ft_dict_entries(PyObject *dict, ft_items *items)
{
    PyDictKeysObject *table = ((PyDictObject *)dict)->ma_keys;
    if (!ft_fast.read_dicts || ((PyDictObject *)dict)->ma_values || table->dk_nentries != PyDict_GET_SIZE(dict)) {
        return false;
    }
    *items = items_of(table);
    return true;
}

FT_INLINE size_t table_bytes(PyDictKeysObject *table)
{
    size_t entry = DK_IS_UNICODE(table) ? sizeof(PyDictUnicodeEntry) : sizeof(PyDictKeyEntry);
    return sizeof *table + ((size_t)1 << table->dk_log2_index_bytes) + (table->dk_nentries + table->dk_usable) * entry;
}

/* What dict.copy() does, without locking the model, for which the threads that share a treedef would queue. */
FT_INLINE_ACROSS_FILES PyObject *ft_dict_like(PyObject *model, PyObject *const *values, const uint32_t *places)
{
    PyDictKeysObject *original = ((PyDictObject *)model)->ma_keys;
    size_t bytes = table_bytes(original);
    PyDictKeysObject *table = PyMem_Malloc(bytes);
    PyDictObject *dict = table ? (PyDictObject *)PyDict_New() : (PyDictObject *)PyErr_NoMemory();
    if (FT_UNLIKELY(!dict)) {
        PyMem_Free(table);
        return NULL;
    }
    ft_copy_words(table, original, bytes);
    ft_items items = items_of(original);
    PyObject **to = (PyObject **)((char *)table + ((char *)items.values - (char *)original));
    for (Py_ssize_t i = 0; i < items.count; i++) {
        Py_INCREF(items.keys[i * items.stride]);
        to[i * items.stride] = values[places ? places[i] : i];
    }
    dict->ma_keys = table; /* in place of the immortal one that all empty dicts share */
    dict->ma_used = items.count;
    return (PyObject *)dict;
}

bool ft_dict_layout_fits(PyObject *dict, Py_ssize_t size_of)
{
    PyDictObject *self = (PyDictObject *)dict;
    PyDictKeysObject *table = self->ma_keys;
    return PyDict_Type.tp_basicsize == sizeof *self && !self->ma_values && table->dk_refcnt == 1 &&
           !table->dk_version && table->dk_nentries == PyDict_Size(dict) && table->dk_log2_index_bytes < 32 &&
           (size_t)size_of == sizeof *self + table_bytes(table);
}

/* Or NULL, if they are not there or a __dict__ stands before them. */
FT_INLINE PyDictValues *inline_values(PyObject *object)
{
    bool usable = Py_TYPE(object)->tp_flags & Py_TPFLAGS_INLINE_VALUES && !_PyObject_GetManagedDict(object) &&
                  _PyObject_InlineValues(object)->valid;
    return usable ? _PyObject_InlineValues(object) : NULL;
}

/* The class's table of names only grows, in place, and a name is there before any value for it. */
FT_INLINE PyDictKeysObject *shared_names(PyObject *object)
{
    return ((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys;
}

/* Until it has a __dict__, every change to an instance is made under its own lock. */
FT_INLINE_ACROSS_FILES int ft_inline_attributes(PyObject *object, PyObject **names, PyObject **values)
{
    PyDictValues *own = ft_fast.read_attributes ? inline_values(object) : NULL;
    if (!own || own->size > FT_MOST_INLINE) {
        return -1;
    }
    const PyDictUnicodeEntry *entries = DK_UNICODE_ENTRIES(shared_names(object));
    const uint8_t *order = get_insertion_order_array(own);
    PyObject *const *stored = own->values;
    int count = own->size;
    for (int i = 0; i < count; i++) {
        names[i] = entries[order[i]].me_key;
        values[i] = stored[order[i]];
    }
    return count;
}

FT_INLINE_ACROSS_FILES bool ft_set_inline_attributes(PyObject *object, PyObject *const *names, PyObject *const *values,
                                                     int count)
{
    PyDictValues *own = ft_fast.write_attributes ? inline_values(object) : NULL;
    if (!own || own->size || count > own->capacity) {
        return false;
    }
    PyDictKeysObject *table = shared_names(object);
    /* Acquire pairs with the thread that adds a name, which counts it last. */
    Py_ssize_t known = _Py_atomic_load_ssize_acquire(&table->dk_nentries);
    known = Py_MIN(known, own->capacity);
    const PyDictUnicodeEntry *entries = DK_UNICODE_ENTRIES(table);
    uint8_t *order = get_insertion_order_array(own);
    for (int i = 0; i < count; i++) {
        int place = i;
        if (FT_UNLIKELY(place >= known || entries[place].me_key != names[i])) {
            for (place = 0; place < known && entries[place].me_key != names[i]; place++) {
            }
            if (place == known) {
                return false;
            }
        }
        order[i] = (uint8_t)place;
    }
    PyObject **stored = own->values;
    for (int i = 0; i < count; i++) {
        stored[order[i]] = Py_NewRef(values[i]);
    }
    own->size = (uint8_t)count;
    return true;
}

bool ft_instance_layout_fits(PyObject *object, PyObject *const *values, int count)
{
    PyDictValues *own = PyType_Type.tp_basicsize == sizeof(PyHeapTypeObject) ? inline_values(object) : NULL;
    if (!own || own->size != count || own->capacity < count || own->capacity > FT_MOST_INLINE) {
        return false;
    }
    PyObject *const *stored = own->values;
    for (int i = 0; i < count; i++) {
        uint8_t place = get_insertion_order_array(own)[i];
        if (place >= own->capacity || stored[place] != values[i]) {
            return false;
        }
    }
    PyDictKeysObject *table = shared_names(object);
    return table && table->dk_kind == DICT_KEYS_SPLIT && table->dk_nentries >= count &&
           table->dk_log2_index_bytes == NEXT_LOG2_SHARED_KEYS_MAX_SIZE;
}

#else

bool ft_dict_entries(PyObject *Py_UNUSED(dict), ft_items *Py_UNUSED(items))
{
    return false;
}

PyObject *ft_dict_like(PyObject *Py_UNUSED(model), PyObject *const *Py_UNUSED(values),
                       const uint32_t *Py_UNUSED(places))
{
    Py_UNREACHABLE();
}

int ft_inline_attributes(PyObject *Py_UNUSED(object), PyObject **Py_UNUSED(names), PyObject **Py_UNUSED(values))
{
    return -1;
}

bool ft_set_inline_attributes(PyObject *Py_UNUSED(object), PyObject *const *Py_UNUSED(names),
                              PyObject *const *Py_UNUSED(values), int Py_UNUSED(count))
{
    return false;
}

bool ft_dict_layout_fits(PyObject *Py_UNUSED(dict), Py_ssize_t Py_UNUSED(size_of))
{
    return false;
}

bool ft_instance_layout_fits(PyObject *Py_UNUSED(object), PyObject *const *Py_UNUSED(values), int Py_UNUSED(count))
{
    return false;
}

#endif
