# shellcheck shell=bash
# What the three scripts share.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${CROWNPROOF_PYTHON:-$root/.venv/bin/python}

# require_arguments USAGE ARGUMENT...: there is one argument for each word of USAGE, and the first is v1.
require_arguments() {
    local words
    read -ra words <<<"$1"
    if [ $(($# - 1)) -ne ${#words[@]} ] || [ "$2" != v1 ]; then
        echo "usage: $(basename "$0") $1" >&2
        exit 2
    fi
}

require_install() {
    if ! command -v "$python" >/dev/null; then
        echo "$(basename "$0"): there is no $python: run install_tool.sh, or set CROWNPROOF_PYTHON" >&2
        exit 2
    fi
}
