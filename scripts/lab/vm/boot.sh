# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=dash disable=SC2154
#
# A guest's first process, run by busybox with the variables that guest.py
# puts before it.  It shows the host's files under an overlay in memory, so
# that the guest may write anywhere while only $out reaches the host.
set -e
"$busybox" mount -t proc proc /proc
mount -t tmpfs scratch /sys
cd /sys
mkdir host out upper work root

if [ -d /drivers ]; then
	for driver in /drivers/*; do
		insmod "$driver"
	done
	options=trans=virtio,version=9p2000.L,msize=512000
	mount -t 9p -o "$options,ro,cache=loose" host host
	mount -t 9p -o "$options" out out
	writable=out
else
	mount -t hostfs -o ro none host
	mount -t hostfs none out
	writable=out$out
fi
mount -t overlay -o "lowerdir=host$userland,upperdir=upper,workdir=work" overlay root

mount -t proc proc root/proc
mount -t sysfs sysfs root/sys
mount -t tmpfs run root/run
mount -t devtmpfs dev root/dev
mkdir -p root/dev/pts root/dev/shm root/lib/modules
mount -t devpts devpts root/dev/pts
mount -t tmpfs modules root/lib/modules
ln -s "$modules" "root/lib/modules/$release"
ln -s /proc/self/fd root/dev/fd
ln -s fd/0 root/dev/stdin
ln -s fd/1 root/dev/stdout
ln -s fd/2 root/dev/stderr
if [ ! -d "root$checkout" ]; then
	mkdir -p "root$checkout"
	mount --bind "host$checkout" "root$checkout"
fi
# A guest of another architecture has its own programs, and of the host's files
# only the checkout and the cache.
if [ -n "$userland" ]; then
	mkdir -p "root$cache" "root$cwd"
	mount --bind "host$cache" "root$cache"
	mount --bind "host$dctraffic" "root$checkout/selftests/dctraffic/dctraffic"
fi
mkdir -p "root$out"
mount --bind "$writable" "root$out"

# Kernel threads must see the new root too: they run modprobe.
cd root
mount --move . /
exec chroot . /bin/sh "$session/job"
