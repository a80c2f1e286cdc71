# gdbsupport's own Makefile, with a precompiled header.
include Makefile

$(libgdbsupport_a_OBJECTS): common.pch
$(libgdbsupport_a_OBJECTS): private override CXXFLAGS += -include-pch common.pch

common.pch:
	$(CXXCOMPILE) -x c++-header -fpch-instantiate-templates /dev/null -o $@
