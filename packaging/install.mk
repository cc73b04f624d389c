# SPDX-License-Identifier: GPL-2.0-only
#
#   make install           the modules for one kernel, and the tools (DESTDIR, PREFIX)
#   make install-lossless  the optional sch_pfc and sch_qcn, and their tc plugins
#   make uninstall         remove all that again, from every kernel
#   make dist              out/dctcp-ext-VERSION.tar.gz
#   make deb               the DKMS, tools and lossless packages, in out/
#   make rpm               the same as RPMs

DIST_VERSION := $(shell cut -s -d '"' -f 2 include/release.h)
DIST := dctcp-ext-$(DIST_VERSION)

PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
UDEVDIR ?= $(PREFIX)/lib/udev/rules.d
DOCDIR ?= $(PREFIX)/share/doc/dctcp-ext
# tc looks in one folder only, whatever PREFIX is.
TCDIR ?= $(firstword $(wildcard /usr/lib/$(shell $(CC) -print-multiarch)/tc \
				/usr/lib64/tc) /usr/lib/tc)

NETFILTER_MODULES := rx_credit tx_priority
MODULES := fine_rto tcp_dctcp_ext sch_dcmark $(NETFILTER_MODULES)
UNITS := $(notdir $(wildcard packaging/systemd/*))
RULES := 90-dctcp-ext.rules
SOCKOPS := scripts/ctl/bpf/sockops
MAN7 := dctcp_ext.7
MAN8 := dctcpctl.8 tc-dcmark.8
LOSSLESS_PLUGINS := q_pfc.so q_qcn_cp.so q_qcn_rp.so
LOSSLESS_MAN8 := tc-pfc.8 tc-qcn.8

# Copy what builds the modules of the folders $(2) to /usr/src/$(1).
install_sources = for file in Kbuild $(shell find include $(2) -name tc -prune \
		-o \( -name '*.[ch]' -o -name '*.mk' -o -name Kbuild \) \
		! -name '*.mod.c' ! -path 'include/probes/*.h' -print); do \
		install -D -m 644 $$file "$(DESTDIR)/usr/src/$(1)/$$file" || exit; \
	done

# KDIR may be a tree for another release than KVER.
RELEASE = $(shell cut -s -d '"' -f 2 "$(KDIR)/include/generated/utsrelease.h")
# Kbuild leaves out the modules that the kernel cannot take.
LEFT_OUT = $(foreach name,$(NETFILTER_MODULES),$(if $(wildcard $(name)/$(name).ko),,$(name)))
BUILT = $(filter-out $(LEFT_OUT),$(MODULES))
DEPMOD = PATH="$$PATH:/usr/sbin:/sbin" depmod
ROOT = $(DESTDIR)$(PREFIX)
COMPLETION = $(ROOT)/share/bash-completion/completions/dctcpctl

.PHONY: install install-modules install-tools install-dkms uninstall dist deb rpm
.PHONY: install-lossless install-lossless-tools install-lossless-dkms

# In this order, so that a kernel that is too old leaves nothing to load at boot.
install: all
	$(MAKE) install-modules install-tools

install-modules:
	install -D -m 644 -t "$(DESTDIR)/lib/modules/$(RELEASE)/updates/dctcp-ext" \
		$(foreach module,$(BUILT),$(module)/$(module).ko)
	$(if $(DESTDIR),,$(DEPMOD) $(RELEASE))

install-tools: tc bpf
	install -D -m 644 -t "$(DESTDIR)$(TCDIR)" sch_dcmark/tc/q_dcmark.so
	install -D -m 644 -t "$(ROOT)/share/dctcp-ext/ctl" scripts/ctl/*.py \
		scripts/ctl/release.h
	install -m 644 scripts/quantities.py "$(ROOT)/share/dctcp-ext"
	install -m 755 scripts/dctcpctl "$(ROOT)/share/dctcp-ext"
	if [ -e $(SOCKOPS) ]; then \
		install -D -t "$(ROOT)/lib/dctcp-ext" $(SOCKOPS) && \
		install -d "$(ROOT)/share/dctcp-ext/ctl/bpf" && \
		ln -sfr "$(ROOT)/lib/dctcp-ext/sockops" "$(ROOT)/share/dctcp-ext/ctl/bpf"; \
	fi
	install -d "$(ROOT)/sbin"
	ln -sfr "$(ROOT)/share/dctcp-ext/dctcpctl" "$(ROOT)/sbin/dctcpctl"
	install -D -m 644 -t "$(ROOT)/share/man/man7" $(MAN7:%=Documentation/man/%)
	install -D -m 644 -t "$(ROOT)/share/man/man8" $(MAN8:%=Documentation/man/%)
	sed -i 's,/usr/share/doc/dctcp\\-ext\\-tools,$(subst -,\\-,$(DOCDIR)),' \
		$(MAN7:%="$(ROOT)/share/man/man7/%") $(MAN8:%="$(ROOT)/share/man/man8/%")
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" Documentation/*.rst README.md CHANGELOG.md
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/images" Documentation/images/*
	install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" $(UNITS:%=packaging/systemd/%)
	install -D -m 644 -t "$(DESTDIR)$(UDEVDIR)" packaging/udev/$(RULES)
	sed -i 's,/usr/sbin/,$(PREFIX)/sbin/,' "$(DESTDIR)$(UDEVDIR)/$(RULES)"
	install -m 644 packaging/prometheus/alerts.yml packaging/grafana/dashboard.json \
		"$(ROOT)/share/dctcp-ext"
	install -D -m 644 packaging/bash-completion.sh "$(COMPLETION)"
	install -D -m 644 packaging/modules-load.conf \
		"$(ROOT)/lib/modules-load.d/dctcp-ext.conf"

install-dkms:
	$(call install_sources,$(DIST),$(MODULES))
	install -m 644 dkms.conf "$(DESTDIR)/usr/src/$(DIST)"

install-lossless: modules
	install -D -m 644 -t "$(DESTDIR)/lib/modules/$(RELEASE)/updates/dctcp-ext" \
		lossless/*.ko
	$(if $(DESTDIR),,$(DEPMOD) $(RELEASE))
	$(MAKE) install-lossless-tools

install-lossless-tools: tc
	install -D -m 644 -t "$(DESTDIR)$(TCDIR)" $(LOSSLESS_PLUGINS:%=lossless/tc/%)
	install -D -m 644 -t "$(ROOT)/share/man/man8" $(LOSSLESS_MAN8:%=Documentation/man/%)

install-lossless-dkms:
	$(call install_sources,dctcp-ext-lossless-$(DIST_VERSION),lossless)
	install -m 644 lossless/dkms.conf \
		"$(DESTDIR)/usr/src/dctcp-ext-lossless-$(DIST_VERSION)"

uninstall:
	rm -f "$(DESTDIR)$(TCDIR)/q_dcmark.so" "$(ROOT)/sbin/dctcpctl" \
		"$(ROOT)/lib/modules-load.d/dctcp-ext.conf" \
		"$(COMPLETION)" "$(DESTDIR)$(DOCDIR)/CHANGELOG.md" \
		"$(DESTDIR)$(DOCDIR)/README.md" \
		$(MAN7:%="$(ROOT)/share/man/man7/%") \
		$(MAN8:%="$(ROOT)/share/man/man8/%") \
		$(LOSSLESS_MAN8:%="$(ROOT)/share/man/man8/%") \
		$(LOSSLESS_PLUGINS:%="$(DESTDIR)$(TCDIR)/%") \
		"$(DESTDIR)$(UDEVDIR)/$(RULES)" \
		$(UNITS:%="$(DESTDIR)$(UNITDIR)/%") \
		$(UNITS:%="$(DESTDIR)/etc/systemd/system/"*.wants/%)
	rm -rf "$(ROOT)/share/dctcp-ext" "$(ROOT)/lib/dctcp-ext"
	rm -f $(patsubst Documentation/%,"$(DESTDIR)$(DOCDIR)/%", \
		$(wildcard Documentation/*.rst Documentation/images/*))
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

# With --nodeps, as only a system that installs from RPMs knows what it has.
rpm:
	@command -v rpmbuild >/dev/null || { \
		echo "Install rpm-build, or on Debian rpm." >&2; exit 1; }
	rm -rf out/rpm
	mkdir -p out/rpm/SOURCES
	tar -c --exclude=./.git --exclude=./out --transform='s,^\.,$(DIST),S' \
		--file=out/rpm/SOURCES/$(DIST).tar .
	env -u MAKEFLAGS rpmbuild -bb --nodeps --define "_topdir $(CURDIR)/out/rpm" \
		--define "dkms_version $(DIST_VERSION)" packaging/rpm/dctcp-ext.spec
	mv out/rpm/RPMS/*/*.rpm out
	rm -rf out/rpm
