# shellcheck shell=bash
# Gets the programs that vigil's scripts need. All but system packages go under .local/tools.
# The caller sets $repo to the top of the repository.

readonly NODE_VERSION=22.22.3
readonly PI_VERSION=1.10.0
readonly CLAUDE_VERSION=2.1.358
readonly CODEX_VERSION=0.177.3
readonly PYTEST_VERSION=9.1.1
readonly PEER_VERSION=2.5.4
readonly PUEUE_VERSION=4.0.3
readonly tools="${repo:?}/.local/tools"

has() { command -v "$1" >/dev/null; }

say() { printf '%s\n' "$*" >&2; }

die() {
	say "$*"
	exit 2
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
}

need_node() {
	PATH="$tools/node/bin:$PATH"
	[[ $("$tools/node/bin/node" --version 2>/dev/null) == "v$NODE_VERSION" ]] && return
	say "Getting Node $NODE_VERSION into $tools"
	rm -rf "$tools/node"
	mkdir -p "$tools"
	if has micromamba; then
		micromamba create --yes --quiet --prefix "$tools/node" --channel conda-forge "nodejs=$NODE_VERSION" >&2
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

need_pi() {
	need_npm_packages "@earendil-works/pi-coding-agent@$PI_VERSION"
}

# Claude Code's install script only links its native program into place, so that is done here.
need_other_agents() {
	need_npm_packages "@anthropic-ai/claude-code@$CLAUDE_VERSION" "@openai/codex@$CODEX_VERSION"
	local native=("$tools"/node_modules/@anthropic-ai/claude-code-*/claude)
	ln -sf "${native[0]}" "$tools/node_modules/.bin/claude"
}

# need_python_tool FOLDER NAME==VERSION: installs it in an environment of its own.
need_python_tool() {
	local python="$tools/$1"
	grep -qsxF "$2" "$python/installed" && return
	say "Getting $2 into $tools"
	rm -rf "$python"
	need_package python3
	python3 -c 'import ensurepip' 2>/dev/null || need_package python3-venv
	python3 -m venv "$python"
	"$python/bin/pip" install --quiet --disable-pip-version-check "$2" >&2
	echo "$2" >"$python/installed"
}

need_pytest() {
	need_python_tool python "pytest==$PYTEST_VERSION"
}

need_peer() {
	need_python_tool peer "cli-agent-orchestrator==$PEER_VERSION"
}

need_engines() {
	need_package slurmctld slurmctld slurmd slurm-client munge
	[[ -x $tools/pueue/bin/pueued ]] && return
	say "Getting pueue $PUEUE_VERSION into $tools"
	if has micromamba; then
		micromamba create --yes --quiet --prefix "$tools/pueue" --channel conda-forge "pueue=$PUEUE_VERSION" >&2
	else
		cargo install --locked --root "$tools/pueue" "pueue@$PUEUE_VERSION"
	fi
}
