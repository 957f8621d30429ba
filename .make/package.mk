# Installing, the relocatable archive and the Debian package.

VERSION := $(shell sed -n 's/.*NNTUI_VERSION "\(.*\)"/\1/p' src/base/version.h)
ROOT = $(DESTDIR)$(PREFIX)

# Each is source:destination, below the prefix.
SHARED_FILES := man/nntui.1:share/man/man1/nntui.1 man/nntui.5:share/man/man5/nntui.5 \
                man/nntui.bash:share/bash-completion/completions/nntui \
                man/nntui.zsh:share/zsh/site-functions/_nntui

.PHONY: install uninstall dist deb

install: all
	install -D -m 755 $(PROGRAM) '$(ROOT)/bin/nntui'
	$(if $(CUDA_PLUGIN),install -D -m 644 $(CUDA_PLUGIN) '$(ROOT)/lib/nntui/libnntui-cuda.so')
	$(if $(MPI_PLUGIN),install -D -m 644 $(MPI_PLUGIN) '$(ROOT)/lib/nntui/libnntui-mpi.so')
	@for pair in $(SHARED_FILES); do install -v -D -m 644 "$${pair%:*}" '$(ROOT)'/"$${pair#*:}" || exit 1; done

uninstall:
	rm -f '$(ROOT)/bin/nntui' '$(ROOT)/lib/nntui/libnntui-cuda.so' '$(ROOT)/lib/nntui/libnntui-mpi.so'
	@for pair in $(SHARED_FILES); do rm -v -f '$(ROOT)'/"$${pair#*:}"; done
	@[ ! -d '$(ROOT)/lib/nntui' ] || rmdir '$(ROOT)/lib/nntui'

# DT_RPATH, unlike DT_RUNPATH, also finds the libraries of the libraries, and the plug-in's.
$(BUILD)/relocatable/nntui: $(call objects_of,$(wildcard src/cli/*.c)) $(SCREEN_LIBRARY) $(LIBRARY)
	@mkdir -p $(@D)
	@$(CC) -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/nntui' $(LDFLAGS) $^ -Wl,--as-needed $(LIBS) -o $@

DIST_NAME := nntui-$(VERSION)-linux-$(shell uname -m)

dist:
	@.make/packages.sh dist
	@$(MAKE) -j$$(nproc) all $(BUILD)/relocatable/nntui
	@rm -rf $(BUILD)/dist
	@$(MAKE) -s install DESTDIR=$(BUILD)/dist PREFIX=/$(DIST_NAME) >/dev/null
	@.make/dist.sh $(BUILD) $(DIST_NAME)

deb:
	@.make/packages.sh deb
	@$(MAKE) -j$$(nproc) all
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install DESTDIR=$(BUILD)/deb/debian/nntui PREFIX=/usr >/dev/null
	@.make/deb.sh $(BUILD) $(VERSION)
