# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash disable=SC2154
#
# Runs the command "$@" in a guest, with the variables that guest.py puts
# before it, and leaves the verdict in $session.
leaks=/sys/kernel/debug/kmemleak

set_up() {
	hostname "$guest"
	ip link set lo up
	if [ "$guest" != uml ]; then
		mount -t debugfs debugfs /sys/kernel/debug
	fi
	if [ -e $leaks ]; then
		echo scan=off >$leaks
	fi
	# Timers switch to high resolution at a tick, so let one pass.
	sleep 0.03
	# shellcheck disable=SC2086
	[ -z "$load" ] || modprobe -a $load
}

# kmemleak reports an object once it is 5 s old and has been seen twice.
find_leaks() {
	kill -KILL -1
	sleep 10
	echo scan >$leaks
	sleep 6
	echo scan >$leaks
	cat $leaks >"$session/leaks"
}

if set_up && cd "$cwd"; then
	if [ -n "$terminal" ]; then
		exec <>"$terminal" >&0 2>&0
		# shellcheck disable=SC2086
		stty $size
		setsid -cw "$@"
	else
		env -- "$@" <"$session/stdin" >>"$session/stdout" 2>>"$session/stderr"
	fi
	status=$?
	if [ -e $leaks ]; then
		find_leaks
	fi
	echo $status >"$session/status"
fi
exec "$busybox" poweroff -f
