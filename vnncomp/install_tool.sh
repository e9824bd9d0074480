#!/usr/bin/env bash
# Installs crownproof into .venv, with its libraries at their pinned versions.
source "$(dirname "$0")/common.sh"
require_arguments "v1" "$@"

base=${PYTHON:-python3}
"$base" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
"$base" -m venv "$root/.venv"
"$root/.venv/bin/python" -m pip install --constraint "$root/requirements.txt" --editable "$root"
