/* Refusing an oversized tree long before the walk would reach the limit.
 *
 * A few shared containers can spell a vast tree: `t = [t, t]`, sixty times over. A look ahead measures each of them
 * once. It takes a small fixed share of the steps walked so far, so the time to refuse follows the input's own size. */
#ifndef FT_SIZE_H
#define FT_SIZE_H

#include "walk/walker.h"

enum { FT_FIRST_SIZE_CHECK = 1 << 18 };

/* Raises if what is pending would take the walk past max_nodes. It may miss that, but never errs the other way. */
int ft_size_check(ft_walk *walk);

/* Call for each container that took users' code to open. Only once that code has been seen to get one container twice
 * does a look ahead call it too. The walk clears `sample` at each check for signals, and the next container is taken.
 */
FT_INLINE void ft_size_notice(ft_walk *walk, PyObject *container)
{
    walk->repeats |= container == walk->sample;
    if (FT_UNLIKELY(!walk->sample)) {
        walk->sample = Py_NewRef(container);
    }
}

#endif
