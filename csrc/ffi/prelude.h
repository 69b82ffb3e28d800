/* cffi puts this at the top of the source that it generates for freetree._ffi. */
#include "core/table.h"
