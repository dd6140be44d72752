/* The JSON of `cutrace fit`, whose fields docs/reference/json-fields.md lists. */
#include "tools/fit/fit.h"
#include "tools/output/json_values.h"

#include <math.h>
#include <stdio.h>

static json_t *encode_prediction(const struct prediction *prediction)
{
    return json_pack("{so so so}", "size", quantity(prediction->size), "peak_allocated_bytes",
                     quantity(prediction->allocated), "peak_reserved_bytes",
                     quantity(prediction->reserved));
}

static json_t *encode_at(const struct prediction *at)
{
    json_t *object = encode_prediction(at);
    set(object, "fits", at->verdict ? json_boolean(at->verdict == SIZE_FITS) : NULL);
    return object;
}

static json_t *encode_shares(const share_list *shares, uint64_t size)
{
    json_t *list = json_array();
    vec_each (share, shares) {
        json_t *object = add_object(list);
        set(object, "use", json_string(share->use));
        if (share->module)
            set(object, "module", json_string(share->module));
        set(object, "bytes", json_integer(llround(curve_at(&share->bytes, (double)size))));
        json_t *terms = set_list(object, "terms");
        for (size_t power = 0; power < POWERS; power++)
            json_array_append_new(terms, json_real(share->bytes.terms[power]));
    }
    return list;
}

void fit_print_json(const struct forecast *forecast, const char *folder)
{
    AUTO_FREE struct buffer conf = {0};
    AUTO_FREE char *shown = folder ? printable_copy(folder) : NULL;
    conf_format(&conf, &forecast->conf);
    const struct text *reason =
        forecast->refusal.plain.count ? &forecast->refusal : &forecast->no_largest;
    json_t *document = json_pack("{si}", "version", 1);
    set(document, "largest", quantity(forecast->largest));
    set(document, "reason", text_or_null(text_string(reason)));
    set(document, "largest_expandable", quantity(forecast->largest_expandable));
    set(document, "largest_with_workspaces", quantity(forecast->largest_with_workspaces));
    set(document, "multiple", quantity(forecast->multiple));
    set(document, "at", forecast->at.size ? encode_at(&forecast->at) : NULL);
    set(document, "capacity_bytes", quantity(forecast->capacity));
    set(document, "recorded_conf", json_string(buffer_string(&conf)));
    set(document, "rank", quantity(forecast->rank));
    set(document, "device", quantity(forecast->device));
    set(document, "simulated", json_boolean(forecast->is_simulated));
    set(document, "folder", text_or_null(shown));
    json_t *trials = set_list(document, "trials"), *chart = set_list(document, "chart");
    for (size_t i = 0; i < forecast->trial_count; i++)
        json_array_append_new(trials, encode_prediction(&forecast->trials[i]));
    vec_each (row, &forecast->chart)
        json_array_append_new(chart, json_pack("{so so}", "size", quantity(row->size), "bytes",
                                               quantity(row->allocated)));
    set(document, "shares_size", quantity_or_null(forecast->shares_at));
    set(document, "uses", encode_shares(&forecast->uses, forecast->shares_at));
    set(document, "modules", encode_shares(&forecast->modules, forecast->shares_at));
    json_t *sites = set_list(document, "off_curve");
    vec_each (site, &forecast->doubtful)
        json_array_append_new(sites, json_pack("{ss so}", "site", text_string(&site->name), "bytes",
                                               quantity(site->bytes)));
    set(document, "notes", encode_texts(&forecast->notes));
    json_dumpf(document, stdout, 0);
    putchar('\n');
    json_decref(document);
}
