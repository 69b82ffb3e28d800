/* A merge sort. Strings and integers are compared by a 64-bit digest first, which settles most pairs. */
#include "model/sort.h"

#include "runtime/vector.h"

typedef struct {
    uint64_t digest;
    uint32_t index;
} Item;

typedef struct {
    PyObject *const *keys;
    bool ascii; /* all keys are exact ASCII strings */
    bool failed;
} Sorter;

static bool is_ascii(PyObject *key)
{
    return PyUnicode_CheckExact(key) && PyUnicode_IS_COMPACT_ASCII(key);
}

/* How many leading bytes all the ASCII keys share. */
static Py_ssize_t common_prefix(PyObject *const *keys, Py_ssize_t count)
{
    const char *first = PyUnicode_DATA(keys[0]);
    Py_ssize_t common = PyUnicode_GET_LENGTH(keys[0]);
    for (Py_ssize_t i = 1; common && i < count; i++) {
        const char *text = PyUnicode_DATA(keys[i]);
        Py_ssize_t most = Py_MIN(common, PyUnicode_GET_LENGTH(keys[i]));
        for (common = 0; common < most && text[common] == first[common]; common++) {
        }
    }
    return common;
}

static uint64_t digest_text(PyObject *key, Py_ssize_t skip)
{
    const unsigned char *text = PyUnicode_DATA(key);
    Py_ssize_t length = Py_MIN(8, PyUnicode_GET_LENGTH(key) - skip);
    uint64_t digest = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        digest |= (uint64_t)text[skip + i] << (56 - 8 * i);
    }
    return digest;
}

static uint64_t digest_integer(PyObject *key)
{
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(key, &overflow);
    return overflow ? (overflow > 0 ? UINT64_MAX : 0) : (uint64_t)value ^ (UINT64_C(1) << 63);
}

static bool key_less(Sorter *sorter, PyObject *a, PyObject *b)
{
    if (sorter->ascii) {
        Py_ssize_t a_length = PyUnicode_GET_LENGTH(a), b_length = PyUnicode_GET_LENGTH(b);
        int order = memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), Py_MIN(a_length, b_length));
        return order ? order < 0 : a_length < b_length;
    }
    int less = sorter->failed ? 0 : PyObject_RichCompareBool(a, b, Py_LT);
    sorter->failed |= less < 0;
    return less > 0;
}

FT_INLINE bool less(Sorter *sorter, Item a, Item b)
{
    return a.digest != b.digest ? a.digest < b.digest : key_less(sorter, sorter->keys[a.index], sorter->keys[b.index]);
}

static void insertion_sort(Sorter *sorter, Item *items, Py_ssize_t count)
{
    for (Py_ssize_t i = 1; i < count; i++) {
        Item item = items[i];
        Py_ssize_t j = i;
        for (; j > 0 && less(sorter, item, items[j - 1]); j--) {
            items[j] = items[j - 1];
        }
        items[j] = item;
    }
}

/* Merges the sorted halves [0, middle) and [middle, count). */
static void merge(Sorter *sorter, Item *items, Py_ssize_t middle, Py_ssize_t count, Item *spare)
{
    if (!less(sorter, items[middle], items[middle - 1])) {
        return;
    }
    memcpy(spare, items, middle * sizeof(Item));
    for (Py_ssize_t left = 0, right = middle; left < middle;) {
        Item *to = &items[left + right - middle];
        *to = right < count && less(sorter, items[right], spare[left]) ? items[right++] : spare[left++];
    }
}

/* Whether the current exception is a comparison's refusal. One that has passed through no Python code is, whatever its
 * class: NumPy and Decimal have their own. */
static bool means_no_order(void)
{
    if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_ArithmeticError)) {
        return ft_error_is_ordinary();
    }
    PyObject *error = PyErr_GetRaisedException(), *traceback = PyException_GetTraceback(error);
    Py_XDECREF(traceback);
    PyErr_SetRaisedException(error);
    return !traceback || ft_error_is_ordinary();
}

int ft_sort_keys(PyObject *const *keys, Py_ssize_t count, uint32_t *order)
{
    enum { RUN = 8 };
    FT_VECTOR(Item, 32) buffer;
    FT_VECTOR_INIT(&buffer);
    if (FT_RESERVE(&buffer, 2 * count) < 0) {
        return -1;
    }
    Item *items = buffer.at, *spare = items + count;
    Sorter sorter = {keys, .ascii = count > 0};
    bool integers = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        sorter.ascii &= is_ascii(keys[i]);
        integers &= PyLong_CheckExact(keys[i]);
    }
    Py_ssize_t skip = sorter.ascii ? common_prefix(keys, count) : 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        spare[i].digest = sorter.ascii ? digest_text(keys[i], skip) : integers ? digest_integer(keys[i]) : 0;
    }
    for (Py_ssize_t i = 0; i < count; i++) { /* apart, so that the keys are read in the order they lie in memory */
        items[i] = (Item){spare[order[i]].digest, order[i]};
    }

    for (Py_ssize_t start = 0; start < count; start += RUN) {
        insertion_sort(&sorter, items + start, Py_MIN(RUN, count - start));
    }
    for (Py_ssize_t width = RUN; width < count; width *= 2) {
        for (Py_ssize_t start = 0; start + width < count && !sorter.failed; start += 2 * width) {
            merge(&sorter, items + start, width, Py_MIN(2 * width, count - start), spare);
            if (!sorter.failed && start % FT_SIGNAL_INTERVAL == 0 && count > FT_SIGNAL_INTERVAL &&
                ft_check_signals() < 0) {
                FT_VECTOR_FREE(&buffer);
                return -1;
            }
        }
    }

    /* Distinct strings and distinct integers always increase strictly. */
    bool strict = true;
    for (Py_ssize_t i = 0; i < count; i++) {
        order[i] = items[i].index;
        strict = strict && (sorter.ascii || integers || i == 0 || less(&sorter, items[i - 1], items[i]));
    }
    FT_VECTOR_FREE(&buffer);
    if (!sorter.failed) {
        return strict;
    }
    if (!means_no_order()) {
        return -1;
    }
    PyErr_Clear();
    return 0;
}
