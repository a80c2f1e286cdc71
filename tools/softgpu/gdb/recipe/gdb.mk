# GDB's own Makefile, made quicker by precompiled headers and by not optimising code that our sessions hardly run.
include Makefile

cold_patterns = ada-% d-% f-% go-% m2-% objc-% opencl-% p-% rust-% \
                agent.o ax-% btrace.o record-% remote% reverse.o trace% linux-record.o linux-fork.o %ravenscar-thread.o \
                coff% ctfread.o xcoffread.o dtrace-probe.o dwarf2/index-write.o dwarf2/ada-% \
                maint% symmisc.o symfile-debug.o test-target.o regcache-dump.o cli/cli-dump.o macrocmd.o
cold := $(filter $(cold_patterns),$(sort $(COMMON_OBS)))
python := $(filter python/%,$(COMMON_OBS))
hot := $(filter-out $(cold) $(python),$(sort $(COMMON_OBS)))

# The linker keeps the first copy of an inline function, which must be an optimised one.
LIBGDB_OBS = $(hot) $(python) $(cold) init.o

$(hot): hot.pch
$(cold): cold.pch
$(python): python.pch
$(COMMON_OBS): private GDB_INCLUDED_HEADER = -include-pch $(filter %.pch,$^)
$(cold) cold.pch: private override CXXFLAGS += -O0
python.pch: private override CXXFLAGS += $(PYTHON_CFLAGS) -DFOR_PYTHON

%.pch: private GDB_INCLUDED_HEADER =
%.pch: $(RECIPE)/precompiled.h
	$(CXX) -x c++-header $(CXX_DIALECT) $(INTERNAL_CFLAGS) $(CXXFLAGS) -fpch-instantiate-templates -MMD -MF $@.d $< -o $@

-include $(wildcard *.pch.d)
