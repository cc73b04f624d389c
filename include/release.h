/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef DCTCP_EXT_RELEASE_H
#define DCTCP_EXT_RELEASE_H

/*
 * The release of the modules, dctcpctl and the packages. Each dkms.conf,
 * packaging/install.mk and scripts/ctl take the only string in this file.
 */
#define DCTCP_EXT_RELEASE	"0.2.0"

#endif
