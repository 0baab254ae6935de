# SPDX-License-Identifier: GPL-2.0
#
# Names each function whose stack frame, with the registers that it saves, is above `limit` bytes.
# Reads x86-64 code as GNU's or LLVM's objdump prints it.

# Only gawk has strtonum().
function number(text,	value, i) {
	if (text !~ /^0x/)
		return text + 0
	for (i = 3; i <= length(text); i++)
		value = value * 16 + index("0123456789abcdef", substr(text, i, 1)) - 1
	return value
}

/file format/ {
	object = $1
	sub(/^\.\//, "", object)
}

/^[0-9a-f]+ <.*>:$/ {
	name = substr($0, length($1) + 3, length($0) - length($1) - 4)
	size = 0
	in_prologue = 1
}

in_prologue && $2 ~ /^pushq?$/ && $3 ~ /^%(rb[xp]|r1[2-5])$/ {
	size += 8
}

# A negative operand gives room back.
in_prologue && $2 ~ /^subq?$/ && $3 ~ /^\$/ && $3 !~ /^\$(-|0xffffffff)/ && /%rsp( |$)/ {
	in_prologue = 0
	size += number(substr($3, 2, index($3, ",") - 2))
	if (size > limit)
		printf "%s warning: the frame of %s is %d bytes, above %d\n", object, name, size, limit
}

END {
	if (object == "") {
		print "frames.awk: no machine code to read" >"/dev/stderr"
		exit 1
	}
}
