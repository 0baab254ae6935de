# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The cache of roots and kernels, and the sandbox in which they are used.

PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${RDMA_CM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rust-rdma-cm}

die() {
	echo "error: $*" >&2
	exit 125
}

digest() {
	sha256sum | cut -c1-12
}

# Runs a command with its output in a log, showing a clock and, on failure, the
# end of the log.
with_progress() {
	local what=$1 log=$2 start=$SECONDS shown=0 job
	shift 2

	echo "[setup] $what" >&2
	# A background job ignores ^C unless job control is on.
	set -m
	"$@" </dev/null >"$log" 2>&1 &
	job=$!
	set +m
	# shellcheck disable=SC2064 # The job's id is wanted now.
	trap "kill -- -$job 2>/dev/null; wait; exit 130" INT TERM HUP
	while kill -0 "$job" 2>/dev/null; do
		sleep 0.2
		if ((SECONDS - start >= shown + 20)); then
			shown=$((SECONDS - start))
			echo "[setup]   ${shown}s: $(tail -n1 "$log" | cut -c1-64)" >&2
		fi
	done
	trap - INT TERM HUP
	wait "$job" || {
		tail -n 30 "$log" >&2
		die "that step failed; its whole log is $log"
	}
}

# cached ENTRY DESCRIPTION RECIPE: makes $CACHE/ENTRY unless it is complete.
# RECIPE gets ENTRY, and must cope with what an interrupted run left there.
cached() {
	local entry=$1 what=$2 recipe=$3 lock

	[ -e "$CACHE/$entry/.complete" ] && return
	mkdir -p "$CACHE/$entry"
	exec {lock}>"$CACHE/$entry.lock"
	flock "$lock"
	if [ ! -e "$CACHE/$entry/.complete" ]; then
		with_progress "$what" "$CACHE/$entry.log" "$recipe" "$entry"
		touch "$CACHE/$entry/.complete"
	fi
	exec {lock}>&-
}

# sandbox [BWRAP_OPTION...] COMMAND...: runs COMMAND in the Debian root with no
# network, the cache at /cache and the checkout at /src.
sandbox() {
	bwrap --unshare-all --die-with-parent --uid 0 --gid 0 \
		--ro-bind "$CACHE/$ROOT/fs" / --proc /proc --dev /dev \
		--tmpfs /tmp --tmpfs /run --tmpfs /var/tmp \
		--bind "$CACHE" /cache --bind "$PROJECT" /src --chdir /src \
		--clearenv --setenv PATH /usr/sbin:/usr/bin --setenv HOME /tmp \
		--setenv LC_ALL C.UTF-8 --setenv TERM "${TERM:-dumb}" \
		--setenv PYTHONDONTWRITEBYTECODE 1 "$@"
}

# Like sandbox, but reaching the package mirrors the way the host does.
sandbox_online() {
	local options=(--share-net) name file

	for name in http_proxy https_proxy no_proxy PIP_INDEX_URL KERNEL_MIRROR; do
		[ -z "${!name:-}" ] || options+=(--setenv "$name" "${!name}")
	done
	for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt; do
		[ ! -e "$file" ] || options+=(--ro-bind "$file" "$file")
	done
	sandbox "${options[@]}" "$@"
}
