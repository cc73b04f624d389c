# SPDX-License-Identifier: GPL-2.0-only
#
#   make install     the modules for one kernel, and the tools (DESTDIR, PREFIX)
#   make uninstall   remove them again, from every kernel
#   make dist        out/dctcp-ext-VERSION.tar.gz
#   make deb         the DKMS and tools packages, in out/

DIST := dctcp-ext-$(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
# tc looks in one folder only, whatever PREFIX is.
TCDIR ?= $(firstword $(wildcard /usr/lib/$(shell $(CC) -print-multiarch)/tc \
				/usr/lib64/tc) /usr/lib/tc)

MODULES := fine_rto tcp_dctcp_ext sch_dcmark
UNITS := dctcp-ext.service dctcp-ext-early.service
MAN7 := dctcp_ext.7
MAN8 := dctcpctl.8 tc-dcmark.8
MODULE_SOURCES = Kbuild $(shell find include $(MODULES) -path sch_dcmark/tc -prune \
	-o \( -name '*.[ch]' -o -name '*.mk' -o -name Kbuild \) \
	! -name '*.mod.c' ! -path 'include/probes/*.h' -print)

# KDIR may be a tree for another release than KVER.
RELEASE = $(shell cut -s -d '"' -f 2 "$(KDIR)/include/generated/utsrelease.h")
DEPMOD = PATH="$$PATH:/usr/sbin:/sbin" depmod
ROOT = $(DESTDIR)$(PREFIX)

.PHONY: install install-modules install-tools install-dkms uninstall dist deb

# In this order, so that a kernel that is too old leaves nothing to load at boot.
install: all
	$(MAKE) install-modules install-tools

install-modules:
	install -D -m 644 -t "$(DESTDIR)/lib/modules/$(RELEASE)/updates/dctcp-ext" \
		$(foreach module,$(MODULES),$(module)/$(module).ko)
	$(if $(DESTDIR),,$(DEPMOD) $(RELEASE))

install-tools: tc
	install -D -m 644 -t "$(DESTDIR)$(TCDIR)" sch_dcmark/tc/q_dcmark.so
	install -D -m 644 -t "$(ROOT)/share/dctcp-ext/ctl" scripts/ctl/*.py
	install -m 755 scripts/dctcpctl "$(ROOT)/share/dctcp-ext"
	install -d "$(ROOT)/sbin"
	ln -sfr "$(ROOT)/share/dctcp-ext/dctcpctl" "$(ROOT)/sbin/dctcpctl"
	install -D -m 644 -t "$(ROOT)/share/man/man7" $(MAN7:%=Documentation/man/%)
	install -D -m 644 -t "$(ROOT)/share/man/man8" $(MAN8:%=Documentation/man/%)
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(UNITS:%=packaging/%)
	install -D -m 644 packaging/modules-load.conf \
		"$(ROOT)/lib/modules-load.d/dctcp-ext.conf"

install-dkms:
	for file in dkms.conf $(MODULE_SOURCES); do \
		install -D -m 644 $$file "$(DESTDIR)/usr/src/$(DIST)/$$file" || exit; \
	done

uninstall:
	rm -f "$(DESTDIR)$(TCDIR)/q_dcmark.so" "$(ROOT)/sbin/dctcpctl" \
		"$(ROOT)/lib/modules-load.d/dctcp-ext.conf" \
		$(MAN7:%="$(ROOT)/share/man/man7/%") \
		$(MAN8:%="$(ROOT)/share/man/man8/%") \
		$(UNITS:%="$(DESTDIR)$(UNITDIR)/%") \
		$(UNITS:%="$(DESTDIR)/etc/systemd/system/"*.wants/%)
	rm -rf "$(ROOT)/share/dctcp-ext"
	for kernel in "$(DESTDIR)"/lib/modules/*; do \
		[ -d "$$kernel/updates/dctcp-ext" ] || continue; \
		rm -r "$$kernel/updates/dctcp-ext" || exit; \
		$(if $(DESTDIR),,$(DEPMOD) "$${kernel##*/}" || exit;) \
	done

dist:
	@test -e .git || { echo "make dist needs a git checkout." >&2; exit 1; }
	mkdir -p out
	git ls-files -z | tar --create --null --files-from=- --owner=0 --group=0 \
		--numeric-owner --mtime=@$$(git log -1 --format=%ct) --mode=go=rX \
		--transform='s,^,$(DIST)/,S' --gzip --file=out/$(DIST).tar.gz

# From a copy, because dpkg-buildpackage writes into the folder above.
deb:
	@dpkg-checkbuilddeps || { echo "Run: apt-get build-dep ." >&2; exit 1; }
	rm -rf out/deb
	mkdir -p out/deb/$(DIST)
	tar -c --exclude=./.git --exclude=./out . | tar -x -C out/deb/$(DIST)
	cd out/deb/$(DIST) && env -u MAKEFLAGS dpkg-buildpackage --build=binary --no-sign
	mv out/deb/*.deb out
	rm -rf out/deb
