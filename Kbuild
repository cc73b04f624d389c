# SPDX-License-Identifier: GPL-2.0-only

ifneq ($(shell test $$(($(VERSION) * 100 + $(PATCHLEVEL))) -lt 601 && echo old),)
$(error dctcp-ext needs Linux 6.1 or later, not $(VERSION).$(PATCHLEVEL))
endif

obj-m += fine_rto/ sch_dcmark/ tcp_dctcp_ext/
subdir-ccflags-y += -I$(src)/include -I$(obj)/include

# Stable kernels carry backports, so a version number says little about an
# API. Instead, include/probes/NAME.c is compiled against the target kernel,
# and NAME.h beside it defines HAVE_NAME if that worked. Naming the kernel in
# the command makes kbuild probe again when the kernel changes.
probes := $(patsubst $(src)/%.c,%.h,$(wildcard $(src)/include/probes/*.c))
targets += $(probes)

quiet_cmd_probe = PROBE   $@
      cmd_probe = : $(abspath $(objtree)) $(KERNELRELEASE);		\
	if $(CC) $(NOSTDINC_FLAGS) $(LINUXINCLUDE) $(KBUILD_CPPFLAGS)	\
		-include $(srctree)/include/linux/compiler_types.h	\
		$(KBUILD_CFLAGS) -DMODULE -DKBUILD_MODNAME='"probe"'	\
		-Werror=incompatible-pointer-types -fsyntax-only $<	\
		2>/dev/null;						\
	then echo "$(pound)define HAVE_$*" | sed 's/HAVE_.*/\U&/'; fi > $@

$(obj)/include/probes/%.h: $(src)/include/probes/%.c FORCE
	$(call if_changed,probe)

$(addprefix $(obj)/,$(obj-m:/=)): $(addprefix $(obj)/,$(probes))
