# shellcheck shell=bash
# Gets the programs that vigil's scripts need. All but system packages go under .local/tools.
# The caller sets $repo to the top of the repository.

readonly NODE_VERSION=22.22.3
readonly PI_VERSION=1.10.0
readonly CLAUDE_VERSION=2.1.358
readonly CODEX_VERSION=0.177.3
readonly PYTEST_VERSION=9.1.1
readonly UV_VERSION=0.13.15
readonly NEXTEST_VERSION=0.9.132
readonly PEER_VERSION=2.5.4
# shellcheck disable=SC2034 # scripts/bench uses it.
readonly AUTORESEARCH_VERSION=1.6.0
readonly PUEUE_VERSION=4.0.3
readonly GITEA_VERSION=1.25.5
readonly NTFY_VERSION=2.21.0
readonly CROSS_RUST_VERSION=1.94.0
readonly ZIG_VERSION=0.15.2
readonly FIRST_RELEASE=89c0398
readonly tools="${repo:?}/.local/tools"

has() { command -v "$1" >/dev/null; }

say() { printf '%s\n' "$*" >&2; }

die() {
	say "$*"
	exit 2
}

# try PROGRAM ARGUMENT...: stops unless a tool that was installed also runs.
try() {
	local said
	said=$("$@" 2>&1 </dev/null) || die "\`$*\` does not run: $said
Remove $tools, and run this again."
}

need_rust() {
	has cargo || die "Rust is not installed. Get it from https://rustup.rs, and run this again."
}

# need_package PROGRAM [PACKAGE...]: installs the system packages that provide a program, asking before any sudo.
need_package() {
	local package=${*:2} install sudo=() answer
	PATH="$PATH:/usr/sbin" has "$1" && return
	package=${package:-$1}
	if has brew; then
		brew install "$package" >&2
		return
	elif has apt-get; then
		install="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $package"
	elif has dnf; then
		install="dnf install -y $package"
	elif has pacman; then
		install="pacman -S --noconfirm $package"
	else
		die "$package is not installed. Install it, and run this again."
	fi
	if [[ $EUID -ne 0 ]]; then
		sudo=(sudo)
		if [[ -z ${CI:-} ]]; then
			[[ -t 0 ]] || die "$package is not installed. Install it with: sudo sh -c '$install'"
			read -r -p "$package is not installed. Run \`sudo sh -c '$install'\`? [y/N] " answer
			[[ $answer == [yY]* ]] || die "Install $package, and run this again."
		fi
	fi
	${sudo[@]+"${sudo[@]}"} sh -c "$install" >&2
	PATH="$PATH:/usr/sbin" has "$1" || die "$package is installed, and there is still no \`$1\` on the PATH."
}

need_node() {
	PATH="$tools/node/bin:$PATH"
	[[ $("$tools/node/bin/node" --version 2>/dev/null) == "v$NODE_VERSION" ]] && return
	say "Getting Node $NODE_VERSION into $tools"
	rm -rf "$tools/node"
	mkdir -p "$tools"
	if has micromamba; then
		micromamba create --yes --quiet --prefix "$tools/node" --channel conda-forge "nodejs=$NODE_VERSION" >&2
		try "$tools/node/bin/node" --version
		return
	fi
	need_package curl
	local system arch
	system=$(uname -s | tr '[:upper:]' '[:lower:]')
	arch=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
	mkdir "$tools/node"
	curl --fail --silent --show-error --location \
		"https://nodejs.org/dist/v$NODE_VERSION/node-v$NODE_VERSION-$system-$arch.tar.gz" |
		tar -xz --strip-components=1 -C "$tools/node"
	try "$tools/node/bin/node" --version
}

# Installs each name@version that is not there yet, and puts their programs on the PATH.
need_npm_packages() {
	local package missing=()
	need_node
	PATH="$tools/node_modules/.bin:$PATH"
	for package; do
		grep -qs "\"version\": \"${package##*@}\"" "$tools/node_modules/${package%@*}/package.json" ||
			missing+=("$package")
	done
	[[ ${#missing[@]} -eq 0 ]] && return
	say "Getting ${missing[*]} into $tools"
	npm install --prefix "$tools" --save-exact --ignore-scripts --no-audit --no-fund --loglevel=error \
		"${missing[@]}" >&2
}

# An agent makes files in its home folder even for this.
try_agent() {
	mkdir -p "$tools/home"
	HOME="$tools/home" try "$1" --version
}

need_pi() {
	need_npm_packages "@earendil-works/pi-coding-agent@$PI_VERSION"
	PI_OFFLINE=1 try_agent pi
}

# Claude Code's install script only links its native program into place, so that is done here.
# npm may install its builds for glibc and for musl side by side, and only one of them runs.
need_other_agents() {
	need_npm_packages "@anthropic-ai/claude-code@$CLAUDE_VERSION" "@openai/codex@$CODEX_VERSION"
	local native
	for native in "$tools"/node_modules/@anthropic-ai/claude-code-*/claude; do
		ln -sf "$native" "$tools/node_modules/.bin/claude"
		(try_agent claude) 2>/dev/null && break
	done
	try_agent claude
	try_agent codex
}

# A story starts Pi several times, and most of that goes to optimising code that will run only once.
# This Node does without, and its cache of compiled code is filled by one whole start.
# Pi also starts in full to give its version and to say that it has a key. With REPLAY_PI, what it said here is replayed.
# The agents that match a pattern in STAND_IN_FOR are played by the program STAND_IN.
need_quick_node() {
	local quick="$tools/quick" pi="$tools/node_modules/.bin/pi"
	mkdir -p "$quick" "$tools/home/.pi/agent"
	cat >"$quick/node.new" <<-'END'
		#!/bin/sh
		case $REPLAY_PI:${1##*/}:$2:$7 in
		1:pi:--version: | 1:cli.js:--version:) exec cat "${0%/*}/version" ;;
		1:*:auth:scripted/cheap | 1:*:auth:scripted/strong) exec cat "${0%/*}/key" ;;
		esac
		set -f
		for name in $STAND_IN_FOR; do case $VIGIL_BRIDGE in */agents/$name/*) exec "$STAND_IN" ;; esac; done
		exec "${0%/*}/../node/bin/node" --no-opt --single-threaded --min-semi-space-size=32 "$@"
	END
	chmod +x "$quick/node.new"
	mv "$quick/node.new" "$quick/node"
	[[ $(cat "$quick/version" 2>/dev/null) == "$PI_VERSION" ]] && return
	(
		export HOME="$tools/home" NODE_COMPILE_CACHE="$tools/node-cache" PI_OFFLINE=1
		try "$quick/node" "$pi" --mode rpc
		OPENAI_API_KEY=dummy "$quick/node" "$pi" auth check --json --no-refresh --provider openai >"$quick/key"
		"$quick/node" "$pi" --version >"$quick/version"
	)
}

# need_python_tools FOLDER NAME==VERSION...: installs them in an environment of their own.
need_python_tools() {
	local python="$tools/$1" wanted="${*:2}"
	grep -qsxF "$wanted" "$python/installed" && return
	say "Getting $wanted into $tools"
	rm -rf "$python"
	need_package python3
	python3 -c 'import ensurepip' 2>/dev/null || need_package python3-venv
	python3 -m venv "$python"
	"$python/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2
	echo "$wanted" >"$python/installed"
}

need_pytest() {
	need_python_tools python "pytest==$PYTEST_VERSION" pytest-rerunfailures==16.7 "uv==$UV_VERSION" ruff==0.17.8
	try "$tools/python/bin/pytest" --version
	try "$tools/python/bin/uv" --version
}

need_peer() {
	need_python_tools peer "cli-agent-orchestrator==$PEER_VERSION"
	HOME="$tools/home" try "$tools/peer/bin/cao" --help
}

# need_project OWNER/NAME COMMIT: a clone of a public project. Without GitHub, put a clone of your own in its place.
need_project() {
	local clone="$tools/projects/${1#*/}"
	[[ -d $clone ]] || git clone --quiet "https://github.com/$1" "$clone" || die "Cannot clone $1. Put a clone of it in $clone."
	git -C "$clone" checkout --quiet -B bench "$2"
}

# need_rust_tool NAME VERSION PROGRAM: from conda-forge if that is at hand, and otherwise built from source.
need_rust_tool() {
	if [[ ! -x $tools/$1/bin/$3 ]]; then
		say "Getting $1 $2 into $tools"
		if has micromamba; then
			micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "$1=$2" >&2
		else
			cargo install --locked --root "$tools/$1" "$1@$2"
		fi
	fi
	try "$tools/$1/bin/$3" --version
}

# The test runners whose records and reports vigil reads, beside pytest, cargo's and Node's own.
need_runners() {
	need_npm_packages jest@30.5.2 jest-junit@17.0.0 vitest@5.1.2
	try jest --version
	try vitest --version
	need_package go golang-go
	try go version
	need_rust_tool cargo-nextest "$NEXTEST_VERSION" cargo-nextest
}

# A server from conda-forge, by its name, its version, and a flag that shows that it runs.
need_server() {
	local prefix="$tools/$1"
	if [[ ! -x $prefix/bin/$1 ]]; then
		has micromamba || die "Getting $1 takes micromamba. Install it from https://mamba.readthedocs.io, and run this again."
		say "Getting $1 $2 into $prefix"
		micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$1=$2" >&2
	fi
	try "$prefix/bin/$1" "$3"
}

need_gitea() { need_server gitea "$GITEA_VERSION" --version; }

need_ntfy() { need_server ntfy "$NTFY_VERSION" --help; }

need_engines() {
	need_package slurmctld slurmctld slurmd slurm-client munge
	need_rust_tool pueue "$PUEUE_VERSION" pueued
}

# A Rust of its own, since the standard library for macOS must be of the very same build, and zig for the C parts.
need_macos_target() {
	local cross="$tools/macos"
	if [[ ! -x $cross/bin/zig ]]; then
		has micromamba || die "Linting for macOS takes micromamba. Install it from https://mamba.readthedocs.io, and run this again."
		say "Getting Rust $CROSS_RUST_VERSION for macOS into $cross"
		micromamba create --yes --quiet --prefix "$cross" --channel conda-forge \
			"rust=$CROSS_RUST_VERSION" "rust-std-aarch64-apple-darwin=$CROSS_RUST_VERSION" "zig=$ZIG_VERSION" >&2
	fi
	try "$cross/bin/zig" version
	try "$cross/bin/cargo-clippy" --version
	# zig has its own name for the target. Nothing is linked, so nothing needs optimising.
	# shellcheck disable=SC2016
	printf '#!/bin/sh\nfor word; do shift; case $word in --target=*) ;; *) set -- "$@" "$word" ;; esac; done\nexec "${0%%/*}/bin/zig" cc -target aarch64-macos "$@" -O0\n' >"$cross/cc"
	chmod +x "$cross/cc"
}

# The first release, built from this repository's history, for the stories that upgrade a night from it.
need_first_release() {
	local release="$tools/release-1"
	[[ -x $release/vigil ]] && return
	git cat-file -e "$FIRST_RELEASE" 2>/dev/null || die "This clone lacks the commit $FIRST_RELEASE. Run \`git fetch --unshallow\`."
	say "Building the first release into $release"
	rm -rf "$release"
	mkdir -p "$release/source"
	git archive "$FIRST_RELEASE" | tar -x -C "$release/source"
	(cd "$release/source" && cargo build --quiet --locked --target-dir target)
	mv "$release/source/target/debug/vigil" "$release/vigil"
	rm -rf "$release/source"
}
