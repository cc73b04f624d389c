# SPDX-License-Identifier: GPL-2.0-only
# The tc plugin. O=DIR builds it outside the source tree.
src := $(dir $(lastword $(MAKEFILE_LIST)))
O ?= .
CFLAGS ?= -O2 -g

sources := $(addprefix $(src),q_dcmark.c print.c units.c)
headers := $(wildcard $(src)*.h) $(src)../../include/uapi/dcmark.h

$(O)/q_dcmark.so: $(sources) $(headers)
	$(CC) -Wall -Wextra -Wno-unused-parameter -I$(src)../../include \
		$(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -shared \
		$(LDFLAGS) -o $@ $(sources)

clean:
	$(RM) $(O)/q_dcmark.so

.PHONY: clean
