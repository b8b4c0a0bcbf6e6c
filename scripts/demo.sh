#!/bin/sh
# Runs a real job in a sandbox, on a scratch project, and shows what it changed.
# It has a home and a daemon of its own, and removes both. `make demo` calls this.
set -eu

bin=$(cd "$(dirname "$0")/../bin" && pwd)
scratch=$(mktemp -d)
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE XDG_CONFIG_HOME
export HOME="$scratch/home" PADDOCK_HOME="$scratch/state" PATH="$bin:$PATH" PAGER=cat

clean_up() {
	cd /
	if [ -d "$PADDOCK_HOME" ]; then
		paddock ls --quiet | xargs -r paddock rm --force || true
		paddock daemon stop || true
		chmod -R u+rwX "$PADDOCK_HOME"
	fi
	rm -rf "$scratch"
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

show() {
	printf '\n$ %s\n' "$*"
	"$@"
}

mkdir -p "$HOME/.ssh" "$scratch/project"
echo "a private key" >"$HOME/.ssh/id_demo"
export DEMO_API_KEY="an API key"

cd "$scratch/project"
cat >total.sh <<'END'
#!/bin/sh
# Prints the sum of its arguments.
total=1
for n in "$@"; do total=$((total + n)); done
echo "$total"
END
cat >job.sh <<END
#!/bin/sh
# Does what an agent might: looks around, runs a test, and fixes the fault.
echo "I am \$(id -un), in \$PWD, on kernel \$(uname -r)."
echo "Your SSH key:   \$(cat '$HOME/.ssh/id_demo' 2>/dev/null || echo not here)"
echo "Your API key:   \${DEMO_API_KEY:-not here}"
echo "Your .env file: \$(cat .env 2>/dev/null || echo not here)"
echo "2 + 3 = \$(sh total.sh 2 3). That is wrong, so I am fixing total.sh."
sed -i 's/^total=1/total=0/' total.sh
echo "2 + 3 = \$(sh total.sh 2 3)."
test "\$(sh total.sh 2 3)" = 5
END
echo .env >.gitignore
echo "PASSWORD=a password" >.env
git config --global user.name Demo
git config --global user.email demo@example.invalid
git init -q -b main
git add .
git commit -q -m "Add a program with a fault"

echo "A scratch project has a fault in total.sh. A job will fix it, in a sandbox."
show paddock run -- sh job.sh
git diff --exit-code
printf '\nThe project itself is untouched. `paddock apply` would make this change:\n'
show paddock diff
