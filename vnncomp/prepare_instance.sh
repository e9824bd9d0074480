#!/usr/bin/env bash
# Reads the libraries into the system's file cache. It does not look at the instance, and ends no process.
source "$(dirname "$0")/common.sh"
require_arguments "v1 CATEGORY MODEL QUERY" "$@"
require_install

exec "$python" -P -c 'import crownproof.attempts'
