# SPDX-License-Identifier: GPL-2.0-only
obj-m += sch_dcmark/sch_dcmark.o
sch_dcmark/sch_dcmark-y := $(addprefix sch_dcmark/,queue.o options.o pool.o stats.o)
