# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034 # The other files use what this sets.
#
# Works out from the user's ARCH and KERNEL what to build for. It sets:
#
#	HOST, TARGET	amd64 or arm64
#	TRIPLE		the target's name for the compiler, and CROSS its prefix if it is not the host
#	LINUX_NAME	such as 7.3-amd64 or 7.3.8-rt-arm64: how much of a version was given, and the flavour
#	VARIANT		what sets its folders in .build apart; empty by default

declare -A DEBIAN_NAME=([x86]=amd64 [x86_64]=amd64 [x86-64]=amd64 [amd64]=amd64 [arm64]=arm64 [aarch64]=arm64)
declare -A CPU_NAME=([amd64]=x86_64 [arm64]=aarch64) KBUILD_NAME=([amd64]=x86_64 [arm64]=arm64)

choose_machine() {
	local wanted=${KERNEL:-} arch=${ARCH:-} version flavour named pages
	local form='^(linux-image-)?(([0-9]+\.[0-9]+(\.[0-9]+)?)(\+[^-]*)?(-|$))?((rt|cloud)(-|$))?(amd64|arm64)?(-?16k)?$'

	HOST=${DEBIAN_NAME[$(uname -m)]:-}
	[ -n "$HOST" ] || die "the set-up needs an x86-64 or arm64 host; elsewhere use KDIR"
	[[ ${wanted,,} =~ $form ]] ||
		die "KERNEL='$wanted' is no kernel of Debian's; give a flavour, a version or both: rt, $SERIES.8, $SERIES.8+deb13-rt-amd64"
	version=${BASH_REMATCH[3]:-$SERIES} flavour=${BASH_REMATCH[8]} named=${BASH_REMATCH[10]} pages=${BASH_REMATCH[11]:+-16k}
	[[ $version. = "$SERIES".* ]] || die "KERNEL='$wanted': this source is for Linux $SERIES only"
	[ -z "$pages" ] || named=${named:-arm64}

	arch=${arch:-${named:-$HOST}}
	TARGET=${DEBIAN_NAME[${arch,,}]:-}
	[ -n "$TARGET" ] || die "ARCH is x86_64 or arm64, not '$arch'; for another, use KDIR"
	[ "${named:-$TARGET}" = "$TARGET" ] || die "KERNEL='$wanted' is not for ARCH=$arch"
	[ "$HOST $TARGET" != 'arm64 amd64' ] || die "an arm64 host builds only for arm64"

	TRIPLE=${CPU_NAME[$TARGET]}-linux-gnu CROSS=''
	[ "$TARGET" = "$HOST" ] || CROSS=$TRIPLE-
	LINUX_NAME=$version-${flavour:+$flavour-}$TARGET$pages VARIANT=''
	[ "$LINUX_NAME" = "$SERIES-$HOST" ] || VARIANT=-${LINUX_NAME#"$SERIES"-}
}

choose_machine
