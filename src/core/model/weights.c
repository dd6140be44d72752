/* Follows a weight through `weight.data = ...`, where no frame tells what the new tensor is. What
 * does is that a weight is freed just after a tensor of its shape was made. */
#include "core/model/rules.h"

#include "core/labels/shape.h"
#include "core/model/nursery.h"

static struct block *find_tensor(struct model *model, uint64_t address)
{
    struct block *tensor = nursery_find(model->nursery, address);
    return tensor ? tensor : ordmap_find(&model->tables[TABLE_TENSORS], address);
}

void weights_see_made(struct model *model, uint64_t address)
{
    struct block *tensor = find_tensor(model, address);
    if (tensor && tensor->label)
        tensor->flags |= BLOCK_WEIGHT;
}

void weights_see_freed(struct model *model, const struct block *weight)
{
    const struct device *device = model->devices[weight->device];
    struct block *newest = find_tensor(model, device->newest_tensor);
    const struct site_stats *site = newest ? steps_site(&device->steps, newest->stack) : NULL;
    if (!site || site->phase != PHASE_PLAIN || newest->role != ROLE_TENSOR)
        return;
    struct shape old = shape_of(model->catalog, weight->label);
    struct shape new = shape_of(model->catalog, newest->label);
    if (shape_key(&old) && shape_key(&old) == shape_key(&new))
        newest->flags |= BLOCK_WEIGHT;
}
