#!/bin/sh
# Install two programs from conda-forge in DIR/bin: actionlint, for the test of the example workflow,
# and llama-server, for the test of a judge on one's own server.
set -eu

if [ $# -ne 1 ]; then
    echo "Usage: $0 DIR" >&2
    exit 2
fi

if [ -x "$1/bin/actionlint" ] && [ -x "$1/bin/llama-server" ]; then
    exit 0
fi

if ! command -v micromamba >/dev/null; then
    echo "There is no micromamba, so actionlint and llama-server were not installed." >&2
    echo "Their tests need them on PATH." >&2
    exit 0
fi

# micromamba takes a prefix without a slash for a name.
case $1 in
    /*) prefix=$1 ;;
    *) prefix=$PWD/$1 ;;
esac

echo "Installing actionlint and llama-server in $1." >&2
# actionlint hands each run: script to shellcheck.
if ! micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    actionlint shellcheck 'llama.cpp=*=cpu*' >/dev/null; then
    echo "Could not install actionlint and llama-server: micromamba failed." >&2
    # Without them their tests skip, so the rest may run. Under CI=true they must not skip.
    [ "${CI:-}" != true ]
fi
