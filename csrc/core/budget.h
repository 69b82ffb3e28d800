/* Hands out weighed indices, heaviest first, so that the weights in flight stay within a limit.
 * Not thread-safe: the user holds a lock. */
#ifndef FT_CORE_BUDGET_H
#define FT_CORE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ft_budget ft_budget;

/* Copies `weights`, which are finite and not negative. `limit` may be infinite. Returns NULL when out of
 * memory. */
ft_budget *ft_budget_new(const double *weights, uint32_t count, double limit);

/* Accepts NULL. */
void ft_budget_free(ft_budget *budget);

/* Whether every index has been handed out. */
bool ft_budget_empty(const ft_budget *budget);

/* Whether `ft_budget_take` would succeed. With nothing in flight, any weight fits. */
bool ft_budget_ready(const ft_budget *budget);

/* Takes the heaviest index if it fits, or else the lightest if that does. */
bool ft_budget_take(ft_budget *budget, uint32_t *index);

/* Ends the flight of an index that was taken. */
void ft_budget_release(ft_budget *budget, uint32_t index);

#endif
