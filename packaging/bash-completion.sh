# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Completion for dctcpctl(8). Commands, options and choices are read from its
# --help, so there is no list here to keep up to date.

_dctcpctl() {
	local current=$2 previous=$3 command='' help words
	local option='--?[a-z][a-z-]*'

	# Bash splits --dev=eth0 into three words.
	if [[ ${COMP_WORDS[COMP_CWORD]} == = ]]; then
		current=
	elif [[ $previous == = ]]; then
		previous=${COMP_WORDS[COMP_CWORD - 2]}
	fi
	((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}
	COMPREPLY=()
	[[ $command != -* ]] || return 0
	help=$(COLUMNS=1000 "${1/#\~\//$HOME/}" ${command:+"$command"} --help \
		2>/dev/null) || return 0

	if [[ $previous == --dev && $help == *'--dev '* ]]; then
		words=$(command ls /sys/class/net)
	elif [[ $previous == --cgroup ]]; then
		compopt -o nospace 2>/dev/null
		mapfile -t COMPREPLY < <(compgen -d -S / -- "/sys/fs/cgroup/${current#/}")
		COMPREPLY=("${COMPREPLY[@]#/sys/fs/cgroup}")
		return 0
	elif [[ $previous == --* && $help == *"  $previous "[A-Z]* ]]; then
		# It takes a value. If there are choices, its help ends with them.
		words=$(sed -nE "/^  $previous /{/^  $previous [^ ]+\$/N;p}" <<<"$help" |
			sed -nE 's/.*(  |: )((\w+, )+\w+)$/\2/p' | tr -d ,)
	elif [[ -z $command && $current != -* ]]; then
		words=$(sed -nE 's/^    ([a-z][a-z-]*).*/\1/p' <<<"$help")
	elif [[ $current != -* && $help == *'[file]'* ]]; then
		compopt -o filenames 2>/dev/null
		mapfile -t COMPREPLY < <(compgen -f -- "$current")
		return 0
	else
		words=$(sed -nE "s/^  ($option)(( [^ ]+)?, ($option))?.*/\1 \4/p" <<<"$help")
	fi

	# Not with compgen -W, which would expand a device that is named $(...).
	local word list
	read -rd '' -a list <<<"$words"
	for word in "${list[@]}"; do
		[[ $word != "$current"* ]] || COMPREPLY+=("$(printf %q "$word")")
	done
}

complete -F _dctcpctl dctcpctl
