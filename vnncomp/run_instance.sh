#!/usr/bin/env bash
# Decides one instance, and writes the result file. No setting depends on the category.
source "$(dirname "$0")/common.sh"
require_arguments "v1 CATEGORY MODEL QUERY RESULTS TIMEOUT" "$@"
require_install

exec "$python" -P -m crownproof.campaign.competition -- "$3" "$4" "$5" "$6"
