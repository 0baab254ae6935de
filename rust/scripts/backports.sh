# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# In the sandbox: Debian's backports, with apt's state in ./apt.

# shellcheck source=rust/scripts/versions.conf
. "${BASH_SOURCE[0]%/*}/versions.conf"

# open_backports ARCHITECTURE: sets APT to the options that reach them.
open_backports() {
	local mirror=${KERNEL_MIRROR:-$(awk '$1 == "deb" { print $(NF - 2); exit }' /etc/apt/sources.list)}

	mkdir -p apt/lists/partial
	# A snapshot's index has expired.
	echo "deb ${KERNEL_MIRROR:+[check-valid-until=no]} $mirror $SUITE-backports main" >apt/sources.list
	APT=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt" -o Dir::State::Status=/dev/null
		-o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Sandbox::User=root -o Acquire::Retries=3)
	apt-get "${APT[@]}" --error-on=any update
}

# unpack DIR PACKAGE=VERSION...
unpack() {
	local package

	rm -f ./*.deb
	apt-get "${APT[@]}" download "${@:2}"
	for package in ./*.deb; do
		echo "unpacking $package"
		dpkg-deb --fsys-tarfile "$package" | tar -x --no-same-owner --one-top-level="$1"
	done
	rm ./*.deb
}
