# SPDX-License-Identifier: GPL-2.0-only
#
# "make rpm" defines dkms_version, from include/release.h. Only macros that rpm
# itself has are used, so that Debian's can build this too.
%global debug_package %{nil}
%global _build_id_links none
%global units %{_prefix}/lib/systemd/system
%global intro %{expand:When many servers answer one client at once, a switch port overflows and TCP
waits 200 ms on a path whose round trip is 0.1 ms. dctcp-ext ends that
collapse on unpatched kernels, from Linux 5.10 on.}

# A scriptlet that has DKMS build a package's modules for every kernel.
%define build_modules() %{expand:
dkms add -m %1 -v %{version}
built= failed=
for headers in /lib/modules/*/build/include; do
	[ -d "$headers" ] || continue
	kernel=$(echo "$headers" | cut -d / -f 4)
	dkms install -m %1 -v %{version} -k "$kernel"
	case $? in
	0) built=yes ;;
	9 | 77) ;; # Excluded as too old, before and since DKMS 3.0.
	*) failed=yes ;;
	esac
done
if [ -z "$built$failed" ]; then
	echo "%1: install kernel-devel, and then run: dkms autoinstall" >&2
fi
[ -z "$failed" ]}

Name: dctcp-ext
Version: %{dkms_version}
Release: 1%{?dist}
Summary: DCTCP with microsecond timeouts, against TCP incast
License: GPL-2.0-only
Source0: %{name}-%{version}.tar
BuildRequires: clang gcc libbpf-devel make

%description
%{intro}

%package dkms
Summary: DCTCP with microsecond timeouts, against TCP incast - modules
BuildArch: noarch
Requires: dkms %{name}-tools >= %{version}
Requires(preun,posttrans): dkms

%description dkms
%{intro}

This package has DKMS build the modules. Installing it changes no default.

%package tools
Summary: DCTCP with microsecond timeouts, against TCP incast - tools
Requires: iproute iproute-tc kmod procps-ng python3 >= 3.9 /usr/bin/flock

%description tools
%{intro}

This package has dctcpctl, which switches the modules on and tells whether
they are working, its systemd units, the tc plugin for dcmark, and the manual.

%package lossless
Summary: PAUSE, PFC, QCN and DCQCN for software Ethernet ports
Requires: dkms iproute-tc
Requires(preun,posttrans): dkms

%description lossless
This package has DKMS build sch_pfc and sch_qcn, and has their tc plugins. They
are for veth and other software ports. A real card's PFC is set with dcb instead.

%prep
%setup -q
# The tree may have been built before, on another system.
make clean

%install
make install-tools DESTDIR=%{buildroot} PREFIX=%{_prefix} TCDIR=%{_libdir}/tc
install -D -m 644 -t %{buildroot}%{_datadir}/licenses/%{name} COPYING
# rpm is about to compress the manual pages.
(cd %{buildroot} && find . ! -type d -o -path '*/%{name}*') | cut -c 2- |
while read -r path; do
	if [ -d "%{buildroot}$path" ]; then echo "%%dir $path"; else echo "$path"; fi
done | sed 's,^%{_mandir}/.*,&*,' >tools.files
make install-dkms install-lossless-dkms install-lossless-tools \
	DESTDIR=%{buildroot} PREFIX=%{_prefix} TCDIR=%{_libdir}/tc

# Not in post: an upgrade runs the old package's preun after that, which would
# remove these modules if only the Release had changed.
%posttrans dkms
%build_modules %{name}

%posttrans lossless
%build_modules %{name}-lossless

%preun lossless
dkms remove -m %{name}-lossless -v %{version} --all || :

%preun dkms
dkms remove -m %{name} -v %{version} --all || :

# Afterwards nothing could put back what dctcpctl has changed.
%preun tools
if [ "$1" = 0 ]; then
	cd %{units}
	[ ! -d /run/systemd/system ] || systemctl stop %{name}* || :
	systemctl --quiet --no-reload disable %{name}* || :
	[ ! -d /run/dctcpctl ] || %{_sbindir}/dctcpctl disable >/dev/null || :
fi

%files dkms
%{_usrsrc}/%{name}-%{version}

%files lossless
%{_usrsrc}/%{name}-lossless-%{version}
%{_libdir}/tc/q_pfc.so
%{_libdir}/tc/q_qcn_*.so
%{_mandir}/man8/tc-pfc.8*
%{_mandir}/man8/tc-qcn.8*

%files tools -f tools.files
