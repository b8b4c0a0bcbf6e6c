#!/bin/sh
# Installs the coding agents that the end-to-end tests run, where any user can read them.
# None of their code runs here: they are started only in the sealed lab.
set -eu

packages='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0'
prefix=${PADDOCK_TEST_AGENTS:-/var/tmp/paddock-test-agents}

[ "$(cat "$prefix/installed" 2>/dev/null)" != "$packages" ] || exit 0
echo "Installing: $packages" >&2
umask 022
mkdir -p "$prefix"
# shellcheck disable=SC2086 # a list of words
npm install --global --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel=error $packages >&2
# This is all that Claude Code's install script would have done.
claude=$prefix/lib/node_modules/@anthropic-ai/claude-code
ln -f "$claude"/node_modules/@anthropic-ai/claude-code-linux-*/claude "$claude/bin/claude.exe"
echo "$packages" >"$prefix/installed"
