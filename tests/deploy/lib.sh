# Set-up shared by the deployment tests. Source it; do not run it.
# shellcheck shell=bash

REPOSITORY=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=tests/rigs/lib.sh
source "$REPOSITORY/tests/rigs/lib.sh"

fail() {
    log "FAILED: $*"
    exit 1
}

make_venv() {
    /usr/bin/python3 -m venv venv
    timeout "$FETCH_TIMEOUT" venv/bin/pip install --no-compile -r "$1"
}

# Puts the tools of requirements.txt on PATH, and keeps their caches out of the checkout.
use_python() {
    local requirements=$REPOSITORY/tests/deploy/requirements.txt name
    name=deploy-python-$(digest <"$requirements")
    need_packages python3-venv
    cached "$name" make_venv "$requirements"
    export PATH=$CACHE/$name/venv/bin:$PATH PYTHONPYCACHEPREFIX=$CACHE/$name/bytecode
    export PYTEST_ADDOPTS='-p no:cacheprovider' RUFF_NO_CACHE=true
}

# Puts Helm and the linters that are not Python's on PATH.
use_tools() {
    local name tools=(actionlint=1.7.12 docker-compose=5.5.1 kubernetes-helm=4.2.0)
    name=deploy-lint-$(digest <<<"${tools[*]}")
    cached "$name" conda_env "${tools[@]}"
    PATH=$CACHE/$name/env/bin:$PATH
}
