/* Hands out weighed indices, heaviest first, so that the weights in flight stay within a limit.
 * Not thread-safe: the user holds a lock. */
#ifndef FT_CORE_BUDGET_H
#define FT_CORE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

typedef struct ft_budget ft_budget;

/* Copies `weights`, which are finite and not negative. `limit` may be infinite. The budget hands out the
 * `offers` indices in `offered`, or if that is NULL the first so many. Returns NULL when out of memory. */
ft_budget *ft_budget_new(const double *weights, uint32_t count, double limit, const uint32_t *offered, uint32_t offers);

/* Accepts NULL. */
void ft_budget_free(ft_budget *budget);

/* Whether every index on offer has been handed out. */
bool ft_budget_empty(const ft_budget *budget);

/* Whether `ft_budget_take` would succeed. With nothing in flight, any weight fits. */
bool ft_budget_ready(const ft_budget *budget);

/* Takes the heaviest index if it fits, or else the lightest if that does. */
bool ft_budget_take(ft_budget *budget, uint32_t *index);

/* For an index that is not on offer: whether it fits, and starting its flight. */
bool ft_budget_fits(const ft_budget *budget, uint32_t index);
void ft_budget_admit(ft_budget *budget, uint32_t index);

/* Ends the flight of an index that was taken or admitted. */
void ft_budget_release(ft_budget *budget, uint32_t index);

#endif
