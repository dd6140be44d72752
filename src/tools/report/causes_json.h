/* Causes and steps as JSON; docs/json.md lists the fields. */
#pragma once

#include "core/causes/diagnosis.h"

#include <jansson.h>

/* Encodes a cause's sites. */
typedef json_t *site_encoder(void *context, const site_list *sites, uint64_t now);

/* Adds causes, will_not_help, ruled_out and not_judged to `object`. */
void json_set_diagnosis(json_t *object, const struct diagnosis *diagnosis, uint64_t now,
                        site_encoder *encode_sites, void *context);
/* Both give NULL for no evidence. */
json_t *json_uses(const struct evidence *evidence);
json_t *json_steps(const struct evidence *evidence);
