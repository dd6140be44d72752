#include "tools/fit/forecast.h"

static void shares_free(share_list *shares)
{
    vec_each (share, shares)
        free(share->module);
    vec_free(shares);
}

void forecast_free(struct forecast *forecast)
{
    text_free(&forecast->subject);
    text_free(&forecast->refusal);
    text_free(&forecast->no_largest);
    vec_each (site, &forecast->doubtful)
        text_free(&site->name);
    vec_free(&forecast->doubtful);
    vec_free(&forecast->chart);
    shares_free(&forecast->uses);
    shares_free(&forecast->modules);
    text_list_free(&forecast->notes);
}
