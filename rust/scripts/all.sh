# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash source-path=SCRIPTDIR
#
# For scripts on the host to source.

. "${BASH_SOURCE[0]%/*}/versions.conf"
. "${BASH_SOURCE[0]%/*}/cache.sh"
. "${BASH_SOURCE[0]%/*}/machine.sh"
. "${BASH_SOURCE[0]%/*}/root.sh"
. "${BASH_SOURCE[0]%/*}/kernel.sh"
. "${BASH_SOURCE[0]%/*}/modules.sh"
. "${BASH_SOURCE[0]%/*}/crates.sh"
