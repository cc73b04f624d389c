# SPDX-License-Identifier: GPL-2.0-only
# The BPF programs, inside the loader that dctcpctl runs.
CLANG ?= clang
CFLAGS ?= -O2 -g

ifneq ($(shell $(CLANG) -E -include bpf/libbpf.h -x c /dev/null >/dev/null 2>&1 || echo no),)
left-out:
	@echo "No clang, or no headers of libbpf: dctcpctl will choose by routes." >&2
endif

sockops: sockops.c switch.c sockops.h sockops.bpf.inc switch.bpf.inc
	$(CC) -std=gnu11 -Wall -Wextra $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		-o $@ sockops.c switch.c -lbpf

%.bpf.inc: %.bpf.o
	od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

# v2 has no instruction that Linux 5.10 lacks. The maps are described in BTF,
# which takes -g.
%.bpf.o: %.bpf.c sockops.h
	$(CLANG) -target bpf -mcpu=v2 -O2 -g -Wall -fdebug-prefix-map="$(CURDIR)"=. \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -c -o $@ $<

clean:
	$(RM) sockops *.bpf.inc *.bpf.o

.PHONY: clean left-out
.SECONDARY:
.DELETE_ON_ERROR:
